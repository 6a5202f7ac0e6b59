import { relative } from "node:path";
import { isInside } from "../../platform/paths.js";
import { quoteWord } from "../../platform/text.js";
import type { PermissionRequest } from "../../protocol/requests.js";
import type { Access } from "../tools/access.js";
import type { RequestOutcome } from "./request-queue.js";
import { addressOf } from "./rule-matching.js";

type Shown = Pick<PermissionRequest, "action" | "detail">;

/** Describes a call for a permission request. */
export function present(tool: string, accesses: Access[], preview: string | undefined, cwd: string): Shown {
  const shown = accesses.map((access) => presentAccess(access, cwd));
  const details = [...new Set(shown.map(({ detail }) => detail))].filter(Boolean);
  const commands = accesses.flatMap((access) => (access.kind === "shell" ? [access.command] : []));
  return {
    action: [...new Set(shown.map(({ action }) => action))].join(" and ") || `use ${tool}`,
    // A command is always shown, even if the tool gives a preview.
    detail:
      (preview ? [preview, ...commands.filter((command) => !preview.includes(command))] : details).join(
        "\n",
      ) || tool,
  };
}

function presentAccess(access: Access, cwd: string): Shown {
  const short = (path: string): string => (isInside(cwd, path) && relative(cwd, path)) || path;
  switch (access.kind) {
    case "read":
      return { action: `read ${short(access.path)}`, detail: access.path };
    case "write":
      return { action: `edit ${short(access.path)}`, detail: access.path };
    case "shell":
      return {
        action: `run a command${access.outsideSandbox ? " outside the sandbox" : ""}`,
        detail: access.command,
      };
    case "fetch":
      return { action: "fetch a web page", detail: access.url };
    case "connect":
      return { action: `connect to ${addressOf(access.host, access.port)}`, detail: "" };
    case "search":
      return { action: "search the web", detail: "" };
    case "mcp":
      return { action: `use ${access.tool} of the MCP server ${access.server}`, detail: "" };
    case "skill":
      return { action: `use the skill ${access.name}`, detail: access.name };
    case "dispatch":
      return {
        action: access.needsConsent ? "start as an external agent" : `dispatch ${access.agentType}`,
        detail: access.agentType,
      };
    case "unknown":
      return { action: "use a tool of its own", detail: access.what };
    case "job":
      return { action: `run ${access.what}`, detail: "" };
    case "worktree":
      return { action: "make or discard a worktree", detail: "" };
    case "land":
      return { action: "land work in your checkout", detail: access.paths.map(short).join("\n") };
  }
}

const CARRY_ON =
  "Do not try to get the same effect another way. Go on with what you can, and report what was refused.";

export function refusal(reason: string): string {
  return `Permission denied. ${reason}`;
}

/** The text that an agent gets when its request is not granted. */
export function refusalAfter({ by, reason }: RequestOutcome, request: PermissionRequest): string {
  switch (by) {
    case "user":
      return reason
        ? `The user denied this call, and said: ${reason}`
        : `The user denied this call. ${CARRY_ON}`;
    case "rule":
      return refusal(reason ?? request.reason);
    case "stop":
      return "The session closed before the user answered, so the call did not run.";
    case "nobody": {
      const flags = request.rules.map((rule) => `--allow ${quoteWord(rule)}`).join(" ");
      const remedy = flags && ` The user can allow it with ${flags}.`;
      return refusal(
        `${request.reason} That needs approval, and this run has nobody to ask.${remedy} ${CARRY_ON}`,
      );
    }
  }
}
