import type { Journal } from "../../kernel/journal/journal.js";
import { plural } from "../../protocol/format.js";
import type { WorkflowRun } from "../../protocol/workflow.js";
import type { Step } from "./engine/messages.js";

const MOST = { logs: 5000, warnings: 10, phases: 200 };

/** Journals what a script says of its progress. What a replay says again is left out. */
export class RunLog {
  private readonly phases: string[] = [];
  private readonly counts = { logs: 0, warnings: 0 };
  /** The kinds of the calls whose results the script has not had, by id. Timers are left out. */
  private readonly unanswered = new Map<number, string>();

  constructor(
    private readonly journal: Journal,
    private readonly runId: string,
    /** How often earlier executions logged each line. */
    private readonly logged: Map<string, number>,
  ) {
    if (Object.values(this.run?.queued ?? {}).some(Boolean))
      journal.record({ type: "workflow.queued", runId, counts: {} });
  }

  private get run(): WorkflowRun | undefined {
    return this.journal.tree.workflows[this.runId];
  }

  take({ calls, phases, logs, warnings }: Step): void {
    const { journal, runId, logged, counts } = this;
    for (const { id, kind } of calls) if (kind !== "sleep") this.unanswered.set(id, kind);
    this.phases.push(...phases);
    for (const line of logs) {
      if (++counts.logs > MOST.logs) break;
      const text = journal.secrets.redact(line);
      const earlier = logged.get(text) ?? 0;
      if (earlier > 0) {
        logged.set(text, earlier - 1);
        continue;
      }
      // A line belongs under the phase that the script had entered.
      this.showPhase();
      journal.record({ type: "workflow.logged", runId, text });
    }
    if (logs.length > 0 && counts.logs > MOST.logs)
      journal.notice("info", `The script has logged ${MOST.logs} lines. Later ones are left out.`, runId);
    for (const text of warnings)
      if (++counts.warnings <= MOST.warnings)
        journal.notice("warning", `A step threw, and gave null: ${text}`, runId);
  }

  noteAnswered(id: number): void {
    this.unanswered.delete(id);
  }

  /** A script that lacks an `await` completes, and would otherwise seem to have done the work that it dropped. */
  warnOfUnanswered(): void {
    const counts = new Map<string, number>();
    for (const kind of this.unanswered.values()) counts.set(kind, (counts.get(kind) ?? 0) + 1);
    if (counts.size === 0) return;
    const calls = [...counts].map(([kind, count]) => `${plural(count, "call")} of ${kind}()`).join(", ");
    this.journal.notice(
      "warning",
      `The script returned without waiting for ${calls}. What had not finished was stopped, or never began. An "await" may be missing.`,
      this.runId,
    );
  }

  /** Records the phases that are new, and the one that the script is in. */
  showPhase(): void {
    const titles = this.phases.splice(0);
    for (const [index, title] of titles.entries()) {
      const { phase, phases = [] } = this.run ?? {};
      const isShown = phases.includes(title) ? index === titles.length - 1 : phases.length < MOST.phases;
      if (isShown && title !== phase)
        this.journal.record({ type: "workflow.phase", runId: this.runId, title });
    }
  }

  /** Counts agents as queued, each under its phase. An agent leaves that count when it enters the tree. */
  addQueued(phases: string[], each = 1): void {
    if (phases.length === 0) return;
    const counts = new Map(Object.entries(this.run?.queued ?? {}));
    for (const phase of phases) counts.set(phase, (counts.get(phase) ?? 0) + each);
    const left = [...counts].filter(([, count]) => count > 0);
    this.journal.record({ type: "workflow.queued", runId: this.runId, counts: Object.fromEntries(left) });
  }

  dropQueued(phase: string): void {
    this.addQueued([phase], -1);
  }
}
