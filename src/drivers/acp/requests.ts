import {
  client,
  RequestError,
  type ClientApp,
  type CreateTerminalRequest,
  type ReadTextFileRequest,
  type RequestPermissionRequest,
  type RequestPermissionResponse,
  type TerminalOutputResponse,
  type WriteTextFileRequest,
} from "@agentclientprotocol/sdk/unstable";
import { loadUpTo, replaceFile, sizeOfFile, sketchDiff } from "../../features/files/index.js";
import { adviceForGate } from "../../kernel/session/feature.js";
import { locate } from "../../kernel/tools/working-folder.js";
import { abortable, sharedController } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { oneLine, quoteWord, shorten, Tail } from "../../platform/text.js";
import type { ExternalContext } from "./context.js";
import type { Launch } from "./launch.js";
import type { AgentProcesses } from "./processes.js";
import type { Recorder } from "./recorder.js";
import { mapCommand, type MappedCall } from "./tool-calls.js";

const INTERNAL_ERROR = -32603;
const TERMINAL_BYTES = 1024 * 1024;
const PREVIEW_BYTES = 64 * 1024;
const ALREADY_ANSWERED = "The user has answered this request.";

/** A permission request that was refused. The protocol cannot say why, so the next prompt does. */
export interface Refusal {
  text: string;
  byUser: boolean;
}

interface Terminal {
  output(): TerminalOutputResponse;
  exited: Promise<number>;
  end(): Promise<void>;
}

