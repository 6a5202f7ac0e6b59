import { join } from "node:path";
import * as z from "zod";
import type { Access } from "../../kernel/tools/access.js";
import type { Gate } from "../../kernel/permissions/gate.js";
import type { Place } from "../../kernel/tools/place.js";
import { defineHostTool, type HostContext, type HostTool } from "../../kernel/tools/tool.js";
import { differences } from "../../platform/git/trees.js";
import type { LandingOutcome, LandingRequest } from "../../protocol/landing.js";
import { checksOf } from "./land.js";
import { trim } from "./merge.js";
import { landResult } from "./messages.js";
import type { LandingRuns } from "./session-landings.js";
import { Refusal, type Site } from "./user-checkout.js";

const input = z.object({
  branches: z.array(z.string().min(1)).min(1).describe("The agents' branches, in the order to merge them."),
  check: z
    .string()
    .optional()
    .describe(
      "A further shell command that must pass on the merged result. The user's own check always runs first, so do not repeat it.",
    ),
});

export type LandInput = z.infer<typeof input>;

export interface LandPort {
  /** The files that would change, and the commands that would run. */
  accesses(input: LandInput, place: Place): Promise<Access[]>;
  land(input: LandInput, context: HostContext): Promise<LandingOutcome>;
}

export function landTool(port: LandPort): HostTool<LandInput> {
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
    access: (call, place) => port.accesses(call, place),
    subject: ({ branches }) => branches.join(" "),
    async run(call, context) {
      const outcome = await port.land(call, context);
      const count = outcome.status === "landed" ? outcome.files.length : undefined;
      const isError = outcome.status !== "landed" && outcome.status !== "empty";
      return { text: landResult(outcome), isError, view: { count } };
    },
  });
}

/** Only the user may replace or skip their check, so the model's is an addition to it. */
const requestOf = ({ branches, check }: LandInput): LandingRequest => ({ branches, addedCheck: check });

/** The check never runs in the sandbox, so a coordinator in a worktree gets no leave on that ground. */
function shell(command: string, place: Place): Access {
  return { kind: "shell", command, dialect: "bash", outsideSandbox: place.worktree !== undefined };
}

/** Landing for the coordinator. What turns up after the call has passed the gate goes through the gate too. */
export function gatedLanding(site: Site, runs: LandingRuns, gate: Gate): LandPort {
  const { git, top } = site.repository;
  const listed = new Map<string, string[]>();
  const files = (paths: string[]): Access => ({ kind: "land", paths: paths.map((path) => join(top, path)) });

  return {
    async accesses(input, place) {
      const works = await trim(git, await site.landable(input.branches));
      const changes = await Promise.all(works.map(({ base, tip }) => differences(git, base, tip)));
      const paths = [...new Set(changes.flat().map(({ path }) => path))];
      listed.set(JSON.stringify(input.branches), paths);
      const checks = Object.values(checksOf(requestOf(input), site));
      return [files(paths), ...checks.flatMap((check) => (check ? [shell(check, place)] : []))];
    },

    land(input, { agent, place, signal }) {
      const clearedPaths = new Set(listed.get(JSON.stringify(input.branches)));
      const clearedCommands = new Set<string>();
      const clear = async (access: Access): Promise<void> => {
        const permission = await gate.authorize(
          { agentId: agent.agentId, tool: "Land", accesses: [access] },
          signal,
        );
        if (!permission.allowed) throw new Refusal(permission.reason);
      };
      return runs.land(
        requestOf(input),
        {
          async permit(command) {
            if (!clearedCommands.has(command)) await clear(shell(command, place));
            clearedCommands.add(command);
          },
          // The merge follows the user's renames, so it can reach files that no branch names.
          async permitFiles(paths) {
            const extra = paths.filter((path) => !clearedPaths.has(path));
            if (extra.length > 0) await clear(files(extra));
            for (const path of extra) clearedPaths.add(path);
          },
        },
        signal,
      );
    },
  };
}
