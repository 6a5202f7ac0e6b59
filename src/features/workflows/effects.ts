import { resolve } from "node:path";
import type { Gate } from "../../kernel/permissions/gate.js";
import { covers } from "../../kernel/permissions/rule-matching.js";
import { nameOf } from "../../kernel/permissions/rules.js";
import type { SessionCore } from "../../kernel/session/feature.js";
import type { Jobs } from "../../kernel/session/jobs.js";
import { UsageError } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import { describeOutcome, hasSucceeded, type LandingOutcome } from "../../protocol/landing.js";
import type { LandingService } from "../landing/index.js";
import type { InputOf } from "./calls.js";
import { checkTrusted, readScript, workflowNamed } from "./catalog.js";
import { compile } from "./engine/compile.js";
import type { CompiledScript } from "./engine/messages.js";

export interface EffectsDeps extends Pick<SessionCore, "journal" | "setup" | "features"> {
  jobs: Jobs;
  gate: Gate;
  landing: LandingService;
}

const NO_CHECK =
  'There is no check to run. Give check() a command, or set "checkCommand", which "skein init" finds for you.';

/** All that one run's script can do to the world. Each effect passes the gate as a call of the run's own. */
export class Effects {
  /** The landings that the script has been told of, by their branches. */
  private readonly reported = new Set<string>();

  constructor(
    private readonly deps: EffectsDeps,
    private readonly runId: string,
    private readonly signal: AbortSignal,
  ) {}

  /** The user's consent to a run does not override a deny rule. */
  async checkNotDenied(name: string): Promise<void> {
    const { rules, roots } = await this.deps.gate.rightsOf(this.runId);
    const job = { kind: "job", what: name, name } as const;
    const rule = rules.find((one) => one.effect === "deny" && covers(one, job, "Workflow", roots));
    if (rule) throw new UsageError(`The workflow ${name} may not run: the ${nameOf(rule)} matches.`);
  }

  dispatch(key: string, call: InputOf<"agent">): Promise<string> {
    const { prompt, label, phase, schema, model, effort, isolation, agentType, branches, readOnly } = call;
    const input = {
      description: label?.trim() || oneLine(prompt, 60),
      prompt,
      subagent_type: agentType ?? "general-purpose",
      model,
      isolation: isolation ?? (branches && "worktree"),
      branches,
      mode: readOnly ? "plan" : undefined,
    } as const;
    const spec = { callId: key, phase, effort, outputSchema: schema };
    return this.deps.jobs.dispatch(this.runId, input, spec, this.signal);
  }

  check(key: string, { branches, command }: InputOf<"check">): Promise<unknown> {
    const { landing, setup } = this.deps;
    const check = command ?? setup.current.settings.checkCommand;
    if (!check?.trim()) throw new UsageError(NO_CHECK);
    return this.asToolCall(key, "Bash", { command: check }, check, async (caller) => {
      const { status, passed, output, doubt } = await landing.check({ branches, check }, caller);
      return { isError: !passed, value: { passed, output, status, doubt } };
    });
  }

  /** The script's check runs after the user's own, as a model's does. */
  land(key: string, { branches, check, toBranch }: InputOf<"land">): Promise<unknown> {
    return this.asToolCall(key, "Land", { branches, check }, branches.join(" "), async (caller) => {
      const outcome =
        this.unreportedLanding(branches, toBranch) ??
        (await this.deps.landing.land({ branches, addedCheck: check, toBranch }, caller));
      const isError = !hasSucceeded(outcome);
      if (!isError) this.noteLanded(branches);
      return { isError, value: { ...outcome, summary: describeOutcome(outcome) } };
    });
  }

  noteLanded(branches: string[]): void {
    this.reported.add(branches.join(" "));
  }

  /** The script of a workflow that this one calls. */
  async load(which: InputOf<"workflow">): Promise<CompiledScript> {
    const { journal, setup, gate } = this.deps;
    const path = "scriptPath" in which && resolve(journal.agent(this.runId).cwd, which.scriptPath);
    if (path) {
      checkTrusted(setup.current, path);
      const read = { agentId: this.runId, tool: "Read", accesses: [{ kind: "read" as const, path }] };
      const permission = await gate.authorize(read, this.signal);
      if (!permission.allowed) throw new UsageError(permission.reason);
    }
    const { name, script, file } = await ("name" in which
      ? workflowNamed(setup.current, which.name)
      : readScript(path || "", setup.current));
    await this.checkNotDenied(name);
    const { code } = await compile(script, file ?? name);
    return { code, file: file ?? name };
  }

  /** A crash can come between a landing and the record that the script was told of it. */
  private unreportedLanding(branches: string[], toBranch: string | undefined): LandingOutcome | undefined {
    const wanted = branches.join(" ");
    if (branches.length === 0) return { status: "empty" };
    if (this.reported.has(wanted)) return undefined;
    return this.deps.journal.tree.landing.landings.findLast(
      (one) =>
        one.outcome?.status === "landed" &&
        !one.undone &&
        one.toBranch === toBranch &&
        one.branches.join(" ") === wanted,
    )?.outcome;
  }

  /** Lets the user's hooks refuse the work, and shows it as the run's activity. */
  private asToolCall(
    callId: string,
    tool: string,
    input: unknown,
    subject: string,
    work: (caller: { agentId: string; signal: AbortSignal }) => Promise<{ isError: boolean; value: unknown }>,
  ): Promise<unknown> {
    const { runId: agentId, signal } = this;
    const { journal, jobs, features, gate } = this.deps;
    const run = async (): Promise<unknown> => {
      const { decision, reason } = await features.adviseCall(
        journal.agent(agentId),
        { callId, tool, input },
        signal,
      );
      if (decision === "deny") throw new UsageError(reason ?? "A hook refused this call.");
      if (decision === "ask") {
        const advice = { decision, reason: reason ?? "A hook said so." };
        const answer = await gate.authorize(
          { agentId, tool, accesses: [], preview: subject, advice },
          signal,
        );
        if (!answer.allowed) throw new UsageError(answer.reason);
      }
      journal.record({ type: "tool.started", agentId, callId, tool, subject: oneLine(subject) });
      let result: Awaited<ReturnType<typeof work>> | undefined;
      try {
        result = await work({ agentId, signal });
        return result.value;
      } finally {
        journal.record({ type: "tool.ended", agentId, callId, tool, isError: result?.isError ?? true });
      }
    };
    return jobs.working(agentId, run, signal);
  }
}
