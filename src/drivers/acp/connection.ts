import { stripVTControlCharacters } from "node:util";
import {
  RequestError,
  type AgentRequestMethod,
  type AgentRequestParamsByMethod,
  type AgentRequestResponsesByMethod,
  type ClientApp,
  type ClientConnection,
} from "@agentclientprotocol/sdk/unstable";
import { abortable, afterAwake, sharedController, within } from "../../platform/async.js";
import type { ProcessGroup } from "../../platform/process/process-group.js";
import { oneLine, Tail } from "../../platform/text.js";
import { formatDuration } from "../../protocol/format.js";
import type { ExternalContext } from "./context.js";
import { makeFolders, type Launch } from "./launch.js";
import type { AgentProcesses } from "./processes.js";
import { MessageStream } from "./stdio.js";

const AUTH_REQUIRED = -32000;
/** How long a program has to save its session and exit, once its input is closed. */
const EXIT_MS = 1000;
/** After this much silence the tree shows the agent as stuck, long before it is stopped. */
const QUIET_MS = 120_000;
const KEPT_ERROR_BYTES = 1500;

/** The program has answered a request with an error, and is still running. */
export class RefusedRequest extends Error {
  constructor(
    message: string,
    readonly needsLogin: boolean,
  ) {
    super(message);
  }
}

/** What the sandbox has to say about a failure. */
type SandboxHints = { refusals: string[]; end(): void } | undefined;

/** One process of an external agent, and the requests to it. Each rejection says what happened, for the user. */
export class AgentConnection {
  private readonly stream: MessageStream;
  private readonly connection: ClientConnection;
  private readonly errors = new Tail(KEPT_ERROR_BYTES);
  /** Aborted when the program can no longer answer. */
  private readonly lost = sharedController();
  private restartTimers = (): void => undefined;

  private constructor(
    private readonly context: ExternalContext,
    private readonly agentId: string,
    private readonly launch: Launch,
    private readonly group: ProcessGroup,
    private readonly hints: SandboxHints,
    client: ClientApp,
  ) {
    group.stderr.setEncoding("utf8").on("data", (text: string) => this.errors.add(text));
    this.stream = new MessageStream(group.stdin, group.stdout, () => this.restartTimers());
    this.connection = client.connect(this.stream);
    void group.exited.then((code) => this.giveUp(`exited with code ${code} before it had finished`));
  }

  static async open(
    context: ExternalContext,
    processes: AgentProcesses,
    agentId: string,
    launch: Launch,
    client: ClientApp,
  ): Promise<AgentConnection> {
    const { journal, sandbox, environmentFor } = context;
    const { cwd } = journal.agent(agentId);
    const env = environmentFor(agentId);
    await makeFolders(launch);
    const confined = launch.access && (await sandbox.wrap(agentId, launch.script, cwd, env, launch.access));
    const command = confined?.command ?? launch.script;
    const group = await processes.start({ agentId, command, cwd, env, isProgram: true });
    return new AgentConnection(context, agentId, launch, group, confined?.begin(), client);
  }

  /** A prompt may take any time while the program keeps sending. Every other request has the time limit of a start. */
  async request<Method extends AgentRequestMethod>(
    method: Method,
    params: AgentRequestParamsByMethod[Method],
  ): Promise<AgentRequestResponsesByMethod[Method]> {
    const stopTimers = method === "session/prompt" ? this.watchTurn() : this.watchStart();
    try {
      return await abortable(this.connection.agent.request(method, params), this.lost.signal);
    } catch (error) {
      if (error instanceof RequestError && !this.connection.signal.aborted) throw this.refusalOf(error);
      // The end of its output comes just before its exit, whose code says more.
      if (!this.stream.problem && !this.lost.signal.aborted) await within(this.group.exited, EXIT_MS);
      this.giveUp(this.stream.problem ?? "closed its output before it had finished");
      throw this.lost.signal.reason;
    } finally {
      stopTimers();
    }
  }

  cancel(sessionId: string): void {
    this.connection.agent.notify("session/cancel", { sessionId }).catch(() => undefined);
  }

