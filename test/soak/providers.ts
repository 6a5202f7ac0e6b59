/** Spreads a plan over providers. It has dice of its own, so the rest of a seed means what it meant. */
import type { Command } from "../../src/protocol/commands.js";
import type { Request } from "../../src/stand-in/index.js";
import { Dice } from "./dice.js";
import type { Plan, Strike } from "./plan.js";
import { apiKey } from "./secrets.js";

/** The one provider that speaks each protocol. */
export const PROVIDERS: Record<Request["protocol"], string> = {
  anthropic: "anthropic",
  "openai-responses": "openai",
  "openai-chat": "chat",
  gemini: "gemini",
};

/** Between them they cache at marks, at breakpoints and at any prefix. */
export const MODELS = [
  "anthropic:claude-sonnet-5-5",
  "openai:gpt-5.2",
  "openai:gpt-6-sol",
  "chat:gpt-5.4",
  "chat:claude-sonnet-5-5",
  "gemini:gemini-3.5-flash",
  "gemini:gemini-3.1-pro-preview",
];

export function acrossProviders(plan: Plan): Plan {
  const dice = new Dice(`providers ${plan.seed}`);
  const isFree = (path: string) => path !== "root" && path !== "fork";
  const switchModel = (): Strike => ({
    blow: "switch-model",
    after: dice.pick(["request.started", "tool.started", "agent.ended"] as const),
    nth: dice.between(1, 3),
    ms: 0,
    writes: 0,
  });
  return {
    ...plan,
    dialect: dice.pick(["openai", "litellm", "vllm"] as const),
    settings: { ...plan.settings, model: dice.pick(MODELS) },
    roles: plan.roles.map((role) =>
      isFree(role.path) && dice.chance(0.8) ? { ...role, model: dice.pick(MODELS) } : role,
    ),
    apiFaults: {
      ...plan.apiFaults,
      among: [...plan.apiFaults.among, ...dice.some(0, 1, () => "no-usage" as const)],
    },
    strikes: [...plan.strikes, ...dice.some(0, 2, switchModel)],
  };
}

/** What points a session at the stand-in for the other providers. As with Anthropic, the first key is in the environment. */
export function otherProviders(url: string, nth: number) {
  const names = ["openai", "chat", "gemini"];
  return {
    env: {
      ...Object.fromEntries(names.map((name) => [`${name.toUpperCase()}_API_KEY`, apiKey(0, name)])),
      OPENAI_BASE_URL: `${url}/v1`,
      GOOGLE_GEMINI_BASE_URL: url,
    },
    apiKeys: Object.fromEntries(names.map((name) => [name, apiKey(nth, name)])),
    settings: {
      providers: { chat: { api: "openai-chat" as const, baseUrl: `${url}/v1`, apiKeyEnv: "CHAT_API_KEY" } },
    },
  };
}

/** Gives each of a plan's providers its nth key, all at once. Resolves to whether the session took them. */
export async function setKeys({ dialect }: Plan, nth: number, send: (command: Command) => Promise<boolean>) {
  const providers = dialect ? Object.values(PROVIDERS) : [undefined];
  const set = (provider?: string) => send({ type: "setApiKey", apiKey: apiKey(nth, provider), provider });
  return (await Promise.all(providers.map(set))).every(Boolean);
}
