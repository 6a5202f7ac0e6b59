import type { ClientOptions } from "@anthropic-ai/sdk";

const DATED: Record<string, string> = {
  "claude-haiku-4-5": "claude-haiku-4-5-20251001",
  "claude-sonnet-4-5": "claude-sonnet-4-5-20250929",
  "claude-opus-4-5": "claude-opus-4-5-20251101",
};

/** The provider's name for one of Anthropic's ids. Any other id, such as an ARN, is already the provider's. */
export function modelIdFor(provider: "bedrock" | "vertex", model: string): string {
  if (!/^claude-[a-z0-9-]+$/.test(model)) return model;
  const id = DATED[model] ?? model;
  if (provider === "vertex") return id.replace(/-(\d{8})$/, "@$1");
  const version = /-\d{8}$/.test(id) ? "-v1:0" : id === "claude-opus-4-6" ? "-v1" : "";
  return `global.anthropic.${id}${version}`;
}

/** Rewrites the model id as a request is sent, since the rest of Skein, including prices, uses Anthropic's ids. */
export function renaming(provider: "bedrock" | "vertex"): ClientOptions["middleware"] {
  return [
    (request, next) => {
      if (typeof request.body !== "string") return next(request);
      const body = JSON.parse(request.body) as { model: string };
      return next({ ...request, body: JSON.stringify({ ...body, model: modelIdFor(provider, body.model) }) });
    },
  ];
}
