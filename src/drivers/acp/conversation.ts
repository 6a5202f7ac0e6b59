import { setImmediate } from "node:timers/promises";
import {
  PROTOCOL_VERSION,
  type ContentBlock,
  type PromptResponse,
  type SessionUpdate,
} from "@agentclientprotocol/sdk/unstable";
import * as z from "zod";
import type { Outcome } from "../../kernel/loop/host-link.js";
import { hasWakingMessage } from "../../kernel/session/feature.js";
import { compileSchema } from "../../kernel/session/output-schema.js";
import { abortable, sharedController, within } from "../../platform/async.js";
import { oneLine } from "../../platform/text.js";
import { AgentConnection, RefusedRequest } from "./connection.js";
import { whyForbidden, type ExternalContext } from "./context.js";
import type { Launch } from "./launch.js";
import type { AgentProcesses } from "./processes.js";
import { blocksOf, describeRefusals, GO_ON, openingOf, reminderOf, textBlock, valueIn } from "./prompts.js";
import type { Recorder } from "./recorder.js";
import { AgentRequests } from "./requests.js";
import { hasReachedCap, Spending } from "./spending.js";

/** How long a cancelled turn has to end and report its cost, before the program is ended. */
const CANCEL_MS = 1500;
/** How often an agent that gives up at a refusal is asked to go on, before its silence counts as a failure. */
const MOST_NUDGES = 3;
/** How often an agent may correct a value that does not fit its schema. */
const MOST_CORRECTIONS = 2;
const MUST_WAIT = new Error("The cost cap is reached, or the user has paused its job.");

const EARLY_STOPS: Record<string, string> = {
  max_tokens: "reached its limit of tokens",
  max_turn_requests: "reached its limit of model requests",
  refusal: "refused to go on",
  cancelled: "cancelled its own turn",
};
const SIGNS_OF_WORK = ["agent_message_chunk", "agent_thought_chunk", "tool_call", "tool_call_update", "plan"];

/** The SDK does not check responses. These are the parts that Skein uses. */
const initialized = z.object({
  protocolVersion: z.number(),
  agentCapabilities: z
    .object({
      loadSession: z.boolean().nullish(),
      promptCapabilities: z.object({ image: z.boolean().nullish() }).nullish(),
      sessionCapabilities: z.object({ resume: z.unknown().optional() }).nullish(),
    })
    .catch({}),
});
const sessionState = z
  .object({
    sessionId: z.string().optional(),
    modes: z
      .object({ currentModeId: z.string(), availableModes: z.array(z.object({ id: z.string() })) })
      .optional()
      .catch(undefined),
    models: z.object({ currentModelId: z.string() }).optional().catch(undefined),
    configOptions: z.array(z.object({ category: z.string().nullish(), currentValue: z.unknown() })).catch([]),
  })
  .catch({ configOptions: [] });
const turnEnd = z.looseObject({ stopReason: z.string() });

interface Session {
  connection: AgentConnection;
  id: string;
  /** It has had no prompt yet. */
  isNew: boolean;
  takesImages: boolean;
}

interface TurnEnd {
  stopReason: string;
  /** Skein cancelled the turn, to give the agent a message. */
  wasSteered: boolean;
}

/** One process of an external agent, from its start until the agent has nothing more to say or must stop. */
export class Conversation {
  private readonly requests: AgentRequests;
  private readonly spending: Spending;
  /** Aborted when the agent is stopped, must wait, or plan mode begins. */
  private readonly halt = sharedController();
  /** Undefined outside a turn. What the agent sends then is the replay of a session that it loads. */
  private onWork?: () => void;
  private onChange?: () => void;
  /** Its own report of its cost reached the cap, after it had said something and with no call open. */
  private mayHaveFinished = false;
  private nudges = 0;
  private corrections = 0;

  constructor(
    private readonly context: ExternalContext,
    private readonly processes: AgentProcesses,
    private readonly agentId: string,
    private readonly launch: Launch,
    private readonly recorder: Recorder,
  ) {
    this.requests = new AgentRequests(context, processes, agentId, launch, recorder);
    this.spending = new Spending(context, agentId);
  }

