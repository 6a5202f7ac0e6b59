import type { Journal } from "../../kernel/journal/journal.js";
import type { CommandsPort } from "../../kernel/session/commands-port.js";
import type { Inboxes } from "../../kernel/session/feature.js";
import { formatNotification } from "../../kernel/session/notification.js";
import { deferred, sleep } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import type { CommandEnd } from "../../platform/process/run-command.js";
import { oneLine, tail } from "../../platform/text.js";
import type { EndStatus } from "../../protocol/agent.js";
import type { ShellTask } from "../../protocol/tree.js";
import type { CommandQueue } from "./command-queue.js";
import type { CommandConnections } from "./connection-requests.js";
import type { HeldShell, Processes, SandboxedCommand, ShellRequest } from "./processes-port.js";

const LEFTOVER_POLL_MS = 250;
const NOTIFIED_BYTES = 8000;

export interface CommandRequest extends ShellRequest {
  agentId: string;
  sandbox?: Omit<SandboxedCommand, "command">;
}

/** A command, from before it starts until nothing of it is left. */
interface Job {
  agentId: string;
  stop: AbortController;
  /** Its agent or its session is ending, so its end wakes nobody. */
  quiet: boolean;
  over: Promise<void>;
  connections?: CommandConnections;
}

/** Runs agents' commands so that the journal knows of each process before it does anything. */
export class AgentCommands implements CommandsPort {
  private readonly jobs = new Set<Job>();
  private readonly tasks = new Map<string, { job: Job; shell: HeldShell }>();
  private closed = false;

  constructor(
    private readonly journal: Journal,
    private readonly processes: Processes,
    private readonly queue: CommandQueue,
    private readonly inboxes: Inboxes,
  ) {}

  /** With `queued` it waits for a free core. Its timeout starts after that. */
  run(request: CommandRequest, queued: boolean): Promise<CommandEnd & { output: string }> {
    return this.startJob(request.agentId, async (job, answer) => {
      const signal = AbortSignal.any([request.signal, job.stop.signal]);
      const release = queued ? await this.queue.enter(request.agentId, signal) : undefined;
      try {
        // A command that waits for the user uses no core, and must not hold up other agents' commands.
        job.connections = request.sandbox?.begin(release);
        await this.withShell(job, { ...request, signal }, async (shell) => {
          await this.journal.flush();
          const end = await shell.go();
          release?.();
          answer({ ...end, output: outputOf(shell, end, request, job) });
        });
      } finally {
        release?.();
      }
    });
  }

  /** It takes no place in the queue: a server would never give it back. `shown` is the command as the agent wrote it. */
  runInBackground(request: CommandRequest, shown: string): Promise<Pick<ShellTask, "taskId" | "outputFile">> {
    const { agentId } = request;
    return this.startJob(agentId, (job, answer) => {
      job.connections = request.sandbox?.begin();
      return this.withShell(job, { ...request, signal: job.stop.signal }, async (shell) => {
        const taskId = `shell-${this.journal.tree.shells.length + 1}`;
        const outputFile = this.processes.outputFile(taskId);
        this.tasks.set(taskId, { job, shell });
        this.journal.record({ type: "shell.started", agentId, taskId, command: shown, outputFile });
        try {
          await this.journal.flush();
          request.signal.throwIfAborted();
        } catch (error) {
          const summary = `It never began: ${messageOf(error)}`;
          this.journal.record({ type: "shell.ended", taskId, status: "failed", summary });
          throw error;
        }
        const running = shell.go(outputFile);
        answer({ taskId, outputFile });
        const end = await running;
        this.report(taskId, ...outcomeOf(end), outputOf(shell, end, request, job), !job.quiet);
      });
    });
  }

  /** Ends the processes that outlived an earlier owner of the session, and reports its background commands. */
  async recover(): Promise<void> {
    const { processes, shells } = this.journal.tree;
    await Promise.all(
      processes.map(async (survivor) => {
        await this.processes.endSurvivor(survivor);
        this.journal.record({ type: "process.ended", pid: survivor.pid });
      }),
    );
    for (const { taskId } of shells.filter(({ end }) => !end)) {
      const outcome = "was cut off when Skein stopped, so its outcome is unknown";
      this.report(taskId, "killed", outcome, await this.output(taskId), false);
    }
  }

  async output(taskId: string): Promise<string> {
    return this.tasks.get(taskId)?.shell.output() ?? this.processes.savedOutput(this.task(taskId).outputFile);
  }

  async stop(taskId: string): Promise<void> {
    const job = this.tasks.get(taskId)?.job;
    job?.stop.abort(new Error("The command was stopped."));
    await job?.over;
  }

  stopAllOf(agentId: string): Promise<void> {
    return this.stopQuietly([...this.jobs].filter((job) => job.agentId === agentId));
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.stopQuietly([...this.jobs]);
    await this.processes.close();
  }

  private async stopQuietly(jobs: Job[]): Promise<void> {
    for (const job of jobs) {
      job.quiet = true;
      job.stop.abort(new Error("The command was stopped."));
    }
    await Promise.all(jobs.map(({ over }) => over));
  }

  /** Resolves to the job's answer, which may come long before the job is over. */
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

  private async withShell(
    job: Job,
    request: ShellRequest,
    use: (shell: HeldShell) => Promise<void>,
  ): Promise<void> {
    const shell = await this.processes.hold({ ...request, isPaused: job.connections?.isWaiting });
    const { pid, startTime } = shell;
    this.journal.record({ type: "process.started", agentId: job.agentId, pid, startTime });
    try {
      await use(shell);
      // What it left behind, such as a server, may serve the agent's next commands.
      while (shell.isAlive()) await sleep(LEFTOVER_POLL_MS, job.stop.signal);
    } finally {
      await shell.end();
      this.journal.record({ type: "process.ended", pid });
    }
  }

  /** The notification comes first: after a crash between the two records it is found by its id. */
  private report(taskId: string, status: EndStatus, outcome: string, output: string, wakes: boolean): void {
    const { agentId, command, startedAt, outputFile } = this.task(taskId);
    const summary = `The command ${outcome}: ${oneLine(command)}`;
    const shown = tail(output, NOTIFIED_BYTES);
    const result = shown === output ? output : `[Earlier output is in ${outputFile}]\n${shown}`;
    const usage = { totalTokens: 0, toolUses: 0, durationMs: Date.now() - startedAt };
    const text = formatNotification({ taskId, status, summary, result, ...usage });
    this.inboxes.deliver(agentId, { id: `${taskId}:ended`, kind: "notification", text }, wakes);
    this.journal.record({ type: "shell.ended", taskId, status, summary });
  }

  private task(taskId: string): ShellTask {
    const task = this.journal.tree.shells.find((shell) => shell.taskId === taskId);
    if (!task) throw new Error(`This session has no background command ${taskId}.`);
    return task;
  }
}

function outcomeOf({ exitCode, endedBy }: CommandEnd): [EndStatus, string] {
  if (endedBy) return endedBy === "signal" ? ["killed", "was stopped"] : ["failed", "ran past its timeout"];
  return [exitCode === 0 ? "completed" : "failed", `exited with code ${exitCode}`];
}

function outputOf(shell: HeldShell, { exitCode }: CommandEnd, { sandbox }: CommandRequest, job: Job): string {
  const output = shell.output();
  const cause = job.connections?.refusals.join("\n") || sandbox?.explain(output, exitCode !== 0);
  return cause ? `${output}\n${cause}` : output;
}
