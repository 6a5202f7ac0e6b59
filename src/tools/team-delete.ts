import * as z from "zod";
import type { Teams } from "../core/team/teams.js";
import { defineHostTool, type HostTool } from "../core/toolkit/tool.js";

export function teamDeleteTool(teams: Teams): HostTool {
  return defineHostTool({
    name: "TeamDelete",
    description: "Delete your team, with its mailboxes and board, once every member has ended.",
    input: z.object({ team_name: z.string().optional() }),
    access: () => [],
    subject: ({ team_name = "" }) => team_name,
    ordered: true,
    run: async ({ team_name }) => ({ text: await teams.delete(team_name) }),
  });
}