  /** Rejects with the reason if the agent fails. No process of the agent's is left when it settles. */
  async run(signal: AbortSignal): Promise<Outcome | "wait"> {
    const { context, processes, agentId, launch, halt } = this;
    const look = (): void => {
      const forbidden = whyForbidden(context.journal.tree, agentId, launch.name);
      if (signal.aborted) halt.abort(signal.reason);
      else if (forbidden) halt.abort(new Error(`${forbidden} It was stopped, and a message resumes it.`));
      else if (hasReachedCap(context) || context.pauses.isPaused(agentId)) halt.abort(MUST_WAIT);
      else this.onChange?.();
    };
    const unsubscribe = context.journal.subscribe((event) => "time" in event && look());
    signal.addEventListener("abort", look);
    let connection: AgentConnection | undefined;
    try {
      look();
      halt.signal.throwIfAborted();
      const client = this.requests
        .client()
        .onNotification("session/update", ({ params }) => this.take(params.update));
      connection = await AgentConnection.open(context, processes, agentId, launch, client);
      return await this.talk(await abortable(this.openSession(connection), halt.signal));
    } catch (error) {
      if (error === MUST_WAIT) return "wait";
      throw error;
    } finally {
      unsubscribe();
      signal.removeEventListener("abort", look);
      await Promise.all([connection?.close(), this.requests.close()]);
      await context.sandbox.release(agentId);
      await processes.endDescendants(agentId);
    }
  }

  private take(update: SessionUpdate): void {
    if (update.sessionUpdate === "usage_update") {
      const { halt, recorder } = this;
      const wasHalted = halt.signal.aborted;
      this.spending.take(update);
      if (!wasHalted && hasReachedCap(this.context))
        this.mayHaveFinished = recorder.report !== "" && !recorder.hasOpenCalls;
      return;
    }
    if (!this.onWork || !SIGNS_OF_WORK.includes(update.sessionUpdate)) return;
    this.recorder.take(update);
    this.onWork();
  }

  private async openSession(connection: AgentConnection): Promise<Session> {
    const { journal } = this.context;
    const { agentId } = this;
    const { name } = this.launch;
    const { data: agent } = initialized.safeParse(
      await connection.request("initialize", {
        protocolVersion: PROTOCOL_VERSION,
        clientCapabilities: { fs: { readTextFile: true, writeTextFile: true }, terminal: true },
      }),
    );
    if (agent?.protocolVersion !== PROTOCOL_VERSION)
      throw new Error(
        `${name} speaks ${agent ? `version ${agent.protocolVersion}` : "no known version"} of ACP, and Skein speaks version ${PROTOCOL_VERSION}.`,
      );
    const { loadSession, sessionCapabilities, promptCapabilities } = agent.agentCapabilities;
    const { cwd, external } = journal.agent(agentId);
    const where = { cwd, mcpServers: [] };

    // A session belongs to its folder, and an agent whose work has landed has a new one.
    let id = external?.session?.cwd === cwd ? external.session.id : undefined;
    const method = sessionCapabilities?.resume ? "session/resume" : loadSession ? "session/load" : undefined;
    let opened: unknown;
    try {
      if (id !== undefined && method) opened = await connection.request(method, { ...where, sessionId: id });
      else id = undefined;
    } catch (error) {
      if (!(error instanceof RefusedRequest) || error.needsLogin) throw error;
      id = undefined;
    }
    const isNew = id === undefined;
    if (isNew) {
      this.spending.beginSession();
      opened = await connection.request("session/new", where);
    }
    const { sessionId, modes, models, configOptions } = sessionState.parse(opened);
    id ??= sessionId;
    if (id === undefined) throw new Error(`${name} answered without the id of a session.`);
    if (isNew && external?.session)
      journal.notice(
        "info",
        `${name} could not load its earlier session. It goes on in a new one, and is told its task again.`,
        agentId,
      );

    // The user may have set the agent up to ask about nothing, which would keep its calls from the gate.
    if (
      modes &&
      modes.currentModeId !== "default" &&
      modes.availableModes.some((mode) => mode.id === "default")
    )
      await connection.request("session/set_mode", { sessionId: id, modeId: "default" });
    const model =
      configOptions.find(({ category }) => category === "model")?.currentValue ?? models?.currentModelId;
    if (typeof model === "string")
      journal.record({ type: "external.changed", agentId, model: oneLine(model, 80) });
    return { connection, id, isNew, takesImages: promptCapabilities?.image === true };
  }

  private async talk(session: Session): Promise<Outcome> {
    const { journal, pauses } = this.context;
    const { agentId, recorder } = this;
    pauses.show(agentId, "running");
    const agent = journal.agent(agentId);
    let notes = [
      ...(session.isNew ? [] : reminderOf(agent, recorder.history)),
      ...(hasWakingMessage(agent) ? [] : [GO_ON]),
    ];
    for (;;) {
      const next = await this.nextNotes(await this.turn(session, notes));
      await recorder.endTurn(next === undefined);
      if (next === undefined) return { status: "reported", text: recorder.report };
      notes = next;
    }
  }

