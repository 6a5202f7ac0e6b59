import type { Conversation } from "./stand-in.js";

/** Inputs of the Agent tool. */
export const fork = (prompt: string, more = {}) => ({ description: prompt, prompt, ...more });
export const spawn = (prompt: string, more = {}) =>
  fork(prompt, { subagent_type: "general-purpose", ...more });
export const inBackground = (prompt: string, more = {}) =>
  spawn(prompt, { run_in_background: true, ...more });

/** As a step: the agent repeats what its calls returned. */
export const resultsOf = ({ results }: Conversation) => results.map(({ text }) => text).join("\n");
export const notificationsIn = ({ userTexts }: Conversation) =>
  userTexts.filter((text) => text.startsWith("<task-notification>"));

/** A project's definition that may dispatch. */
export const nester = {
  ".claude/agents/nester.md": "---\nname: nester\ndescription: Nests\ntools: Agent, Read\n---\nNest.\n",
};
