import { randomUUID } from "node:crypto";
import { ownFolderOf } from "../../features/worktrees/index.js";
import type { Outcome } from "../../kernel/loop/host-link.js";
import { haltOf, type Driver, type OutgoingMessage } from "../../kernel/session/feature.js";
import type { HostContext } from "../../kernel/tools/tool.js";
import { afterAwake, sharedController } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { COORDINATOR, type WaitReason } from "../../protocol/agent.js";
import { formatCost } from "../../protocol/format.js";
import type { RemoteOutcome } from "../../protocol/remote.js";
import { isLive, labelOf, type AgentNode } from "../../protocol/tree.js";
import { Admission, refuse } from "./admission.js";
import { ManagedAgentsApi } from "./api.js";
import { sendToRemote } from "./send-message.js";
import { clientFor, wantsSelfHosted } from "./client.js";
import { hasExpired } from "./container.js";
import { remoteSessionOf, type RemoteContext, type RemoteOptions } from "./context.js";
import { CostShares } from "./cost-shares.js";
import { importRemoteChanges } from "./import-changes.js";
import { toolsToConfirm } from "./permissions.js";
import { agentConfigOf } from "./prompts.js";
import { EventRecorder, recordExtraCharge } from "./recorder.js";
import { ignoring, isRemoteError, type CallOptions } from "./requests.js";
import { UploadCache } from "./uploads.js";
import { RemoteSessionWatcher } from "./watcher.js";

/** How long a stopped agent has to go idle and save. */
const STOP_MS = 120_000;
/** How long an interrupted process tries to tell the service. */
const LEAVE_MS = 10_000;
/** About how many calls to the service it takes to stop an agent. */
const CALLS_TO_STOP = 16;
const HALTED: RemoteOutcome = { status: "halted", text: "" };

/** Sends nothing. Rejects with the reason if this session cannot have remote agents. */
export async function connect(options: RemoteOptions, closing: AbortSignal): Promise<RemoteDriver> {
  const { models, store, settings } = options;
  const endpoint = options.endpoint();
  const { provider } = endpoint;
  const isSelfHosted = wantsSelfHosted(endpoint, settings());
  const obstacles = [
    !isSelfHosted &&
      provider !== "anthropic" &&
      `Hosted Managed Agents is reached with an Anthropic key, and the "provider" setting is ${provider}.`,
    !isSelfHosted &&
      provider === "anthropic" &&
      !(endpoint.apiKey ?? endpoint.authToken) &&
      "Hosted Managed Agents is reached with an Anthropic key, and there is none.",
    !store && "The code goes up as a git bundle, and this folder is in no git repository.",
  ].filter((reason) => reason !== false);
  if (!store || obstacles.length > 0) refuse(obstacles);
  const client = await clientFor(endpoint, settings(), () => models.credentialsOf("anthropic"));
  const api = new ManagedAgentsApi(client, isSelfHosted, settings, closing);
  return new RemoteDriver({ ...options, api, store, checkout: store.repository.top, closing });
}

/** Runs agents on Managed Agents. They take no local slot or thread, and keep running while Skein is closed. */
export class RemoteDriver implements Driver {
  readonly admission: Admission;
  private readonly shares: CostShares;
  private readonly uploads: UploadCache;
  /** Agents that are ending, although the tree does not show that yet. */
  private readonly released = new Set<string>();
  deletingLeftovers: Promise<void> | undefined;

  constructor(private readonly context: RemoteContext) {
    this.admission = new Admission(context);
    this.uploads = new UploadCache(context);
    this.shares = new CostShares(context);
  }

  async run(agentId: string, _abandonCalls: boolean, signal: AbortSignal): Promise<Outcome> {
    const { journal, pauses } = this.context;
    const { parentId, agentType, path, cwd } = journal.agent(agentId);
    this.released.delete(agentId);
    journal.record({ type: "agent.started", agentId, parentId, agentType, path, cwd, threadId: 0 });
    for (;;) {
      try {
        signal.throwIfAborted();
        return await this.attempt(agentId, signal);
      } catch (error) {
        if (haltOf(signal)?.kind === "suspend") return HALTED;
        if (signal.aborted) return this.stop(agentId);
        if (!isRemoteError(error, "temporary", "unanswered")) throw error;
        await pauses.pause(agentId, error.message, signal).catch((refusal: unknown) => {
          if (signal.aborted) return;
          // This event tells a resumed session that the agent failed because of the service, and can be retried.
          const charge = { costUsd: 0, unpricedTokens: 0, estimated: false, aside: true };
          journal.record({ type: "request.ended", agentId, attemptId: "remote", retryable: true, ...charge });
          throw refusal;
        });
      }
    }
  }

