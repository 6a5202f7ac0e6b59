import { createHash } from "node:crypto";
import { abortable } from "../../platform/async.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import type { Command } from "../../protocol/commands.js";
import type { PermissionAnswer } from "../../protocol/requests.js";
import type { Journal } from "../journal/journal.js";
import type { SetupSource } from "../setup/setup.js";
import type { Access } from "../tools/access.js";
import type { PermissionChecker, RuleSource } from "./checker.js";
import type { AgentRights, HookAdvice, ResolvedCall } from "./decide.js";
import { changesNothing } from "./operations.js";
import { RequestQueue, type RequestOutcome } from "./request-queue.js";
import { present, refusal, refusalAfter } from "./request-text.js";
import { covers } from "./rule-matching.js";
import { EFFECTS, governs, ruleProblem, sessionRules, whyIgnored } from "./rules.js";

export interface GateCall {
  agentId: string;
  tool: string;
  /** Paths are absolute, and already mapped into the agent's worktree. Symlinks are not yet resolved. */
  accesses: Access[];
  /** The tool's input as the model sent it, for rules such as `Agent(model:opus)`. */
  input?: unknown;
  /**
   * Rejects if the call is bound to fail, and resolves to the diff of an edit. It changes nothing, and runs just
   * before the user would be asked.
   */
  dryRun?: () => Promise<string | undefined>;
  /** The exact edit to show the user. Without it, the request shows the command, path or URL. */
  preview?: string;
  advice?: HookAdvice;
  /** Gets the rules that the user would be offered. If it resolves to a reason, the call is refused without asking. */
  beforeAsking?: (rules: string[]) => Promise<string | undefined>;
  /** For a remote agent: whether its container counts as a sandbox. */
  contained?: boolean;
}

export type GateResult =
  /** With `sandboxed`, the call is allowed only if its command runs in the sandbox. */
  | { allowed: true; sandboxed: boolean }
  /** `reason` is written for the agent: what was refused, why, and what it can do instead. */
  | { allowed: false; reason: string };

export interface GateDependencies {
  journal: Journal;
  setup: SetupSource;
  checker: PermissionChecker;
  interactive: boolean;
  /** Whether a worktree agent's commands can run in a sandbox. */
  hasSandbox(): Promise<boolean>;
}

/** Checks the permissions for every tool call of every agent, and asks the user when needed. */
export class Gate {
  private readonly queue: RequestQueue;
  private readonly subscriptions: (() => void)[];
  private saving: Promise<unknown> = Promise.resolve();

  constructor(private readonly deps: GateDependencies) {
    this.queue = new RequestQueue(deps.journal);
    this.subscriptions = [
      deps.setup.onChange(() => void this.queue.review()),
      deps.journal.subscribe(({ type }) => type === "session.changed" && void this.queue.review()),
    ];
  }

  addRuleSource(source: RuleSource): void {
    this.deps.checker.ruleSources.push(source);
  }

  /** Decides the waiting requests again. A feature calls this when its rule source has gained a rule. */
  reviewRequests(): Promise<void> {
    return this.queue.review();
  }

  /** A settings file's rules are reported at their line. Those from flags have no line, so they get a notice. */
  reportIgnoredRules(): void {
    const { journal } = this.deps;
    for (const { effect, text } of sessionRules(journal.tree)) {
      const why = ruleProblem(text) ?? whyIgnored(effect, text);
      if (why !== undefined) journal.notice("warning", why);
    }
  }

  /** Decides a call, and asks the user if it must. `onAsk` is called before it waits for an answer. */
  async authorize(given: GateCall, signal: AbortSignal, onAsk?: () => void): Promise<GateResult> {
    try {
      return await this.decideOrAsk(given, signal, onAsk);
    } catch (error) {
      signal.throwIfAborted();
      return { allowed: false, reason: refusal(`The call could not be checked: ${messageOf(error)}`) };
    }
  }

  /** Whether these accesses change nothing, so that the call may run at the same time as others. */
  async changesNothing(accesses: Access[]): Promise<boolean> {
    const { checker, journal } = this.deps;
    return checker.examine("", accesses, journal.tree.cwd).then(
      ({ operations }) => operations.every(changesNothing),
      () => false,
    );
  }

  /** Filters search results: returns the absolute paths that no rule hides from the agent. */
  async readable(agentId: string, paths: string[]): Promise<string[]> {
    const { rules, roots } = await this.rightsOf(agentId);
    // An ask rule with no path was already answered for the search as a whole, so it hides nothing.
    const hiding = rules.filter(
      (rule) => governs(rule, "read") && (rule.effect === "deny" || (rule.effect === "ask" && rule.path)),
    );
    if (hiding.length === 0) return paths;
    const accesses = paths.map((path) => ({ kind: "read", path }) as const);
    const { operations } = await this.deps.checker.examine("Read", accesses, roots.project);
    const hidden = operations.map((op) => hiding.some((rule) => covers(rule, op, "Read", roots)));
    return paths.filter((_, at) => !hidden[at]);
  }

  /** The agent's current modes, rules and permission roots. */
  async rightsOf(agentId: string): Promise<AgentRights> {
    const { journal, setup, checker } = this.deps;
    journal.agent(agentId);
    return checker.rightsOf(journal.tree, setup.current, agentId);
  }

  handle(command: Command): Promise<void> | undefined {
    switch (command.type) {
      case "answerPermission":
        return this.answer(command.requestId, command.answer);
      case "setPermissionMode":
        this.deps.journal.record({
          type: "session.changed",
          changes: { permissionMode: command.permissionMode },
        });
        return this.queue.review();
      case "revokeRule":
        return this.revoke(command.rule);
      default:
        return undefined;
    }
  }

