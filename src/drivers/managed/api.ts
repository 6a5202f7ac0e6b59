import type Anthropic from "@anthropic-ai/sdk";
import type { BetaFileMetadata } from "@anthropic-ai/sdk/resources/beta/files";
import type { BetaManagedAgentsEventParams as EventParams } from "@anthropic-ai/sdk/resources/beta/sessions/events";
import type {
  BetaManagedAgentsBudgetLimit as Budget,
  BetaManagedAgentsSession as HostedSession,
  SessionCreateParams,
  SessionUpdateParams,
} from "@anthropic-ai/sdk/resources/beta/sessions/sessions";
import { backoffMs } from "../../kernel/budget/backoff.js";
import { wellFormed } from "../../kernel/model/messages.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { sleep } from "../../platform/async.js";
import { SharedResources, type AgentConfig } from "./shared-resources.js";
import { parseEvent, totalsSchema, type ServiceEvent, type Totals } from "./events.js";
import {
  ignoring,
  isRemoteError,
  RemoteError,
  ServiceRequests,
  type CallOptions,
  type SdkCall,
} from "./requests.js";

/** How long an upload is reused. The service deletes it after twice this time, in case Skein never does. */
export const UPLOAD_USE_MS = 24 * 3600_000;
/** The SDK adds this beta to every call except those about files, but a session's files need it too. */
const FILES = { betas: ["managed-agents-2026-04-01"] };
/** The metadata field that holds a session's key. */
const KEY = "skein_posting";
/** How many of the organisation's newest sessions are searched for a key. */
const SEARCHED_SESSIONS = 2000;
const PROBE_ATTEMPTS = 3;
/** An upload's timeout allows for a connection as slow as 50 KB a second. */
const SLOWEST_BYTES_PER_MS = 50;
const TURN_ON_FILES =
  "A self-hosted server's operator must give it a file store, and on Kubernetes also turn on copying files to sandboxes.";

export const budgetOf = (cents: number): Budget => ({
  type: "limit",
  max_list_cost: { amount: String(cents), currency: "USD" },
});

interface NewRemoteSession {
  key: string;
  title: string;
  agent: AgentConfig;
  /** File ids, by the names that they get in the container's uploads folder. */
  files: Record<string, string>;
  budgetCents: number;
}

/** The calls that Skein makes to Managed Agents. */
export class ManagedAgentsApi {
  /** The service's URL, without any password. */
  readonly address: string;
  private readonly beta: Anthropic["beta"];
  private readonly requests: ServiceRequests;
  private readonly resources: SharedResources;

  constructor(
    client: Anthropic,
    /** On a self-hosted server the operator, not Skein, decides what a container can reach. */
    readonly isSelfHosted: boolean,
    private readonly settings: () => Settings,
    closing: AbortSignal,
  ) {
    const { origin, pathname } = new URL(client.baseURL);
    this.address = origin + pathname.replace(/\/$/, "");
    this.beta = client.beta;
    this.requests = new ServiceRequests(this.address, settings);
    this.resources = new SharedResources(this.beta, this.requests, settings, closing);
  }

  /** Rejects unless the service is there and accepts the key. Nothing of the project is sent. */
  async probe(signal: AbortSignal): Promise<void> {
    const attempts = Math.min(PROBE_ATTEMPTS, this.settings().maxAttempts);
    const check = (limit: "files" | "others", problem: string, request: SdkCall<unknown>): Promise<unknown> =>
      this.requests.call({ signal, attempts, limit }, request).catch((error: unknown) => {
        if (!isRemoteError(error, "missing", "conflict")) throw error;
        throw new RemoteError("permanent", `${this.address} ${problem} ${error.message}`);
      });
    await check(
      "others",
      'does not serve Managed Agents. Give the address of a service that does as the "remoteUrl" setting.',
      (options) => this.beta.environments.list({ limit: 1 }, options),
    );
    await check(
      "files",
      `has no Files API, by which the code goes up and the changes come back. ${TURN_ON_FILES}`,
      (options) => this.beta.files.list({ limit: 1, ...FILES }, options),
    );
    if (this.isSelfHosted) await this.resources.selfHostedEnvironment(signal);
  }

