import { randomInt } from "node:crypto";
import { messageOf } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import type { JournalEvent } from "../../protocol/events.js";
import type { AgentNode } from "../../protocol/tree.js";
import type { WorkflowScript } from "../../protocol/workflow.js";
import { checkTrusted, MissingScript, readScript } from "./catalog.js";
import { Execution, type ExecutionDeps } from "./execution.js";
import { emptyHistory, historyOf, type Definition, type History } from "./history.js";

export const WORKFLOW = "workflow";

export interface RunsDeps extends ExecutionDeps {
  /** The session's events, as far as they have reached its journal's file. */
  readEvents: () => Promise<JournalEvent[]>;
}

/** Starts a session's workflows, and runs each one's script again whenever it is resumed or retried. */
export class Runs {
  /** The runs that have just started, whose history there is no need to read. */
  private readonly fresh = new Map<string, Definition>();

  constructor(private readonly deps: RunsDeps) {}

  /** Returns the run's id. Without `caller`, the run is the user's, and a resume takes up edits to its file. */
  start(
    script: WorkflowScript,
    args: unknown,
    caller?: { agent: AgentNode; callId: string; waits: boolean },
  ): string {
    const input =
      args === undefined ? "" : ` ${oneLine(typeof args === "string" ? args : JSON.stringify(args))}`;
    const job = {
      agentType: WORKFLOW,
      description: script.name,
      brief: `/${script.name}${input}`,
      repeatable: true,
    };
    // An update of Skein must not change a run that is under way.
    const followsFile = !caller && !("source" in script && script.source === "built-in");
    const runId = this.deps.jobs.start(job, caller);
    this.fresh.set(runId, this.define(runId, script, { args, seed: randomInt(2 ** 31), followsFile }));
    return runId;
  }

  /** Runs a run that has ended again, with another script or input if those are given. */
  async resume(runId: string, script: WorkflowScript | undefined, args: unknown): Promise<void> {
    const { definition: before } = await this.historyOf(runId);
    const followsFile = before.followsFile && !script;
    this.define(runId, script ?? before, { args: args ?? before.args, seed: before.seed, followsFile });
    this.deps.jobs.retry(runId);
  }

  /** Resolves to the script's result. */
  async execute(runId: string, signal: AbortSignal): Promise<string> {
    for (;;) {
      const fresh = this.fresh.get(runId);
      this.fresh.delete(runId);
      const history = fresh ? emptyHistory() : await this.historyOf(runId);
      const definition = fresh ?? (await this.withEdits(history.definition as Definition));
      const result = await new Execution(this.deps, runId, history).run(definition, signal);
      if (result !== undefined) return result;
    }
  }

  private define(
    runId: string,
    { name, description, phases, script, file }: WorkflowScript,
    input: Pick<Definition, "args" | "seed" | "followsFile">,
  ): Definition {
    const { journal } = this.deps;
    const event = {
      type: "workflow.defined",
      runId,
      name,
      description,
      phases,
      script,
      file,
      ...input,
    } as const;
    journal.record(event);
    return journal.secrets.redactData(event);
  }

  private async historyOf(runId: string): Promise<History & { definition: Definition }> {
    await this.deps.journal.flush(false);
    const { definition, ...history } = historyOf(await this.deps.readEvents(), runId);
    if (!definition) throw new Error("The run's script is not in the journal. Start the workflow again.");
    return { ...history, definition };
  }

  /** A file that is broken now fails the run, since the user meant to change it. One that has gone does not. */
  private async withEdits(stored: Definition): Promise<Definition> {
    const { journal, setup } = this.deps;
    const { runId, file, name, args, seed, followsFile } = stored;
    if (!followsFile || !file) return stored;
    const current = await readScript(file, setup.current).catch((error: unknown) => {
      if (!(error instanceof MissingScript)) throw error;
      journal.notice("warning", `${messageOf(error)} The run goes on with the script as it was.`, runId);
      return stored;
    });
    if (journal.secrets.redact(current.script) === stored.script) return stored;
    checkTrusted(setup.current, file);
    journal.notice(
      "info",
      `${file} has changed. The run goes on with it, and keeps the results that it has.`,
      runId,
    );
    return this.define(runId, { ...current, name }, { args, seed, followsFile });
  }
}