  async close(): Promise<void> {
    for (const unsubscribe of this.subscriptions) unsubscribe();
    this.queue.close();
    await this.saving;
  }

  private async decideOrAsk(given: GateCall, signal: AbortSignal, onAsk?: () => void): Promise<GateResult> {
    const { journal, checker, interactive } = this.deps;
    const { agentId, tool, accesses, input, advice } = given;
    const { cwd } = journal.agent(agentId);
    const sandbox = await abortable(this.sandboxFor(given), signal);
    const call: ResolvedCall = { ...(await checker.examine(tool, accesses, cwd)), input, advice, sandbox };
    const allowed = { allowed: true, sandboxed: sandbox === "inside" } as const;

    const rights = await this.rightsOf(agentId);
    const decided = await checker.decide(call, rights);
    if (decided.decision === "allow") return allowed;
    if (decided.decision === "deny") return { allowed: false, reason: refusal(decided.reason) };

    const { failure, diff } = interactive ? await this.predict(given, call) : {};
    if (failure !== undefined) return { allowed: false, reason: failure };

    const offered = this.deps.setup.current.managedRulesOnly
      ? { rules: [] }
      : await checker.suggest(call, rights, decided);
    const unasked = await given.beforeAsking?.(offered.rules);
    if (unasked !== undefined) return { allowed: false, reason: unasked };
    const shown = { ...present(tool, accesses, given.preview, cwd), reason: decided.reason, ...offered };
    const key = createHash("sha256")
      .update(JSON.stringify([tool, accesses, cwd, shown]))
      .digest("hex")
      .slice(0, 16);
    signal.throwIfAborted();
    if (interactive) onAsk?.();
    const waiting = this.queue.add({ agentId, tool, key, ...shown, ...(diff && { diff }) }, () =>
      this.review(agentId, call),
    );
    if (!interactive) waiting.settle({ decision: "deny", by: "nobody" });
    // A rule may have been added while this request was being prepared.
    else void waiting.review().then((outcome) => outcome && waiting.settle(outcome));

    const stop = (): void => waiting.settle({ decision: "deny", by: "stop" });
    if (signal.aborted) stop();
    signal.addEventListener("abort", stop, { once: true });
    let outcome = await waiting.outcome;
    signal.removeEventListener("abort", stop);
    // A deny rule that was added just before the answer still applies.
    if (outcome.decision === "allow") outcome = (await this.review(agentId, call)) ?? outcome;
    signal.throwIfAborted();
    return outcome.decision === "allow"
      ? allowed
      : { allowed: false, reason: refusalAfter(outcome, waiting.request) };
  }

  /** Why the call would fail even if allowed, or else its diff. It reveals nothing about a file that a rule hides. */
  private async predict(
    { agentId, accesses, dryRun }: GateCall,
    call: ResolvedCall,
  ): Promise<{ failure?: string; diff?: string }> {
    const paths = accesses.flatMap((access) => ("path" in access ? access.path : []));
    if ((await this.readable(agentId, paths)).length < paths.length) return {};
    let diff: string | undefined;
    try {
      diff = await dryRun?.();
    } catch (error) {
      return { failure: messageOf(error) };
    }
    // A command may well expect a file to be missing, or make it first.
    if (paths.length === 0) return {};
    const missing = call.operations.find((op) => op.kind === "read" && op.revealsNothing);
    return missing?.kind === "read" ? { failure: `${missing.given} does not exist.` } : { diff };
  }

  private async sandboxFor({
    agentId,
    tool,
    accesses,
    contained,
  }: GateCall): Promise<ResolvedCall["sandbox"]> {
    const [access] = accesses;
    // Only the Bash tool knows how to run its command in the sandbox.
    if (tool !== "Bash" || access?.kind !== "shell" || access.dialect !== "bash") return undefined;
    if (contained !== undefined) return contained ? "inside" : undefined;
    const { roots } = await this.rightsOf(agentId);
    const isCovered = roots.worktree !== undefined || this.deps.setup.current.settings.sandboxCheckout;
    if (!isCovered || !(await this.deps.hasSandbox())) return undefined;
    return access.outsideSandbox ? "leaving" : "inside";
  }

  private async review(agentId: string, call: ResolvedCall): Promise<RequestOutcome | undefined> {
    try {
      const { decision, reason } = await this.deps.checker.decide(call, await this.rightsOf(agentId));
      return decision === "ask" ? undefined : { decision, by: "rule", reason };
    } catch (error) {
      return { decision: "deny", by: "rule", reason: `The call could not be checked: ${messageOf(error)}` };
    }
  }

  private async answer(requestId: string, answer: PermissionAnswer): Promise<void> {
    const { journal, setup } = this.deps;
    const reason = answer.decision === "deny" ? answer.reason : undefined;
    const request = this.queue.answer(requestId, { decision: answer.decision, by: "user", reason });
    if (!request || answer.decision === "deny" || answer.scope === "once") return;
    const { rules } = (answer.broader && request.broader) || request;
    if (rules.length === 0) return;
    const allow = [...new Set([...journal.tree.allow, ...rules])];
    journal.record({ type: "session.changed", changes: { allow } });
    const saved = answer.scope === "always" ? setup.saveRules(rules) : undefined;
    this.saving = Promise.allSettled([this.saving, saved]);
    await Promise.all([saved, this.queue.review()]);
  }

  private async revoke(rule: string): Promise<void> {
    const { journal } = this.deps;
    const effect = EFFECTS.findLast((one) => journal.tree[one].includes(rule));
    if (!effect) {
      throw new UsageError(
        `This session has no rule ${rule} of its own. If a settings file has it, remove it there.`,
      );
    }
    const changes = { [effect]: journal.tree[effect].filter((text) => text !== rule) };
    journal.record({ type: "session.changed", changes });
    await this.queue.review();
  }
}
