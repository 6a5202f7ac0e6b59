import { createHash } from "node:crypto";
import type { Command } from "../../protocol/commands.js";
import type { PermissionAnswer } from "../../protocol/requests.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import type { Journal } from "../journal/journal.js";
import type { SetupSource } from "../setup/setup.js";
import { abortable } from "../../platform/async.js";
import type { Access } from "./access.js";
import type { Call, Standing } from "./decide.js";
import type { Clearance, GateCall, GatePort } from "./gate-port.js";
import type { Judge, RuleSource } from "./judge.js";
import { covers } from "./matching.js";
import { changesNothing } from "./needs.js";
import { RequestQueue, type Outcome } from "./request-queue.js";
import { EFFECTS, governs, sessionRules } from "./rulebook.js";
import { ruleProblem, whyIgnored } from "./rules.js";
import { present, refusal, refusalAfter } from "./wording.js";

export interface GateParts {
  journal: Journal;
  setup: SetupSource;
  judge: Judge;
  interactive: boolean;
  /** Whether a worktree agent's commands can run in a sandbox. */
  hasSandbox(): Promise<boolean>;
}

/** Every tool call of every agent passes here. */
export class Gate implements GatePort {
  private readonly queue: RequestQueue;
  private readonly subscriptions: (() => void)[];
  private saving: Promise<unknown> = Promise.resolve();

  constructor(private readonly parts: GateParts) {
    this.queue = new RequestQueue(parts.journal);
    this.subscriptions = [
      parts.setup.onChange(() => void this.queue.review()),
      parts.journal.subscribe(({ type }) => type === "session.changed" && void this.queue.review()),
    ];
  }

  addRuleSource(source: RuleSource): void {
    this.parts.judge.ruleSources.push(source);
  }

  /** Decides the waiting requests again. A feature calls this when its rule source has gained a rule. */
  reviewRequests(): Promise<void> {
    return this.queue.review();
  }

  /** A settings file's rules are reported at their line. Those from flags have no line, so they get a notice. */
  reportIgnoredRules(): void {
    const { journal } = this.parts;
    for (const { effect, text } of sessionRules(journal.tree)) {
      const why = ruleProblem(text) ?? whyIgnored(effect, text);
      if (why !== undefined) journal.notice("warning", why);
    }
  }

  async clear(given: GateCall, signal: AbortSignal, onAsk?: () => void): Promise<Clearance> {
    try {
      return await this.pass(given, signal, onAsk);
    } catch (error) {
      signal.throwIfAborted();
      return { allowed: false, reason: refusal(`The call could not be checked: ${messageOf(error)}`) };
    }
  }

  async changesNothing(accesses: Access[]): Promise<boolean> {
    const { judge, journal } = this.parts;
    return judge.examine("", accesses, journal.tree.cwd).then(
      ({ needs }) => needs.every(changesNothing),
      () => false,
    );
  }

  async readable(agentId: string, paths: string[]): Promise<string[]> {
    const { rules, territory } = await this.standing(agentId);
    // A rule that asks about all reading has been answered for the search as a whole.
    const hiding = rules.filter(
      (rule) => governs(rule, "read") && (rule.effect === "deny" || (rule.effect === "ask" && rule.path)),
    );
    if (hiding.length === 0) return paths;
    const accesses = paths.map((path) => ({ kind: "read", path }) as const);
    const { needs } = await this.parts.judge.examine("Read", accesses, territory.project);
    const hidden = needs.map((need) => hiding.some((rule) => covers(rule, need, "Read", territory)));
    return paths.filter((_, at) => !hidden[at]);
  }

  /** An agent's rights now. */
  async standing(agentId: string): Promise<Standing> {
    const { journal, setup, judge } = this.parts;
    journal.agent(agentId);
    return judge.standing(journal.tree, setup.current, agentId);
  }

