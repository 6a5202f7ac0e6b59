import { join } from "node:path";
import { folder } from "./scratch.js";
import { Story, type StoryOptions } from "./session.js";
import type { Conversation, Request, Script } from "./stand-in.js";

/** A workflow whose body starts on line 2. */
export const workflow = (body: string, name = "sample") =>
  `export const meta = { name: "${name}", description: "A sample" };\n${body}\n`;

const workflowFile = (body: string) => join(folder({ "sample.js": workflow(body) }), "sample.js");

/** The prompt that the script gave the agent, which is the last text before the model first spoke. */
export function briefOf({ messages }: Conversation): string {
  const texts = (messages[0]!.content as { text: string }[]).map(({ text }) => text);
  return texts.findLast((text) => !text.startsWith("<skein-note>"))!;
}

export const echo: Script = (request) => `did ${briefOf(request)}`;

/** How many requests began an agent with each prompt. */
export function startsOf(requests: Request[]) {
  const counts: Record<string, number> = {};
  for (const request of requests.filter(({ turns }) => turns === 0))
    counts[briefOf(request)] = (counts[briefOf(request)] ?? 0) + 1;
  return counts;
}

/** Opens a session, and starts the workflow in it as the user. Its run is `agent-1`. */
export async function startWorkflow(
  body: string,
  script = echo,
  options: StoryOptions & { args?: unknown } = {},
) {
  const { args, ...rest } = options;
  const story = await Story.open(script, rest);
  const file = workflowFile(body);
  await story.session.send({ type: "runWorkflow", workflow: file, args });
  return Object.assign(story, { file, ended: () => story.event("session.ended") });
}

export async function runWorkflow(...given: Parameters<typeof startWorkflow>) {
  const story = await startWorkflow(...given);
  await story.ended();
  return story;
}