  /** Called when an agent ends. With `continues` it is only interrupted, and a resumed session runs it again. */
  async release({ agentId }: AgentNode, continues: boolean): Promise<void> {
    const { journal } = this.context;
    const session = journal.tree.remote.postings[agentId];
    if (continues) {
      if (!session?.remoteId || session.isClosed || session.outcome) return;
      const { remoteId } = session;
      const interrupting = this.withTimeLimit(LEAVE_MS, 1, (call) => this.interrupt(remoteId, call));
      return interrupting.catch((error: unknown) => void this.warnStillRunning(agentId, error));
    }
    await this.stop(agentId);
    const { isSafe, isClosed } = journal.tree.remote.postings[agentId] ?? {};
    if (isSafe && !isClosed) journal.record({ type: "remote.closed", agentId, keep: false });
    await this.withTimeLimit(STOP_MS, CALLS_TO_STOP, (call) => this.sweep(call));
  }

  /** Deletes what an earlier process left on the service. */
  deleteLeftovers(): void {
    this.deletingLeftovers = this.sweep({ signal: this.context.closing });
  }

  sendMessage(message: OutgoingMessage, caller: HostContext): Promise<string> {
    return sendToRemote(this.context, message, caller);
  }

  private async attempt(agentId: string, signal: AbortSignal): Promise<Outcome> {
    const { journal, pauses } = this.context;
    const session = journal.tree.remote.postings[agentId];
    const hasMessage = journal.agent(agentId).inbox.some(({ wakes }) => wakes);
    // The last process died after importing the agent's work, but before ending the agent.
    if (session?.outcome && !hasMessage) return session.outcome;
    const call = { signal, onHold: (hold: WaitReason | undefined) => pauses.show(agentId, "running", hold) };
    const isFresh = !session || session.isClosed;
    if (isFresh) await this.open(agentId, signal);
    this.checkAddress(agentId);
    const remoteId =
      remoteSessionOf(this.context, agentId).remoteId ?? (await this.create(agentId, !isFresh, call));
    const outcome = await this.watch(agentId, remoteId, call);
    const now = remoteSessionOf(this.context, agentId);
    return hasMessage && now.isClosed && hasExpired(now, this.context.api)
      ? this.attempt(agentId, signal)
      : outcome;
  }

  /** Records the commit that the agent starts from: its parent's snapshot, or its own worktree if it has one. */
  private async open(agentId: string, signal: AbortSignal): Promise<void> {
    const { journal, worktrees, api, pauses } = this.context;
    pauses.show(agentId, "running", { cause: "set-up", reason: "Packing the project" });
    let source = journal.agent(agentId).isolation?.base;
    if (source === undefined || ownFolderOf(journal.tree, journal.agent(agentId))) {
      await worktrees.prepare(agentId, signal);
      source = (await worktrees.snapshot(journal.agent(agentId).cwd)).base;
    }
    const { parentId, permissionMode } = journal.agent(agentId);
    // An agent without its own mode may read what its parent may, so siblings share one upload.
    const reader = permissionMode ? agentId : (parentId ?? COORDINATOR);
    const { sent } = await this.admission.packWithConsent(reader, source, signal);
    const start = { key: randomUUID(), address: api.address, source, sent };
    const asks = await toolsToConfirm(this.context, agentId);
    journal.record({ type: "remote.opening", agentId, ...start, asks });
  }

  /** Creates the remote session. With `mayExist`, an earlier try may already have created it. */
  private async create(agentId: string, mayExist: boolean, call: CallOptions): Promise<string> {
    const { journal, api, pauses, settings } = this.context;
    const { signal } = call;
    const { key, sent, asks, heldUsd } = remoteSessionOf(this.context, agentId);
    const agent = journal.agent(agentId);
    const config = agentConfigOf(this.context, agent, asks);
    const budgetCents = Math.round(heldUsd * 100) || (await this.shares.reserve(agentId, signal));
    let remoteId = mayExist ? await api.find(key, call) : undefined;
    for (let attempt = 1; remoteId === undefined; attempt++) {
      pauses.show(agentId, "running", { cause: "set-up", reason: "Uploading the project" });
      const files = await this.uploads.filesFor(sent, signal);
      pauses.show(agentId, "running", { cause: "set-up", reason: "Starting its remote session" });
      const plan = { key, title: labelOf(agent), agent: config, files, budgetCents };
      remoteId = await api.create(plan, call).catch((error: unknown) => {
        // An upload, the environment or the definition may have been deleted or archived since it was last used.
        const isStale = isRemoteError(error, "missing", "conflict") && attempt === 1;
        if (!isStale && (!isRemoteError(error, "unanswered") || attempt >= settings().maxAttempts))
          throw error;
        if (isRemoteError(error, "missing")) this.uploads.forget(Object.values(files));
        return api.find(key, call);
      });
    }
    journal.record({ type: "remote.attached", agentId, remoteId });
    await pauses.flush(agentId, signal);
    return remoteId;
  }