  handle(command: Command): Promise<void> | undefined {
    switch (command.type) {
      case "answerPermission":
        return this.answer(command.requestId, command.answer);
      case "setPermissionMode":
        this.parts.journal.record({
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

  private async pass(given: GateCall, signal: AbortSignal, onAsk?: () => void): Promise<Clearance> {
    const { journal, judge, interactive } = this.parts;
    const { agentId, tool, accesses, input, advice } = given;
    const { cwd } = journal.agent(agentId);
    const sandbox = await abortable(this.sandboxFor(given), signal);
    const call: Call = { ...(await judge.examine(tool, accesses, cwd)), input, advice, sandbox };
    const cleared = { allowed: true, sandboxed: sandbox === "inside" } as const;

    const standing = await this.standing(agentId);
    const decided = await judge.decide(call, standing);
    if (decided.decision === "allow") return cleared;
    if (decided.decision === "deny") return { allowed: false, reason: refusal(decided.reason) };

    const failure = interactive ? await this.certainFailure(given, call) : undefined;
    if (failure !== undefined) return { allowed: false, reason: failure };

    const offered = this.parts.setup.current.managedRulesOnly
      ? { rules: [] }
      : await judge.suggest(call, standing, decided);
    const shown = { ...present(given, cwd), reason: decided.reason, ...offered };
    const key = createHash("sha256")
      .update(JSON.stringify([tool, accesses, cwd, shown]))
      .digest("hex")
      .slice(0, 16);
    signal.throwIfAborted();
    if (interactive) onAsk?.();
    const waiting = this.queue.add({ agentId, tool, key, ...shown }, () => this.review(agentId, call));
    if (!interactive) waiting.settle({ decision: "deny", by: "nobody" });
    // A rule may have come while this request was being put together.
    else void waiting.review().then((outcome) => outcome && waiting.settle(outcome));

    const stop = (): void => waiting.settle({ decision: "deny", by: "stop" });
    if (signal.aborted) stop();
    signal.addEventListener("abort", stop, { once: true });
    let outcome = await waiting.outcome;
    signal.removeEventListener("abort", stop);
    // A restriction that came just before the answer still holds.
    if (outcome.decision === "allow") outcome = (await this.review(agentId, call)) ?? outcome;
    signal.throwIfAborted();
    return outcome.decision === "allow"
      ? cleared
      : { allowed: false, reason: refusalAfter(outcome, waiting.request) };
  }

  /** Why the call would fail if it were allowed. Nothing is said about a file that a rule hides. */
  private async certainFailure(
    { agentId, accesses, rehearse }: GateCall,
    call: Call,
  ): Promise<string | undefined> {
    const paths = accesses.flatMap((access) => ("path" in access ? access.path : []));
    if ((await this.readable(agentId, paths)).length < paths.length) return undefined;
    const failure = await rehearse?.().then(() => undefined, messageOf);
    // A command may well expect a file to be missing, or make it first.
    if (failure !== undefined || paths.length === 0) return failure;
    const missing = call.needs.find((need) => need.kind === "read" && need.revealsNothing);
    return missing?.kind === "read" ? `${missing.given} does not exist.` : undefined;
  }

  private async sandboxFor({ agentId, tool, accesses, contained }: GateCall): Promise<Call["sandbox"]> {
    const [access] = accesses;
    // Only the Bash tool knows how to run its command in the sandbox.
    if (tool !== "Bash" || access?.kind !== "shell" || access.dialect !== "bash") return undefined;
    if (contained !== undefined) return contained ? "inside" : undefined;
    const { territory } = await this.standing(agentId);
    const isCovered = territory.worktree !== undefined || this.parts.setup.current.settings.sandboxCheckout;
    if (!isCovered || !(await this.parts.hasSandbox())) return undefined;
    return access.outsideSandbox ? "leaving" : "inside";
  }

  private async review(agentId: string, call: Call): Promise<Outcome | undefined> {
    try {
      const { decision, reason } = await this.parts.judge.decide(call, await this.standing(agentId));
      return decision === "ask" ? undefined : { decision, by: "rule", reason };
    } catch (error) {
      return { decision: "deny", by: "rule", reason: `The call could not be checked: ${messageOf(error)}` };
    }
  }

  private async answer(requestId: string, answer: PermissionAnswer): Promise<void> {
    const { journal, setup } = this.parts;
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
    const { journal } = this.parts;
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
