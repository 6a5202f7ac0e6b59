import { randomUUID } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import type { Journal } from "../../kernel/journal/journal.js";
import { formatNotification } from "../../kernel/session/agent-endings.js";
import type { SessionContext, SessionCore } from "../../kernel/session/feature.js";
import { limitsFor } from "../../kernel/tools/tool.js";
import { deferred, Semaphore, sleep } from "../../platform/async.js";
import type { Environment } from "../../platform/environment.js";
import { messageOf } from "../../platform/errors.js";
import { holdCommand, type CommandEnd, type CommandOptions } from "../../platform/process/run-command.js";
import { startWatchdog, type Watchdog } from "../../platform/process/watchdog.js";
import { oneLine, tail } from "../../platform/text.js";
import type { EndStatus } from "../../protocol/agent.js";
import { plural } from "../../protocol/format.js";
import type { ShellTask } from "../../protocol/tree.js";
import { endSurvivingProcesses, journalProcess } from "../processes/index.js";
import { CommandOutput, readSavedOutput } from "./command-output.js";
import type { CommandConnections } from "./sandbox-connections.js";
import type { SandboxedCommand } from "./sandbox.js";

const LEFTOVER_POLL_MS = 250;
const NOTIFIED_BYTES = 8000;
/** Disables editors and prompts, which nobody can answer. */
const UNATTENDED = { GIT_EDITOR: "true", GIT_TERMINAL_PROMPT: "0" };

interface CommandRequest extends Pick<CommandOptions, "command" | "dialect" | "cwd" | "timeoutMs"> {
  agentId: string;
  /** Added to the session's environment. */
  env?: Environment;
  sandbox?: SandboxedCommand;
  signal: AbortSignal;
}

type EndedCommand = CommandEnd & { output: string };

/** A command, from before it starts until its last process has ended. */
interface Job {
  agentId: string;
  stop: AbortController;
  /** Set when the agent or the session is ending, so that the command's end wakes nobody. */
  quiet: boolean;
  over: Promise<void>;
  connections?: CommandConnections;
  output?: CommandOutput;
}

/** Runs agents' shell commands. Each process is in the journal before its command starts. */
export class AgentCommands {
  private readonly journal: Journal;
  private readonly jobs = new Set<Job>();
  private readonly backgroundJobs = new Map<string, Job>();
  /** The limit keeps sixteen agents from starting sixteen builds on two cores. */
  private readonly limit: number;
  private readonly slots: Semaphore;
  private watchdog?: Promise<Watchdog | undefined>;
  private closed = false;

  constructor(
    private readonly context: Pick<SessionContext, "journal" | "setup" | "inboxes" | "outputDir" | "env"> &
      Partial<Pick<SessionCore, "traitsOf">> & {
        /** Slots that other sessions use too. */
        commandSlots?: (limit: number) => Semaphore;
      },
    cores = availableParallelism(),
  ) {
    this.journal = context.journal;
    this.limit = context.setup.current.settings.maxCommands ?? cores;
    this.slots = context.commandSlots?.(this.limit) ?? new Semaphore(this.limit);
  }

  /** With `queued`, the command waits for a free slot. Its timeout starts after that wait. */
  run(request: CommandRequest, queued: boolean): Promise<EndedCommand> {
    return this.startJob(request.agentId, async (job, answer) => {
      const signal = AbortSignal.any([request.signal, job.stop.signal]);
      const release = queued ? await this.waitForSlot(request.agentId, signal) : undefined;
      try {
        // A command that waits for the user uses no core, and must not hold up other agents' commands.
        job.connections = request.sandbox?.begin(release);
        await this.withShell(job, { ...request, signal }, async (go) => {
          await this.journal.flush();
          const end = await go();
          release?.();
          answer(end);
        });
      } finally {
        release?.();
      }
    });
  }

  /** A background command takes no slot, because a server would never give it back. */
  runInBackground(request: CommandRequest): Promise<Pick<ShellTask, "taskId" | "outputFile">> {
    const { agentId, command } = request;
    return this.startJob(agentId, (job, answer) => {
      job.connections = request.sandbox?.begin();
      return this.withShell(job, { ...request, signal: job.stop.signal }, async (go) => {
        const taskId = `shell-${this.journal.tree.shells.length + 1}`;
        const outputFile = join(this.context.outputDir, `${taskId}.log`);
        this.backgroundJobs.set(taskId, job);
        this.journal.record({ type: "shell.started", agentId, taskId, command, outputFile });
        try {
          await this.journal.flush();
          request.signal.throwIfAborted();
        } catch (error) {
          const summary = `It never began: ${messageOf(error)}`;
          this.journal.record({ type: "shell.ended", taskId, status: "failed", summary });
          throw error;
        }
        const running = go(outputFile);
        answer({ taskId, outputFile });
        const end = await running;
        this.report(taskId, ...outcomeOf(end), end.output, !job.quiet);
      });
    });
  }

  /** Ends the processes that outlived an earlier run of the session, and reports its background commands. */
  async recover(): Promise<void> {
    await endSurvivingProcesses(this.journal);
    for (const { taskId } of this.journal.tree.shells.filter(({ end }) => !end)) {
      const outcome = "was cut off when Skein stopped, so its outcome is unknown";
      this.report(taskId, "killed", outcome, await this.output(taskId), false);
    }
  }

  async output(taskId: string): Promise<string> {
    const job = this.backgroundJobs.get(taskId);
    if (job) return job.output?.text ?? "";
    return readSavedOutput(this.task(taskId).outputFile, this.context.setup.current.settings);
  }

  async stop(taskId: string): Promise<void> {
    const job = this.backgroundJobs.get(taskId);
    job?.stop.abort(new Error("The command was stopped."));
    await job?.over;
  }