  private async watch(
    agentId: string,
    remoteId: string,
    call: CallOptions,
    ending?: RemoteOutcome,
  ): Promise<RemoteOutcome> {
    const { journal, api, pauses } = this.context;
    const recorder = await EventRecorder.open(this.context, agentId);
    const { state } = recorder;
    const context = { ...this.context, agentId, remoteId, state };
    try {
      const ended = await new RemoteSessionWatcher(context, this.shares, recorder, ending).run(call.signal);
      if (state.endedBy === "terminated") recorder.chargeExtras((await api.status(remoteId, call)).totals);
      if (state.endedBy === "deleted" && ended.status !== "reported") this.chargeRestOfShare(agentId);
      await recorder.flush();
      pauses.show(agentId, "running", { cause: "set-up", reason: "Fetching its changes" });
      const outcome = await importRemoteChanges(context, ended, call);
      if (state.endedBy)
        journal.record({ type: "remote.closed", agentId, keep: !remoteSessionOf(context, agentId).isSafe });
      return outcome;
    } finally {
      await recorder.close();
    }
  }

  /** Stops a session that may still be running, and imports its changes. This is tried once each time it ends. */
  private async stop(agentId: string): Promise<RemoteOutcome> {
    const { journal, api } = this.context;
    const session = journal.tree.remote.postings[agentId];
    const wasTried = this.released.has(agentId);
    this.released.add(agentId);
    if (wasTried || !session || session.isClosed || (session.outcome && session.heldUsd === 0)) return HALTED;
    const { remoteId, key, heldUsd } = session;
    return this.withTimeLimit(STOP_MS, CALLS_TO_STOP, async (call) => {
      if (remoteId) {
        this.checkAddress(agentId);
        // If the interrupt is refused, reading the session shows why.
        await this.interrupt(remoteId, call).catch(ignoring("conflict", "missing"));
        return this.watch(agentId, remoteId, call, HALTED);
      }
      // A session whose creation was never answered has had no message, so it holds no work and costs nothing.
      const made = heldUsd > 0 ? await api.find(key, call).catch(() => undefined) : undefined;
      if (made) journal.record({ type: "remote.attached", agentId, remoteId: made });
      journal.record({ type: "remote.closed", agentId, keep: false });
      return HALTED;
    }).catch((error: unknown) => {
      const warning = this.warnStillRunning(agentId, error);
      this.chargeRestOfShare(agentId);
      return { ...HALTED, text: `[Skein: ${warning}]` };
    });
  }

  private async interrupt(remoteId: string, call: CallOptions): Promise<void> {
    await this.context.api.send(remoteId, [{ type: "user.interrupt" }], { ...call, isUrgent: true });
  }

  private warnStillRunning(agentId: string, error: unknown): string {
    const { remoteId, heldUsd } = remoteSessionOf(this.context, agentId);
    const warning =
      `Its remote session, ${remoteId}, could not be stopped, and may spend the ${formatCost(heldUsd)} left of its ` +
      `share. Its work is kept there, and resuming the agent goes on with it. ${messageOf(error)}`;
    this.context.journal.notice("warning", warning, agentId);
    return warning;
  }

  /** An unknown cost is charged as the whole share, until the session can be read again. */
  private chargeRestOfShare(agentId: string): void {
    const { heldUsd } = remoteSessionOf(this.context, agentId);
    if (heldUsd > 0) recordExtraCharge(this.context, agentId, heldUsd, true);
  }

  private checkAddress(agentId: string): void {
    const { address } = remoteSessionOf(this.context, agentId);
    if (address === this.context.api.address) return;
    throw new Error(`It runs on ${address}. Give that as the "remoteUrl" setting, and resume it.`);
  }

  private sweep(call: CallOptions): Promise<void> {
    const isAtWork = ({ agentId }: AgentNode): boolean => !this.released.has(agentId);
    return this.uploads.sweep(!this.liveAgents.some(isAtWork), call.signal);
  }

  private get liveAgents(): AgentNode[] {
    return this.context.journal.tree.agents.filter((agent) => agent.path === "remote" && isLive(agent));
  }

  /** Runs `work` with a time limit, extended by how long the rate limit needs if every agent makes `calls` calls. */
  private async withTimeLimit<T>(
    ms: number,
    calls: number,
    work: (call: CallOptions) => Promise<T>,
  ): Promise<T> {
    const queueMs = (this.liveAgents.length * calls * 60_000) / this.context.settings().remoteCallsPerMinute;
    const limit = sharedController();
    const cancel = afterAwake(ms + queueMs, () =>
      limit.abort(new Error("The service did not answer in time.")),
    );
    return work({ signal: limit.signal }).finally(cancel);
  }
}
