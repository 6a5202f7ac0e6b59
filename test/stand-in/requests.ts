import type { StandIn } from "../support/stand-in.js";

export const user = (...content: any[]) => ({ role: "user", content });
export const assistant = (...content: any[]) => ({ role: "assistant", content });
export const text = (text: string, fields = {}) => ({ type: "text", text, ...fields });
export const use = (id: string) => ({ type: "tool_use", id, name: "Read", input: {} });
export const result = (id: string, fields = {}) => ({
  type: "tool_result",
  tool_use_id: id,
  content: "ok",
  ...fields,
});
export const tool = (name: string, schema = {}) => ({ name, input_schema: { type: "object", ...schema } });
export const mark = { cache_control: { type: "ephemeral" } };
export const hourMark = { cache_control: { type: "ephemeral", ttl: "1h" } };

/** Sends a valid request, with these fields in place of its own. */
export async function post(api: StandIn, fields: object = {}, headers: object = {}) {
  const response = await fetch(`${api.url}/v1/messages`, {
    method: "POST",
    headers: { "x-api-key": api.apiKey, "anthropic-version": "2023-06-01", ...headers },
    body: JSON.stringify({
      model: "claude-sonnet-5-5",
      max_tokens: 100,
      messages: [user(text("Hi"))],
      ...fields,
    }),
  });
  const body = await response.text();
  return { status: response.status, ...(body.startsWith("{") && JSON.parse(body)) };
}
