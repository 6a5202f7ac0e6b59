import * as z from "zod";
import type { Gate } from "../../kernel/permissions/gate.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import { differences } from "../../platform/git/trees.js";
import { hasSucceeded, type LandingRequest } from "../../protocol/landing.js";
import { landResult } from "./agent-messages.js";
import { commandsOf } from "./land.js";
import { withoutLeftOut } from "./merge.js";
import { filesAccess, permissionsOf, shellAccess } from "./permissions.js";
import type { SessionLandings } from "./session-landings.js";

const input = z.object({
  branches: z.array(z.string().min(1)).min(1).describe("The agents' branches, in the order to merge them."),
  check: z
    .string()
    .optional()
    .describe(
      "A further shell command that must pass on the merged result. The user's own check always runs first, so do not repeat it.",
    ),
});

type LandInput = z.infer<typeof input>;

/** The coordinator's Land tool. Files and commands discovered after the call was approved also go through the gate. */
export function landTool(open: () => SessionLandings, gate: Gate): HostTool<LandInput> {
  /** The files that the gate was shown for each list of branches. */
  const listed = new Map<string, string[]>();

  return defineHostTool({
    name: "Land",
    availability: { coordinator: "any-mode", subagents: "none", needs: "isRepository" },
    description:
      "Apply finished agents' worktree branches to the user's working tree. The branches are merged in order " +
      "onto the user's current files in a scratch copy, and the checks run there. Only if all of that succeeds " +
      "are the user's files changed; their uncommitted edits are kept and nothing is committed. A conflict or a " +
      "failed check changes nothing and names the branch at fault. Land related branches in one call, so that " +
      "they are tested together. Use this, never git merge or copying files, to bring in agents' work.",
    input,
    async access(call, place) {
      const { checkout } = open();
      const works = await withoutLeftOut(checkout.git, await checkout.landable(call.branches));
      const changes = await Promise.all(works.map(({ base, tip }) => differences(checkout.git, base, tip)));
      const paths = [...new Set(changes.flat().map(({ path }) => path))];
      listed.set(JSON.stringify(call.branches), paths);
      const checks = commandsOf(requestOf(call), checkout);
      return [filesAccess(checkout, paths), ...checks.map((check) => shellAccess(check, place))];
    },
    subject: ({ branches }) => branches.join(" "),
    async run(call, { agent: { agentId }, place, signal }) {
      const landings = open();
      const shown = listed.get(JSON.stringify(call.branches));
      const permissions = permissionsOf(gate, landings.checkout, { agentId, place, signal }, shown);
      const outcome = await landings.land(requestOf(call), permissions, signal);
      const count = outcome.status === "landed" ? outcome.files.length : undefined;
      const isError = !hasSucceeded(outcome);
      return { text: landResult(outcome), isError, view: { count } };
    },
  });
}

/** The model's check runs after the user's. Only the user may replace or skip their own. */
const requestOf = ({ branches, check }: LandInput): LandingRequest => ({ branches, addedCheck: check });
