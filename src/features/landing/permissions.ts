/** Puts the files and commands of a landing or a check that an agent makes through the gate. */
import { join } from "node:path";
import type { Gate } from "../../kernel/permissions/gate.js";
import type { Access } from "../../kernel/tools/access.js";
import type { Place } from "../../kernel/tools/working-folder.js";
import type { LandingPermissions } from "./land.js";
import { Refusal, type UserCheckout } from "./user-checkout.js";

export function filesAccess({ top }: UserCheckout, paths: string[]): Access {
  return { kind: "land", paths: paths.map((path) => join(top, path)) };
}

/**
 * A check never runs in the sandbox, so the gate must not allow it as a sandboxed command of a coordinator in a
 * worktree.
 */
export function shellAccess(command: string, place: Place): Access {
  return { kind: "shell", command, dialect: "bash", outsideSandbox: place.worktree !== undefined };
}

/** `allowed` lists the files that the gate has already been shown. */
export function permissionsOf(
  gate: Gate,
  checkout: UserCheckout,
  { agentId, place, signal }: { agentId: string; place: Place; signal: AbortSignal },
  allowed: string[] = [],
): Required<LandingPermissions> {
  const allowedPaths = new Set(allowed);
  const allowedCommands = new Set<string>();
  const authorize = async (access: Access): Promise<void> => {
    const permission = await gate.authorize({ agentId, tool: "Land", accesses: [access] }, signal);
    if (!permission.allowed) throw new Refusal(permission.reason);
  };
  return {
    async permit(command) {
      if (!allowedCommands.has(command)) await authorize(shellAccess(command, place));
      allowedCommands.add(command);
    },
    // The merge follows the user's renames, so it can reach files that no branch names.
    async permitFiles(paths) {
      const extra = paths.filter((path) => !allowedPaths.has(path));
      if (extra.length > 0) await authorize(filesAccess(checkout, extra));
      for (const path of extra) allowedPaths.add(path);
    },
  };
}