  /** What the agent must be told in another turn. Undefined if it has finished. Throws if it has failed. */
  private async nextNotes({ stopReason, wasSteered }: TurnEnd): Promise<string[] | undefined> {
    const { journal } = this.context;
    const { name } = this.launch;
    const refusals = await this.requests.endTurn();
    const { report } = this.recorder;
    const agent = journal.agent(this.agentId);
    const refused = refusals.length > 0 ? [describeRefusals(refusals)] : [];
    if (wasSteered) return [...reminderOf(agent, this.recorder.history), ...refused, GO_ON];
    // Some agents end their turn at the first refusal. One that has reported must still hear what the user said.
    const gaveUp = refusals.length > 0 && !report && this.nudges++ < MOST_NUDGES;
    const mayGoOn = stopReason === "end_turn" || stopReason === "cancelled";
    if (mayGoOn && (gaveUp || refusals.some(({ byUser }) => byUser))) return refused;
    if (stopReason !== "end_turn")
      throw new Error(
        `${name} ${EARLY_STOPS[stopReason] ?? `stopped (${oneLine(stopReason, 40)})`} before it had finished.`,
      );
    if (hasWakingMessage(agent)) return refused;
    if (!report)
      throw new Error([`${name} ended without a report.`, ...refusals.map(({ text }) => text)].join("\n"));
    if (!agent.outputSchema) return undefined;

    // It has no StructuredOutput tool, so its value comes in its report.
    const value = valueIn(report);
    const problems =
      value === undefined ? "- There is no JSON in it." : (await compileSchema(agent.outputSchema))(value);
    if (problems === undefined)
      return void journal.record({
        type: "agent.output",
        agentId: agent.agentId,
        json: JSON.stringify(value),
      });
    if (this.corrections++ < MOST_CORRECTIONS)
      return [`Your result does not fit the schema. Give it again.\n${problems}`];
    throw new Error(`${name} gave no result that fits its schema.\n${problems}`);
  }

  /** Sends the queued messages and `notes` as one prompt. A new message cancels the turn at its next step. */
  private async turn(session: Session, notes: string[]): Promise<TurnEnd> {
    const { journal, pauses, settings } = this.context;
    const { agentId, recorder, requests, spending, halt } = this;
    const { connection, id: sessionId } = session;
    const agent = journal.agent(agentId);
    const ids = agent.inbox.map(({ id }) => id);
    const prompt: ContentBlock[] = [
      ...(session.isNew ? openingOf(agent, recorder.history, settings().checkCommand) : []).map(textBlock),
      ...notes.map(textBlock),
      ...agent.inbox.flatMap((message) => blocksOf(message, session.takesImages)),
    ];
    await recorder.beginTurn(agent.inbox);
    halt.signal.throwIfAborted();
    spending.beginTurn();
    await pauses.flush(agentId, halt.signal);

    let [isTaken, wasSteered] = [false, false];
    // Only the agent's first answer proves that its session holds the prompt. Until then a resume sends it again.
    const noteTaken = (): void => {
      if (isTaken) return;
      isTaken = true;
      session.isNew = false;
      journal.record({
        type: "external.changed",
        agentId,
        state: { session: { id: sessionId, cwd: agent.cwd } },
      });
      if (ids.length > 0) journal.record({ type: "message.delivered", agentId, ids });
    };
    const cancel = (): void => {
      requests.cancel();
      connection.cancel(sessionId);
    };
    this.onChange = () => {
      const isNew = ({ id, wakes }: { id: string; wakes: boolean }): boolean => wakes && !ids.includes(id);
      if (!isTaken || wasSteered || recorder.hasOpenCalls || !journal.agent(agentId).inbox.some(isNew))
        return;
      wasSteered = true;
      cancel();
    };
    this.onWork = () => {
      noteTaken();
      this.onChange?.();
    };
    requests.beginTurn();
    let answer: PromptResponse | undefined;
    const answering = connection.request("session/prompt", { sessionId, prompt }).then(async (response) => {
      // The SDK hands over a response sooner than the notifications that came just before it.
      await setImmediate();
      if (!turnEnd.safeParse(response).success)
        throw new Error(`${this.launch.name} ended its turn with an answer that is not ACP.`);
      answer = response;
    });
    try {
      await abortable(answering, halt.signal);
    } catch (error) {
      if (halt.signal.aborted) {
        cancel();
        await within(answering, CANCEL_MS);
      }
      // An agent that reports its cost as it finishes may pass the cap with that report. Its turn is complete even so.
      // In any other case "end_turn" proves nothing, since some agents answer a cancellation with it.
      const isComplete = this.mayHaveFinished && answer?.stopReason === "end_turn" && recorder.report;
      if (error !== MUST_WAIT || !isComplete) throw error;
    } finally {
      this.onWork = this.onChange = undefined;
      if (answer) {
        noteTaken();
        spending.endTurn(answer.usage);
      }
    }
    return { stopReason: answer?.stopReason ?? "cancelled", wasSteered };
  }
}
