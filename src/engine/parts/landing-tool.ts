import { join } from "node:path";
import { Refusal } from "../../core/landing/refusal.js";
import type { Access } from "../../core/permissions/access.js";
import type { GatePort } from "../../core/permissions/gate-port.js";
import type { Place } from "../../core/toolkit/place.js";
import { checksOf } from "../../node/landing/land.js";
import { trim } from "../../node/landing/merge.js";
import type { Site } from "../../node/landing/site.js";
import { differences } from "../../node/git/trees.js";
import type { LandingRequest } from "../../protocol/landing.js";
import type { LandInput, LandPort } from "../../tools/land.js";
import type { LandingRuns } from "./landing-runs.js";

/** Only the user may replace or skip their check, so the model's is an addition to it. */
const requestOf = ({ branches, check }: LandInput): LandingRequest => ({ branches, addedCheck: check });

/** The check never runs in the sandbox, so a coordinator in a worktree gets no leave on that ground. */
function shell(command: string, place: Place): Access {
  return { kind: "shell", command, dialect: "bash", outsideSandbox: place.worktree !== undefined };
}

/** Landing for the coordinator. What turns up after the call has passed the gate goes through the gate too. */
export function gatedLanding(site: Site, runs: LandingRuns, gate: GatePort): LandPort {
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
        const clearance = await gate.clear(
          { agentId: agent.agentId, tool: "Land", accesses: [access] },
          signal,
        );
        if (!clearance.allowed) throw new Refusal(clearance.reason);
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