  /** Resolves to the file's id. */
  async upload(name: string, content: Blob, signal: AbortSignal): Promise<string> {
    const file = new File([content], name, { type: "application/octet-stream" });
    const params = { file, expires_in_seconds: (2 * UPLOAD_USE_MS) / 1000, ...FILES };
    // The SDK's timeout runs while the body is being sent.
    const timeout = this.settings().streamIdleMs + Math.ceil(content.size / SLOWEST_BYTES_PER_MS);
    const { id } = await this.requests.call({ signal, limit: "files" }, (options) =>
      this.beta.files.upload(params, { ...options, timeout }),
    );
    return id;
  }

  /** Resolves to the id of a new session, which is idle until it gets a message. */
  async create(
    { key, title, agent, files, budgetCents }: NewRemoteSession,
    call: CallOptions,
  ): Promise<string> {
    const { resources, isSelfHosted } = this;
    const [environmentId, agentId] = await Promise.all([
      isSelfHosted ? resources.selfHostedEnvironment(call.signal) : resources.cloudEnvironment(call.signal),
      resources.agent(agent, call.signal),
    ]);
    const params: SessionCreateParams = {
      agent: { type: "agent", id: agentId, version: 1 },
      environment_id: environmentId,
      title,
      budget: budgetOf(budgetCents),
      metadata: { [KEY]: key },
      resources: Object.entries(files).map(([name, file_id]) => ({
        type: "file",
        file_id,
        mount_path: `/${name}`,
      })),
    };
    try {
      const session = await this.requests.call({ ...call, limit: "creates", once: true }, (options) =>
        this.beta.sessions.create(params, options),
      );
      return await this.requireBudget(session, call);
    } catch (error) {
      if (isRemoteError(error, "missing", "conflict")) resources.forget();
      if (isSelfHosted && isRemoteError(error, "conflict") && /\bfile/i.test(error.message))
        error.message += ` ${TURN_ON_FILES}`;
      throw error;
    }
  }

  /** The id of the session that was created with this key, if there is one. */
  async find(key: string, call: CallOptions): Promise<string | undefined> {
    const hasKey = ({ metadata }: HostedSession): boolean => metadata[KEY] === key;
    const newest = await this.requests.list(
      call,
      (page, options) => this.beta.sessions.list({ page, limit: 100 }, options),
      (sessions) => sessions.length >= SEARCHED_SESSIONS || sessions.some(hasKey),
    );
    const found = newest.find(hasKey);
    return found && this.requireBudget(found, call);
  }

  /** Resolves to the messages among the events, as the service queued them. */
  send(remoteId: string, events: EventParams[], call: CallOptions): Promise<ServiceEvent[]> {
    const once = events.some(({ type }) => type !== "user.interrupt");
    return this.requests.call({ ...call, once }, async (options) => {
      const { data = [] } = await this.beta.sessions.events.send(
        remoteId,
        { events: wellFormed(events) },
        options,
      );
      // Only the stream may say that a message was read, because it does so in order with the other events.
      return data
        .flatMap(parseEvent)
        .flatMap((one) => (one.type === "message" ? { ...one, at: undefined } : []));
    });
  }

  /** Resolves once the stream is open. It replays nothing. It is tried only once, as `history` can replace it. */
  async stream(
    remoteId: string,
    onText: (text: string) => void,
    call: CallOptions,
  ): Promise<AsyncIterable<ServiceEvent>> {
    const stream = await this.requests.call({ ...call, attempts: 1 }, (options) =>
      this.beta.sessions.events.stream(remoteId, { event_deltas: ["agent.message"] }, options),
    );
    return (async function* () {
      for await (const event of stream) {
        if (event.type === "event_delta") onText(String(event.delta.content.text));
        else yield* parseEvent(event);
      }
    })();
  }

