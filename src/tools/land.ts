import * as z from "zod";
import { landResult } from "../core/landing/messages.js";
import type { Access } from "../core/permissions/access.js";
import type { Place } from "../core/toolkit/place.js";
import { defineHostTool, type HostContext, type HostTool } from "../core/toolkit/tool.js";
import type { LandingOutcome } from "../protocol/landing.js";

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
