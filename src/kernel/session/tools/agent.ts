import * as z from "zod";
import type { Dispatcher } from "../dispatcher.js";
import { PERMISSION_MODES } from "../../setup/settings.js";
import { defineHostTool, type HostTool } from "../../tools/tool.js";

export const dispatchInput = z.object({
  description: z.string().min(1).describe("Three to five words, for the user."),
  prompt: z.string().describe("The whole brief, or a fork's directive."),
  subagent_type: z.string().optional(),
  model: z
    .string()
    .min(1)
    .optional()
    .describe("opus, sonnet, haiku, fable, an id or PROVIDER:MODEL. A fork keeps yours."),
  run_in_background: z.boolean().optional().describe("Return at once, and get the report as a notification."),
  isolation: z
    .enum(["worktree", "remote"])
    .optional()
    .describe(
      "worktree: its own copy of the files, on its own branch. remote: the same, in a hosted container and in the background. It uploads the code, so use it only if the user asks.",
    ),
  cwd: z.string().optional().describe("The folder to work in. Not with isolation."),
  name: z
    .string()
    .regex(/^\w[\w-]{0,63}$/)
    .optional()
    .describe("A name to reach it by."),
  team_name: z.string().optional().describe("With name: make it a member of this team."),
  mode: z
    .enum(PERMISSION_MODES)
    .optional()
    .describe("Its permission mode. It never gets more than you have."),
  branches: z
    .array(z.string())
    .optional()
    .describe("For verification: the agents' branches to merge into its copy."),
});

export function agentTool(dispatcher: Dispatcher): HostTool {
  return defineHostTool({
    name: "Agent",
    availability: { coordinator: "any-mode", subagents: "if-listed", teammates: "allowed" },
    description:
      "Hand a task to another agent. Calls in one turn run side by side. With a subagent_type the agent starts from " +
      "your prompt alone, and the call returns its report. Without one, the coordinator forks: the fork inherits the " +
      "conversation, and reports later in a notification, as a background agent does.",
    input: dispatchInput,
    access: (input) => dispatcher.accessesOf(input),
    subject: ({ description }) => description,
    repeatable: true,
    dryRun: (input, context) => dispatcher.dryRun(input, context),
    hasTakenEffect: (input, context) => dispatcher.findChildOfCall(input, context) !== undefined,
    run: (input, context) => dispatcher.dispatch(input, context),
  });
}