  history(remoteId: string, since: string | undefined, call: CallOptions): Promise<ServiceEvent[]> {
    return this.requests.list(call, async (page, options) => {
      const query = { page, order: "asc", "created_at[gte]": since } as const;
      const { data, next_page } = await this.beta.sessions.events.list(remoteId, query, options);
      return { data: data.flatMap(parseEvent), next_page };
    });
  }

  status(
    remoteId: string,
    call: CallOptions,
  ): Promise<{ phase: "running" | "idle" | "over"; totals: Totals }> {
    return this.requests.call(call, async (options) => {
      const { status, archived_at, usage } = await this.beta.sessions.retrieve(remoteId, null, options);
      const phase = archived_at || status === "terminated" ? "over" : status === "idle" ? "idle" : "running";
      return { phase, totals: totalsSchema.parse(usage) };
    });
  }

  async update(remoteId: string, params: SessionUpdateParams, call: CallOptions): Promise<void> {
    await this.requests.call(call, (options) => this.beta.sessions.update(remoteId, params, options));
  }

  /** The files that the session has written, newest first. */
  async outputs(remoteId: string, call: CallOptions): Promise<BetaFileMetadata[]> {
    const files = await this.requests.list({ ...call, limit: "files" }, (page, options) =>
      this.beta.files.list({ page, scope_id: remoteId, limit: 100, ...FILES }, options),
    );
    return files
      .filter(({ downloadable }) => downloadable !== false)
      .sort((a, b) => Date.parse(b.created_at) - Date.parse(a.created_at));
  }

  download(fileId: string, call: CallOptions): Promise<Buffer> {
    return this.requests.call({ ...call, limit: "files" }, async (options) => {
      const { body } = await this.beta.files.download(fileId, FILES, options);
      const most = this.settings().maxRemoteBytes;
      const chunks: Uint8Array[] = [];
      let bytes = 0;
      for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
        if ((bytes += chunk.length) > most)
          throw new RemoteError(
            "permanent",
            `They are larger than "maxRemoteBytes" allows, which is ${most}.`,
          );
        chunks.push(chunk);
      }
      return Buffer.concat(chunks);
    });
  }

  /** A session that is already gone counts as deleted. */
  async deleteSession(remoteId: string, call: CallOptions): Promise<void> {
    const { maxAttempts, retryDelayMs } = this.settings();
    for (let attempt = 1; ; attempt++) {
      try {
        await this.requests.call(call, (options) => this.beta.sessions.delete(remoteId, null, options));
        return;
      } catch (error) {
        if (isRemoteError(error, "missing")) return;
        if (!isRemoteError(error, "conflict") || attempt >= maxAttempts) throw error;
        // A session counts as running for a moment after it goes idle. A second refusal means that it really runs.
        if (attempt > 1)
          await this.send(remoteId, [{ type: "user.interrupt" }], call).catch(ignoring("missing"));
        await sleep(backoffMs(attempt, retryDelayMs), call.signal);
      }
    }
  }

  /** A file that is already gone counts as deleted. */
  async deleteFile(fileId: string, call: CallOptions): Promise<void> {
    await this.requests
      .call({ ...call, limit: "files" }, (options) => this.beta.files.delete(fileId, FILES, options))
      .catch(ignoring("missing"));
  }

  /** Returns a new session's id. One without a budget is deleted, because nothing would hold it to the cost cap. */
  private async requireBudget({ id, budget }: HostedSession, call: CallOptions): Promise<string> {
    if (budget) return id;
    await this.deleteSession(id, call);
    throw new RemoteError(
      "permanent",
      `${this.address} did not keep the session's budget, so the cost cap would not hold there. Nothing was spent.`,
    );
  }
}
