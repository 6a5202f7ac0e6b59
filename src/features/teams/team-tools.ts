import * as z from "zod";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import type { Teams } from "./teams.js";

export function teamCreateTool(teams: Teams): HostTool {
  return defineHostTool({
    name: "TeamCreate",
    availability: { coordinator: "any-mode", subagents: "none" },
    description:
      "Start a team: named agents that live on, message each other and share the task board. Only for work in " +
      "which agents must talk, such as an author and a reviewer. Independent parts are cheaper as plain dispatches.",
    input: z.object({ team_name: z.string().regex(/^\w[\w-]{0,63}$/) }),
    access: () => [],
    subject: ({ team_name }) => team_name,
    repeatable: true,
    ordered: true,
    run: async ({ team_name }) => ({ text: await teams.create(team_name) }),
  });
}

export function teamDeleteTool(teams: Teams): HostTool {
  return defineHostTool({
    name: "TeamDelete",
    availability: { coordinator: "any-mode", subagents: "none" },
    description: "Delete your team, with its mailboxes and board, once every member has ended.",
    input: z.object({ team_name: z.string().optional() }),
    access: () => [],
    subject: ({ team_name = "" }) => team_name,
    ordered: true,
    run: async ({ team_name }) => ({ text: await teams.delete(team_name) }),
  });
}
