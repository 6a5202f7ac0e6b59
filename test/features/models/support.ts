import type { Settings } from "../../../src/app/index.js";
import { Story, type StoryOptions } from "../../support/session.js";
import { standIn, type Request, type Script, type StandIn } from "../../support/stand-in.js";

export const NO_ANTHROPIC = { ANTHROPIC_API_KEY: undefined, ANTHROPIC_BASE_URL: undefined };

export const keyOf = ({ headers }: Request) =>
  headers.authorization?.replace("Bearer ", "") ?? headers["x-api-key"] ?? headers["x-goog-api-key"];

export const modelsOf = (api: StandIn) => [...new Set(api.requests.map(({ model }) => model))];

export const chatAt = (api: StandIn, more = {}) =>
  ({ api: "openai-chat", baseUrl: `${api.url}/v1`, ...more }) as const;

/** A story whose user also has the provider `local`, which is a second server with the same script. */
export async function withLocal(
  script: Script,
  {
    local: more,
    localApi,
    ...options
  }: StoryOptions & {
    local?: Settings["providers"][string];
    localApi?: StoryOptions["api"];
  } = {},
) {
  const local = await standIn(script, localApi);
  const settings = { providers: { local: chatAt(local, more) }, ...options.settings };
  return { local, story: await Story.open(script, { ...options, settings }) };
}
