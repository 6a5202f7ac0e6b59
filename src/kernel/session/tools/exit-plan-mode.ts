import * as z from "zod";
import type { PermissionMode } from "../../../protocol/agent.js";
import { defineHostTool, type HostTool } from "../../tools/tool.js";
import type { SessionCore } from "../feature.js";
import type { Messenger } from "../messenger.js";

const CHOICES: { label: string; description: string; permissionMode?: PermissionMode }[] = [
  { label: "Approve", description: "Ask before edits and commands", permissionMode: "default" },
  {
    label: "Approve and accept edits",
    description: "Ask before commands only",
    permissionMode: "acceptEdits",
  },
  { label: "Keep planning", description: "Change nothing yet" },
];

export function exitPlanModeTool(
  { journal, questions, features }: SessionCore,
  messenger: Messenger,
): HostTool {
  return defineHostTool({
    name: "ExitPlanMode",
    availability: { subagents: "none", teammates: "always", needs: "canAsk" },
    description: "Submit your plan for approval. If it is approved, plan mode ends and you carry it out.",
    input: z.object({ plan: z.string().min(1).describe("In Markdown.") }),
    access: () => [],
    subject: ({ plan }) => plan,
    repeatable: true,
    ordered: true,
    async run({ plan }, context) {
      const { agent, signal } = context;
      const request = features.persistenceOf(agent)?.planRequest(plan);
      if (request) return { text: await messenger.send(request, context) };
      if (journal.tree.permissionMode !== "plan")
        throw new Error("Plan mode is off, so there is nothing to approve. Go on with the work.");
      if (!questions.canAsk)
        throw new Error(
          "Nobody is there to approve it, so plan mode stays on. End with the plan as your answer.",
        );
      const options = CHOICES.map(({ label, description }) => ({ label, description }));
      const [answer] = await questions.ask(
        { agentId: agent.agentId, title: "Carry out this plan?", detail: plan, options },
        signal,
      );
      const permissionMode = CHOICES.find(({ label }) => label === answer)?.permissionMode;
      if (!permissionMode)
        return {
          text: `The plan is not approved, and plan mode stays on. The user said: ${answer ?? "nothing"}`,
          isError: true,
        };
      journal.record({ type: "session.changed", changes: { permissionMode } });
      return { text: "The user approved the plan. Carry it out." };
    },
  });
}
