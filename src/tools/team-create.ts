import * as z from "zod";
import type { Teams } from "../core/team/teams.js";
import { defineHostTool, type HostTool } from "../core/toolkit/tool.js";

export function teamCreateTool(teams: Teams): HostTool {
  return defineHostTool({
    name: "TeamCreate",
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
