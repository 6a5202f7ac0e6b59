import { randomUUID } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { Journal } from "../../kernel/journal/journal.js";
import { formatNotification } from "../../kernel/session/agent-endings.js";
import type { Inboxes } from "../../kernel/session/feature.js";
import type { CommandsPort } from "../../kernel/session/tasks.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { deferred, Semaphore, sleep } from "../../platform/async.js";
import type { Environment } from "../../platform/environment.js";
import { messageOf } from "../../platform/errors.js";
import { startTimeOf } from "../../platform/process/identity.js";
import { endGroup } from "../../platform/process/process-group.js";
import { holdCommand, type CommandEnd } from "../../platform/process/run-command.js";
import type { Dialect } from "../../platform/process/shells.js";
import { startWarden, type Warden } from "../../platform/process/watchdog.js";
import type { Secrets } from "../../platform/secrets.js";
import { oneLine, tail } from "../../platform/text.js";
import type { EndStatus } from "../../protocol/agent.js";
import { plural } from "../../protocol/format.js";
import type { ShellTask } from "../../protocol/tree.js";
import { Capture, readCapture } from "./command-output.js";
import type { CommandConnections } from "./sandbox-connections.js";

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

/** Nobody is there to answer an editor or a prompt. And the extension host's own flag would turn Electron apps into Node. */
const UNATTENDED = { GIT_EDITOR: "true", GIT_TERMINAL_PROMPT: "0", ELECTRON_RUN_AS_NODE: undefined };

export function openProcesses(
  outputDir: string,
  env: Environment,
  settings: () => Settings,
  secrets: Secrets,
): Processes {
  const outputFile = (name: string): string => join(outputDir, `${name}.log`);
  let started: Promise<Warden | undefined> | undefined;

  async function hold(request: ShellRequest): Promise<HeldShell> {
    // Commands can do without it, as on Windows they must: the journal still lets a resume end them.
    if (process.platform !== "win32") started ??= startWarden(env).catch(() => undefined);
    const [warden] = await Promise.all([started, mkdir(outputDir, { recursive: true, mode: 0o700 })]);
    const held = await holdCommand({
      ...request,
      env: { ...env, ...UNATTENDED, ...request.env },
      provider: settings().provider,
      merged: true,
    });
    const { group } = held;
    warden?.watch(group.pid);
    let capture: Capture | undefined;
    return {
      pid: group.pid,
      startTime: (await startTimeOf(group.pid).catch(() => undefined)) ?? "",
      async go(file) {
        capture = new Capture(
          [group.stdout, group.stderr],
          file ?? outputFile(randomUUID()),
          settings(),
          secrets,
        );
        if (file) capture.save();
        const end = await held.go();
        await capture.finish();
        return end;
      },
      output: () => capture?.text ?? "",
      isAlive: () => group.isAlive(),
      async end() {
        await group.end();
        warden?.forget(group.pid);
      },
    };
  }

  return {
    hold,
    outputFile,
    savedOutput: (file) => readCapture(file, settings()),
    async endSurvivor({ pid, startTime }) {
      if ((await startTimeOf(pid).catch(() => undefined)) === startTime) await endGroup(pid);
    },
    close: async () => (await started)?.close(),
  };
}

export interface ShellRequest {
  command: string;
  dialect: Dialect;
  cwd: string;
  /** On top of the session's environment. */
  env?: Environment;
  timeoutMs?: number;
  /** While this is true, time does not count toward the timeout. */
  isPaused?: () => boolean;
  signal: AbortSignal;
}

/** A shell that has started, and runs nothing until it is told to go. */
export interface HeldShell {
  pid: number;
  startTime: string;
  /** With no `outputFile`, output goes to a file only when it is too long for the model. */
  go(outputFile?: string): Promise<CommandEnd>;
  /** The end of the output so far, within the model's limits, and where the rest is. */
  output(): string;
  /** Whether it, or anything that it left behind, still runs. */
  isAlive(): boolean;
  end(): Promise<void>;
}

export interface Processes {
  hold(request: ShellRequest): Promise<HeldShell>;
  outputFile(taskId: string): string;
  /** As `HeldShell.output`, for a command of an earlier process. */
  savedOutput(file: string): Promise<string>;
  /** Ends the group of the process with this id, if it has this start time too. */
  endSurvivor(process: { pid: number; startTime: string }): Promise<void>;
  close(): Promise<void>;
}

export interface SandboxedCommand {
  /** What to run in place of the agent's command. */
  command: string;
  /** Call it when the command starts. `onWait` is called when it begins to wait for the user. */
  begin(onWait?: () => void): CommandConnections;
  /** If the output shows that the sandbox blocked something: what, and what the agent can do. */
  explain(output: string, failed: boolean): string | undefined;
}

export interface CommandSandbox {
  /** `env` is what the command gets on top of the session's environment. */
  wrap(agentId: string, command: string, cwd: string, env?: Environment): Promise<SandboxedCommand>;
}

/** Keeps sixteen agents from starting sixteen builds on two cores. */
export class CommandQueue {
  private readonly slots: Semaphore;

  constructor(
    private readonly journal: Journal,
    private readonly limit: number,
  ) {
    this.slots = new Semaphore(limit);
  }

  /** Resolves to the release. While the agent waits, the tree says what for. */
  async enter(agentId: string, signal: AbortSignal): Promise<() => void> {
    const { state, hold: before } = this.journal.agent(agentId);
    if (!this.slots.isFull || state === "ended") return this.slots.acquire(signal);
    const reason = `Waiting to run a command: maxCommands allows ${plural(this.limit, "command")} at once`;
    this.journal.record({ type: "agent.state", agentId, state, hold: { cause: "slot", reason } });
    try {
      return await this.slots.acquire(signal);
    } finally {
      if (this.journal.agent(agentId).hold?.reason === reason)
        this.journal.record({ type: "agent.state", agentId, state, hold: before });
    }
  }
}
