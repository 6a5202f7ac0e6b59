import { hooksFor } from "../../features/hooks/index.js";
import { join } from "node:path";
import type { AgentRights } from "../../kernel/permissions/decide.js";
import { isProtected } from "../../kernel/permissions/roots.js";
import { covers, namesTool } from "../../kernel/permissions/rule-matching.js";
import { governs, type CompiledRule } from "../../kernel/permissions/rules.js";
import { adviceForGate } from "../../kernel/session/feature.js";
import { mayCall } from "../../kernel/tools/filter.js";
import { messageOf } from "../../platform/errors.js";
import { projectRootOf, type AttachedAgent, type RemoteContext } from "./context.js";
import { isContained } from "./shared-resources.js";
import { ownCommandOf, previewOf, remoteAccessesOf, type RemoteCall } from "./tool-calls.js";

function restrictionsOf({ rules }: AgentRights): CompiledRule[] {
  return rules.filter(({ effect }) => effect !== "allow");
}

/**
 * The tools whose calls must wait for the local gate. The gate would allow any other tool whatever its input, so it
 * runs without confirmation, even while Skein is closed.
 */
export function toolsToAsk(
  tools: readonly string[],
  rights: AgentRights,
  { contained, hasHooks }: { contained: boolean; hasHooks: boolean },
): string[] {
  const { rules, modes, readOnly } = rights;
  const restrictions = restrictionsOf(rights);
  const bypasses = modes.every((mode) => mode === "bypassPermissions");
  const mayChange = !readOnly && !modes.includes("plan");
  const isRelaxed = mayChange && !modes.includes("dontAsk");

  const isFree = (tool: string): boolean => {
    const isReader = ["Read", "Glob", "Grep"].includes(tool);
    const isWriter = tool === "Edit" || tool === "Write";
    // A rule about reading a path does not matter here, because those files were never uploaded.
    const applies = (rule: CompiledRule): boolean =>
      namesTool(rule, tool) ||
      (!isReader && rule.tool === tool) ||
      ((isReader || tool === "Bash") && governs(rule, "read", tool) && !rule.path) ||
      ((isWriter || tool === "Bash") && governs(rule, "write", tool));
    if (hasHooks || restrictions.some(applies)) return false;
    if (isReader) return true;
    // Unless Bash is free too, an edit could write a git configuration that the save command would run.
    if (isWriter) return isRelaxed && tools.includes("Bash") && isFree("Bash");
    const isAllowed = bypasses || rules.some((rule) => rule.effect === "allow" && namesTool(rule, tool));
    return tool === "Bash" ? (isRelaxed && contained) || (mayChange && isAllowed) : isAllowed;
  };
  // An agent without Bash still has it in the container, for Skein's own two commands.
  const asked = tools.filter((tool) => !isFree(tool));
  return [...asked, ...(tools.includes("Bash") ? [] : ["Bash"])].sort();
}

/** Whether the rules allow a change to this file, whichever tool made it. `path` is relative to the project. */
export function decideChangedFile(path: string, rights: AgentRights): "allow" | "ask" | "deny" {
  const { roots, readOnly } = rights;
  const file = join(roots.checkout, path);
  const need = { kind: "write", given: file, real: file } as const;
  const matching = restrictionsOf(rights).filter((rule) => rule.path && covers(rule, need, "Edit", roots));
  if (readOnly || matching.some(({ effect }) => effect === "deny")) return "deny";
  return matching.length > 0 || isProtected(roots, file) ? "ask" : "allow";
}

/** Whether a symbolic link can lead out of the project. A `..` after another part may climb out of a link. */
export function canLeaveProject(path: string, target: string): boolean {
  const parts = target.split(/[/\\]/).filter((part) => part !== "." && part !== "");
  const climbs = parts.lastIndexOf("..") + 1;
  return (
    /^([/\\]|[a-z]:)/i.test(target) ||
    parts.slice(0, climbs).some((part) => part !== "..") ||
    climbs >= path.split("/").length ||
    parts.some((part) => part.toLowerCase() === ".git")
  );
}

/** The answer to a call that waits for a confirmation. Without `refusal`, the call is allowed. */
type Answer = { callId: string; refusal?: string };

const ONLY_SAVE = "You may do nothing now but run the save command, exactly as given, and end your turn.";

/** The tools that must wait for the gate, given the agent's current rights. */
export async function toolsToConfirm(context: RemoteContext, agentId: string): Promise<string[]> {
  const { journal, setup, gate, settings } = context;
  const agent = journal.agent(agentId);
  return toolsToAsk(agent.tools, await gate.rightsOf(agentId), {
    contained: isContained(settings(), context.api),
    hasHooks: hooksFor(setup.current, journal.tree, "PreToolUse", agent).length > 0,
  });
}

/** Checks a remote agent's waiting calls with the hooks and the gate, in parallel, and collects the answers. */
export class Confirmations {
  private readonly checking = new Map<string, AbortController>();
  private readonly answers = new Map<string, Answer>();

  constructor(
    private readonly context: AttachedAgent,
    private readonly onAnswer: () => void,
  ) {}

  /** The answers that the service does not have yet. With `onlySave`, every other call is refused. */
  gather(onlySave: boolean): Answer[] {
    const { waiting } = this.context.state;
    for (const [callId, asking] of this.checking) {
      if (waiting.has(callId) && !onlySave) continue;
      asking.abort();
      this.checking.delete(callId);
      this.answers.delete(callId);
    }
    return [...waiting.values()].flatMap((call): Answer | [] => {
      const { callId } = call;
      if (ownCommandOf(call)) return { callId };
      if (onlySave) return { callId, refusal: ONLY_SAVE };
      if (!this.checking.has(callId)) this.begin(call);
      return this.answers.get(callId) ?? [];
    });
  }

  close(): void {
    for (const asking of this.checking.values()) asking.abort();
  }

  private begin(call: RemoteCall): void {
    const asking = new AbortController();
    const { callId } = call;
    this.checking.set(callId, asking);
    void this.refusalOf(call, asking.signal)
      .catch(messageOf)
      .then((refusal) => {
        if (asking.signal.aborted) return;
        this.answers.set(callId, { callId, refusal });
        this.onAnswer();
      });
  }

  private async refusalOf(call: RemoteCall, signal: AbortSignal): Promise<string | undefined> {
    const { journal, gate, features, settings, agentId } = this.context;
    const { tool } = call;
    const agent = journal.agent(agentId);
    if (!mayCall(agent, tool)) return `You may not call ${tool}. Your tools are: ${agent.tools.join(", ")}.`;
    const accesses = remoteAccessesOf(call, await projectRootOf(this.context, agentId));

    // Hooks expect local paths.
    const [file] = accesses.flatMap((access) => ("path" in access ? access.path : []));
    const input = "file_path" in call.input ? { ...call.input, file_path: file } : call.input;
    const hooks = await features.adviseCall(agent, { ...call, input }, signal);
    const advice = adviceForGate(hooks);
    if (hooks.input !== undefined)
      return "A hook would change this call, which cannot be done for a remote agent.";

    const contained = isContained(settings(), this.context.api);
    const permission = await gate.authorize(
      { agentId, tool, accesses, input, preview: previewOf(call), advice, contained },
      signal,
    );
    return permission.allowed ? undefined : permission.reason;
  }
}