  async close(): Promise<void> {
    const { group, lost } = this;
    group.stdin.end();
    if (!lost.signal.aborted) await within(group.exited, EXIT_MS);
    this.giveUp("was stopped");
    this.connection.close();
    this.hints?.end();
    await group.end();
  }

  private watchStart(): () => void {
    const { externalStartMs: ms } = this.context.settings();
    const why = `did not start within ${formatDuration(ms)} (the "externalStartMs" setting). Check that "${this.launch.shown}" speaks ACP`;
    return afterAwake(ms, () => this.giveUp(why), this.isAsking);
  }

  private watchTurn(): () => void {
    const { journal, pauses, settings } = this.context;
    const { agentId } = this;
    const { externalIdleMs: ms } = settings();
    const why = `sent nothing for ${formatDuration(ms)} (the "externalIdleMs" setting), so it was stopped`;
    const hold = { cause: "network", reason: `${this.launch.name} has gone silent` } as const;
    const showSilence = (): void => {
      // A command may well run for minutes with nothing to say.
      if (!journal.agent(agentId).activities.some(({ state }) => state === "running"))
        pauses.show(agentId, "running", hold);
    };
    let cancels: (() => void)[] = [];
    const stop = (): void => {
      for (const cancel of cancels) cancel();
      if (journal.agent(agentId).hold?.reason === hold.reason) pauses.show(agentId, "running");
    };
    this.restartTimers = () => {
      stop();
      cancels = [
        afterAwake(Math.min(QUIET_MS, ms / 2), showSilence, this.isAsking),
        afterAwake(ms, () => this.giveUp(why), this.isAsking),
      ];
    };
    this.restartTimers();
    return () => {
      this.restartTimers = () => undefined;
      stop();
    };
  }

  private readonly isAsking = (): boolean =>
    this.context.journal.tree.permissions.some(({ agentId }) => agentId === this.agentId);

  private giveUp(what: string): void {
    if (this.lost.signal.aborted) return;
    const printed = [this.stream.strayText, stripVTControlCharacters(this.errors.text).trim()].filter(
      Boolean,
    );
    const lines = [
      `${this.launch.name} ${what}.`,
      ...(printed.length > 0 ? ["It printed:", ...printed] : []),
    ];
    this.lost.abort(new Error(this.withHints(lines.join("\n"))));
  }

  private refusalOf({ code, message, data }: RequestError): RefusedRequest {
    const { name, signIn } = this.launch;
    const said = oneLine(
      data === undefined || code === AUTH_REQUIRED ? message : `${message} ${JSON.stringify(data)}`,
      600,
    );
    if (code !== AUTH_REQUIRED) return new RefusedRequest(this.withHints(`${name} failed: ${said}`), false);
    const how = signIn ? `Run "${signIn}" in a terminal` : "Start it in a terminal and sign in there";
    const keys = `Skein keeps API keys from it; to give it one, name the variable under "env" in its "externalAgents" entry.`;
    return new RefusedRequest(
      this.withHints(`${name} is not signed in. ${how}, then resume this agent. ${keys} It said: ${said}`),
      true,
    );
  }

  /** Adds what the sandbox blocked, or may have blocked, and the setting that allows it. */
  private withHints(text: string): string {
    if (!this.hints) return text;
    const entry = `${this.launch.name}'s entry in "externalAgents"`;
    const hints = [
      ...this.hints.refusals,
      /Read-only file system|\b(EROFS|EACCES|EPERM)\b/i.test(text) &&
        `It runs in the sandbox. If it needs to write a folder of its own, add that to "folders" in ${entry}.`,
      /ECONNREFUSED|ENETUNREACH|EAI_AGAIN|ENOTFOUND|fetch failed|(unable to|cannot) connect|connection refused/i.test(
        text,
      ) &&
        `It runs in the sandbox, which reaches the network only through $HTTPS_PROXY. For a server on this machine, add localhost:PORT to "hosts" in ${entry}.`,
    ];
    return [text, ...hints.filter(Boolean)].join("\n");
  }
}