  stopAllOf(agentId: string): Promise<void> {
    return stopQuietly([...this.jobs].filter((job) => job.agentId === agentId));
  }

  async close(): Promise<void> {
    this.closed = true;
    await stopQuietly([...this.jobs]);
    await (await this.watchdog)?.close();
  }

  /** Resolves to the function that frees the slot. While the agent waits, the tree shows why. */
  private async waitForSlot(agentId: string, signal: AbortSignal): Promise<() => void> {
    const { state, hold: before } = this.journal.agent(agentId);
    if (!this.slots.isFull || state === "ended" || state === "paused") return this.slots.acquire(signal);
    const reason = `Waiting to run a command: maxCommands allows ${plural(this.limit, "command")} at once`;
    this.journal.record({ type: "agent.state", agentId, state, hold: { cause: "slot", reason } });
    try {
      return await this.slots.acquire(signal);
    } finally {
      if (this.journal.agent(agentId).hold?.reason === reason)
        this.journal.record({ type: "agent.state", agentId, state, hold: before });
    }
  }

  /** Resolves when `work` calls `answer`, which may be long before the job's last process ends. */
  private startJob<T>(
    agentId: string,
    work: (job: Job, answer: (value: T) => void) => Promise<void>,
  ): Promise<T> {
    if (this.closed) return Promise.reject(new Error("The session is closing, and starts no more commands."));
    const [answer, over] = [deferred<T>(), deferred()];
    const job: Job = { agentId, stop: new AbortController(), quiet: false, over: over.promise };
    this.jobs.add(job);
    void work(job, answer.resolve)
      .catch(answer.reject)
      .finally(() => {
        job.connections?.end();
        this.jobs.delete(job);
        over.resolve();
      });
    return answer.promise;
  }

  /**
   * Starts and journals a shell, which runs nothing until `use` calls `go`. Unless `go` is given a file, output
   * is saved only when it is too long for the model.
   */
  private async withShell(
    job: Job,
    { sandbox, ...request }: CommandRequest,
    use: (go: (outputFile?: string) => Promise<EndedCommand>) => Promise<void>,
  ): Promise<void> {
    const { env, outputDir, setup } = this.context;
    // Commands can run without the watchdog, as they must on Windows. A resume still ends them, from the journal.
    if (process.platform !== "win32") this.watchdog ??= startWatchdog(env).catch(() => undefined);
    const [watchdog] = await Promise.all([this.watchdog, mkdir(outputDir, { recursive: true, mode: 0o700 })]);
    const held = await holdCommand({
      ...request,
      command: sandbox?.command ?? request.command,
      env: { ...env, ...UNATTENDED, ...request.env },
      provider: setup.current.settings.provider,
      merged: true,
      isPaused: job.connections?.isWaiting,
    });
    const shell = journalProcess(this.journal, job.agentId, held.group);
    watchdog?.watch(shell.pid);

    const go = async (outputFile?: string): Promise<EndedCommand> => {
      const path = outputFile ?? join(outputDir, `${randomUUID()}.log`);
      const { settings } = setup.current;
      const traits = this.context.traitsOf?.(this.journal.agent(job.agentId).model);
      job.output = new CommandOutput(
        [shell.stdout, shell.stderr],
        path,
        { ...settings, ...(traits && limitsFor(settings, traits)) },
        this.journal.secrets,
      );
      if (outputFile) job.output.save();
      const end = await held.go();
      await job.output.finish();
      const { text } = job.output;
      const cause = job.connections?.refusals.join("\n") || sandbox?.explain(text, end.exitCode !== 0);
      return { ...end, output: cause ? `${text}\n${cause}` : text };
    };
    try {
      await shell.recorded;
      await use(go);
      // A process that the command left running, such as a server, may be needed by the agent's next commands.
      while (shell.isAlive()) await sleep(LEFTOVER_POLL_MS, job.stop.signal);
    } finally {
      await shell.end();
      watchdog?.forget(shell.pid);
    }
  }

  /** The notification is recorded first. After a crash between the two records, its id prevents a second one. */
  private report(taskId: string, status: EndStatus, outcome: string, output: string, wakes: boolean): void {
    const { agentId, command, startedAt, outputFile } = this.task(taskId);
    const summary = `The command ${outcome}: ${oneLine(command)}`;
    const shown = tail(output, NOTIFIED_BYTES);
    const result = shown === output ? output : `[Earlier output is in ${outputFile}]\n${shown}`;
    const usage = { totalTokens: 0, toolUses: 0, durationMs: Date.now() - startedAt };
    const text = formatNotification({ taskId, status, summary, result, ...usage });
    this.context.inboxes.deliver(agentId, { id: `${taskId}:ended`, kind: "notification", text }, wakes);
    this.journal.record({ type: "shell.ended", taskId, status, summary });
  }

  private task(taskId: string): ShellTask {
    const task = this.journal.tree.shells.find((shell) => shell.taskId === taskId);
    if (!task) throw new Error(`This session has no background command ${taskId}.`);
    return task;
  }
}

async function stopQuietly(jobs: Job[]): Promise<void> {
  for (const job of jobs) {
    job.quiet = true;
    job.stop.abort(new Error("The command was stopped."));
  }
  await Promise.all(jobs.map(({ over }) => over));
}

function outcomeOf({ exitCode, endedBy }: CommandEnd): [EndStatus, string] {
  if (endedBy) return endedBy === "signal" ? ["killed", "was stopped"] : ["failed", "ran past its timeout"];
  return [exitCode === 0 ? "completed" : "failed", `exited with code ${exitCode}`];
}