/** Answers an external agent's requests for permission, files and terminals. Each passes the hooks and the gate. */
export class AgentRequests {
  private refusals: Refusal[] = [];
  /** Undefined outside a turn, when the agent has no reason to ask for anything. */
  private turn?: AbortController;
  /** What was allowed in answer to a permission request. The file or terminal request that follows does not ask again. */
  private readonly granted = new Set<string>();
  private readonly terminals = new Map<string, Terminal>();
  private readonly working = new Set<Promise<unknown>>();
  private writes: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly context: ExternalContext,
    private readonly processes: AgentProcesses,
    private readonly agentId: string,
    private readonly launch: Launch,
    private readonly recorder: Recorder,
  ) {}

  /** The client side of the protocol, without its notifications. */
  client(): ClientApp {
    return client({ name: "skein" })
      .onRequest("session/request_permission", ({ params }) =>
        this.serve((signal) => this.permit(params, signal)).catch(() => ({
          outcome: { outcome: "cancelled" },
        })),
      )
      .onRequest("fs/read_text_file", ({ params }) => this.serve((signal) => this.read(params, signal)))
      .onRequest("fs/write_text_file", ({ params }) => this.serve((signal) => this.write(params, signal)))
      .onRequest("terminal/create", ({ params }) => this.serve((signal) => this.openTerminal(params, signal)))
      .onRequest("terminal/output", ({ params }) => this.terminal(params).output())
      .onRequest("terminal/wait_for_exit", async ({ params }) => ({
        exitCode: await this.terminal(params).exited,
      }))
      .onRequest("terminal/kill", ({ params }) => this.terminal(params).end())
      .onRequest("terminal/release", async ({ params }) => {
        await this.terminal(params).end();
        this.terminals.delete(params.terminalId);
      });
  }

  beginTurn(): void {
    this.turn = sharedController();
  }

  /** Withdraws the requests that wait for the user. */
  cancel(): void {
    this.turn?.abort(new Error("The turn is over."));
    this.granted.clear();
  }

  /** Resolves to the refusals of this turn, once nothing that it asked for is under way. */
  async endTurn(): Promise<Refusal[]> {
    this.cancel();
    await Promise.allSettled(this.working);
    return this.refusals.splice(0);
  }

  async close(): Promise<void> {
    await this.endTurn();
    await Promise.all([...this.terminals.values()].map((terminal) => terminal.end()));
  }

  private async serve<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const signal = this.turn?.signal;
    if (!signal || signal.aborted) throw RequestError.invalidRequest(undefined, "no turn is under way");
    const working = work(signal);
    this.working.add(working);
    try {
      return await working;
    } catch (error) {
      // The SDK would put the message of any other error where the agent's model does not see it.
      throw error instanceof RequestError ? error : new RequestError(INTERNAL_ERROR, messageOf(error));
    } finally {
      this.working.delete(working);
    }
  }

  /** Skein answers "once" only, so that the agent saves no rule that would keep later calls from the gate. */
  private async permit(
    { toolCall, options }: RequestPermissionRequest,
    signal: AbortSignal,
  ): Promise<RequestPermissionResponse> {
    const call = this.recorder.noteRequest(toolCall);
    const choose = (wanted: string): RequestPermissionResponse => {
      const optionId = options.find(({ kind }) => kind === wanted)?.optionId;
      return {
        outcome: optionId === undefined ? { outcome: "cancelled" } : { outcome: "selected", optionId },
      };
    };
    let byUser = false;
    try {
      if (!options.some(({ kind }) => kind === "allow_once"))
        throw new Error("Skein allows a call only once, and the agent did not offer that answer.");
      // An agent may not wait for its last write, which must not land on top of the edit that it now asks for.
      await abortable(this.writes, signal);
      await this.authorize(call, call.callId, signal, () => (byUser = true));
    } catch (error) {
      signal.throwIfAborted();
      const reason = messageOf(error);
      this.refusals.push({ text: `${call.tool} ${oneLine(call.subject)}: ${reason}`, byUser });
      this.recorder.noteRefusal(toolCall.toolCallId, reason);
      return choose("reject_once");
    }
    for (const access of call.accesses) this.granted.add(JSON.stringify(access));
    return choose("allow_once");
  }

  /** Rejects with the reason unless the call is allowed. */
  private async authorize(
    call: MappedCall,
    callId: string,
    signal: AbortSignal,
    onAsk?: () => void,
  ): Promise<void> {
    const { journal, features, gate } = this.context;
    const { agentId } = this;
    const { tool, input, accesses, preview } = call;
    const hooks = await features.adviseCall(journal.agent(agentId), { callId, tool, input }, signal);
    const advice = adviceForGate(hooks);
    if (hooks.input !== undefined)
      throw new Error("A hook would change this call, which cannot be done for an external agent.");
    const contained = this.launch.access !== undefined;
    const permission = await gate.authorize(
      { agentId, tool, accesses, input, preview, advice, contained },
      signal,
      onAsk,
    );
    if (!permission.allowed) throw new Error(permission.reason);
    await journal.flush();
  }

  private carryOut<T>(call: MappedCall, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    return this.recorder.aroundRequest(call, async (callId) => {
      if (this.granted.delete(JSON.stringify(call.accesses[0]))) await this.refuseIfDenied(call, signal);
      else await this.authorize(call, callId, signal);
      return work();
    });
  }

  /** An earlier answer spares the user a second request. It does not hold against a rule that has been added since. */
  private async refuseIfDenied({ tool, input, accesses }: MappedCall, signal: AbortSignal): Promise<void> {
    const { agentId } = this;
    const contained = this.launch.access !== undefined;
    const beforeAsking = (): Promise<string> => Promise.resolve(ALREADY_ANSWERED);
    // The advice stands for that answer where nobody can be asked, since a hook may have given it.
    const advice = { decision: "allow", reason: ALREADY_ANSWERED } as const;
    const permission = await this.context.gate.authorize(
      { agentId, tool, accesses, input, contained, advice, beforeAsking },
      signal,
    );
    if (!permission.allowed && permission.reason !== ALREADY_ANSWERED) throw new Error(permission.reason);
  }

  private read(
    { path: given, line, limit }: ReadTextFileRequest,
    signal: AbortSignal,
  ): Promise<{ content: string }> {
    const path = locate(this.context.placeOf(this.agentId), given);
    const call: MappedCall = {
      tool: "Read",
      input: { file_path: path },
      subject: path,
      accesses: [{ kind: "read", path }],
    };
    return this.carryOut(call, signal, async () => {
      await abortable(this.writes, signal);
      if ((await sizeOfFile(path)) === undefined) {
        if (this.launch.missingIsEmpty) return { content: "" };
        throw RequestError.resourceNotFound(path);
      }
      const { maxEditBytes } = this.context.settings();
      const content = await loadUpTo(path, maxEditBytes, signal);
      if (!content) throw new Error(`${path} is over ${maxEditBytes} bytes, the maxEditBytes setting.`);
      const from = Math.max(0, (line ?? 1) - 1);
      return {
        content: content
          .toString()
          .split(/(?<=\n)/)
          .slice(from, from + (limit ?? Infinity))
          .join(""),
      };
    });
  }

  private write({ path: given, content }: WriteTextFileRequest, signal: AbortSignal): Promise<void> {
    const { placeOf, locks, settings } = this.context;
    const path = locate(placeOf(this.agentId), given);
    const call: MappedCall = {
      tool: "Write",
      input: { file_path: path, content },
      subject: path,
      accesses: [{ kind: "write", path }],
      preview: shorten(`The whole file becomes:\n${sketchDiff("", content) || "(empty)"}`, PREVIEW_BYTES),
    };
    const earlier = this.writes;
    const writing = this.carryOut(call, signal, async () => {
      const bytes = Buffer.from(content);
      if (bytes.length > settings().maxEditBytes)
        throw new Error(`The file would be over ${settings().maxEditBytes} bytes, the maxEditBytes setting.`);
      await earlier;
      const release = await locks.take(path, signal, () => undefined);
      await sizeOfFile(path)
        .then(() => replaceFile(path, bytes))
        .finally(release);
    });
    this.writes = Promise.allSettled([earlier, writing]);
    return writing;
  }

  private openTerminal(request: CreateTerminalRequest, signal: AbortSignal): Promise<{ terminalId: string }> {
    const { sandbox, placeOf, environmentFor } = this.context;
    const { agentId } = this;
    const place = placeOf(agentId);
    const { cwd } = place;
    const folder = locate(place, request.cwd ?? cwd);
    // With no arguments, agents put a whole command line in `command`.
    const given = request.args?.length ? [request.command, ...request.args] : request.command;
    const plain = mapCommand(given, cwd);
    const variables = (request.env ?? []).map(
      ({ name, value }) => `export ${quoteWord(`${name}=${value}`)}; `,
    );
    const call = mapCommand(variables.join("") + plain.subject, cwd, folder);
    return this.carryOut(call, signal, async () => {
      const env = environmentFor(agentId);
      const confined = this.launch.access && (await sandbox.wrap(agentId, call.subject, cwd, env));
      const command = confined?.command ?? call.subject;
      const group = await this.processes.start({ agentId, command, cwd, env, isProgram: false });
      const connections = confined?.begin();
      const limit = Math.min(request.outputByteLimit ?? TERMINAL_BYTES, TERMINAL_BYTES);
      const output = new Tail(limit);
      let bytes = 0;
      let exitCode: number | undefined;
      for (const stream of [group.stdout, group.stderr])
        stream.setEncoding("utf8").on("data", (text: string) => {
          bytes += Buffer.byteLength(text);
          output.add(text);
        });
      const terminalId = String(group.pid);
      this.terminals.set(terminalId, {
        output: () => ({
          output: [output.text, ...(connections?.refusals ?? [])].join("\n"),
          truncated: bytes > limit,
          exitStatus: exitCode === undefined ? undefined : { exitCode },
        }),
        exited: group.exited.then((code) => (exitCode = code)),
        end: () => group.end().finally(() => connections?.end()),
      });
      return { terminalId };
    });
  }

  private terminal({ terminalId }: { terminalId: string }): Terminal {
    const terminal = this.terminals.get(terminalId);
    if (!terminal) throw RequestError.resourceNotFound(`terminal ${terminalId}`);
    return terminal;
  }
}
