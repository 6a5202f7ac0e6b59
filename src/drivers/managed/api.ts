import type Anthropic from "@anthropic-ai/sdk";
import type {
  BetaManagedAgentsEventParams as EventParams,
  BetaManagedAgentsUserMessageEventParams as MessageParams,
} from "@anthropic-ai/sdk/resources/beta/sessions/events";
import type {
  BetaManagedAgentsBudgetLimit as Budget,
  BetaManagedAgentsSession as Session,
} from "@anthropic-ai/sdk/resources/beta/sessions/sessions";
import { backoffMs } from "../../kernel/budget/pacing.js";
import type { Credentials } from "../../kernel/model/model.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { sleep } from "../../platform/async.js";
import type { Endpoint } from "../../providers/anthropic/index.js";
import { Caller } from "./requests.js";
import { clientFor, wantsSelfHosted } from "./client.js";
import { UPLOAD_USE_MS } from "./uploads.js";
import { Fixtures, toolsetOf } from "./environments.js";
import { happeningsOf, totalsOf } from "./events.js";
import {
  isKind,
  RemoteError,
  type Errand,
  type Happening,
  type Order,
  type Output,
  type RemoteService,
  type SessionPlan,
  type Toolset,
} from "./service.js";

/** The SDK adds this to every call but those about files, and a session's files need it too. */
const FILES = { betas: ["managed-agents-2026-04-01"] };
const KEY = "skein_posting";
/** How far back a session is looked for, among all of the organisation's. */
const SEARCHED_SESSIONS = 2000;
const PROBE_ATTEMPTS = 3;
/** The slowest line that an upload is given time for: 50 KB a second. */
const SLOWEST_BYTES_PER_MS = 50;
const TURN_ON_FILES =
  "A self-hosted server's operator must give it a file store, and on Kubernetes also turn on copying files to sandboxes.";

const budgetOf = (cents: number): Budget => ({
  type: "limit",
  max_list_cost: { amount: String(cents), currency: "USD" },
});

export async function connectService(
  endpoint: Endpoint,
  settings: () => Settings,
  closing: AbortSignal,
  credentials?: () => Credentials,
): Promise<RemoteService> {
  const now = settings();
  return new ManagedAgents(
    await clientFor(endpoint, now, credentials),
    wantsSelfHosted(endpoint, now),
    settings,
    closing,
  );
}

/** The one place that calls Managed Agents. */
class ManagedAgents implements RemoteService {
  readonly address: string;
  private readonly beta: Anthropic["beta"];
  private readonly caller: Caller;
  private readonly fixtures: Fixtures;

  constructor(
    client: Anthropic,
    readonly isSelfHosted: boolean,
    private readonly settings: () => Settings,
    closing: AbortSignal,
  ) {
    const { origin, pathname } = new URL(client.baseURL);
    this.address = origin + pathname.replace(/\/$/, "");
    this.beta = client.beta;
    this.caller = new Caller(this.address, settings);
    this.fixtures = new Fixtures(this.beta, this.caller, settings, { signal: closing });
  }

  async probe(errand: Errand): Promise<void> {
    const { address, caller, beta, isSelfHosted } = this;
    const attempts = Math.min(PROBE_ATTEMPTS, this.settings().maxAttempts);
    const lacking =
      (what: string) =>
      (error: unknown): never => {
        throw isKind(error, "missing", "conflict")
          ? new RemoteError("lasting", `${address} ${what} ${error.message}`)
          : error;
      };
    await caller
      .call(errand, (options) => beta.environments.list({ limit: 1 }, options), { attempts })
      .catch(
        lacking(
          'does not serve Managed Agents. Give the address of a service that does as the "remoteUrl" setting.',
        ),
      );
    await caller
      .call(errand, (options) => beta.files.list({ limit: 1, ...FILES }, options), {
        attempts,
        lane: "files",
      })
      .catch(
        lacking(`has no Files API, by which the code goes up and the changes come back. ${TURN_ON_FILES}`),
      );
    if (isSelfHosted) await this.fixtures.operatorsEnvironment(errand.signal);
  }

  async upload(name: string, content: Blob, errand: Errand): Promise<string> {
    const file = new File([content], name, { type: "application/octet-stream" });
    const params = { file, expires_in_seconds: (2 * UPLOAD_USE_MS) / 1000, ...FILES };
    // The SDK's timeout runs while the body is being sent.
    const timeout = this.settings().streamIdleMs + Math.ceil(content.size / SLOWEST_BYTES_PER_MS);
    const send = (options: object): Promise<{ id: string }> =>
      this.beta.files.upload(params, { ...options, timeout });
    return (await this.caller.call(errand, send, { lane: "files" })).id;
  }

  async create({ key, title, blueprint, files, budgetCents }: SessionPlan, errand: Errand): Promise<string> {
    const { fixtures, caller, beta } = this;
    const [environment, agent] = await Promise.all([
      this.isSelfHosted ? fixtures.operatorsEnvironment(errand.signal) : fixtures.environment(errand.signal),
      fixtures.agent(blueprint, errand.signal),
    ]);
    const params: Parameters<typeof beta.sessions.create>[0] = {
      agent: { type: "agent", id: agent, version: 1 },
      environment_id: environment,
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
      const create = (options: object): Promise<Session> => beta.sessions.create(params, options);
      return await this.budgeted(await caller.call(errand, create, { lane: "creates", once: true }), errand);
    } catch (error) {
      if (isKind(error, "missing", "conflict")) fixtures.forget();
      if (this.isSelfHosted && isKind(error, "conflict") && /\bfile/i.test(error.message))
        error.message += ` ${TURN_ON_FILES}`;
      throw error;
    }
  }

  async find(key: string, errand: Errand): Promise<string | undefined> {
    let searched = 0;
    const newestFirst = this.caller.list(errand, (page, options) =>
      this.beta.sessions.list({ page, limit: 100 }, options),
    );
    for await (const session of newestFirst) {
      if (session.metadata[KEY] === key) return this.budgeted(session, errand);
      if (++searched >= SEARCHED_SESSIONS) break;
    }
    return undefined;
  }

  send(remoteId: string, orders: Order[], errand: Errand): Promise<Happening[]> {
    const events = orders.map(paramsOf);
    const once = orders.some(({ type }) => type !== "interrupt");
    const send = async (options: object): Promise<Happening[]> => {
      const { data = [] } = await this.beta.sessions.events.send(remoteId, { events }, options);
      // That one has been read is left for the stream to tell, in its place among the other events.
      return data
        .flatMap(happeningsOf)
        .flatMap((event) => (event.type === "message" ? { ...event, at: undefined } : []));
    };
    return this.caller.call(errand, send, { once });
  }

  async stream(
    remoteId: string,
    onText: (text: string) => void,
    errand: Errand,
  ): Promise<AsyncIterable<Happening>> {
    const stream = await this.caller.call(
      errand,
      (options) => this.beta.sessions.events.stream(remoteId, { event_deltas: ["agent.message"] }, options),
      { attempts: 1 },
    );
    return (async function* () {
      for await (const event of stream) {
        if (event.type === "event_delta") onText(String(event.delta.content.text));
        else yield* happeningsOf(event);
      }
    })();
  }

  async history(remoteId: string, since: string | undefined, errand: Errand): Promise<Happening[]> {
    const all: Happening[] = [];
    const events = this.caller.list(errand, async (page, options) => {
      const query = { page, order: "asc", "created_at[gte]": since } as const;
      const { data, next_page } = await this.beta.sessions.events.list(remoteId, query, options);
      return { data: data.flatMap(happeningsOf), next_page };
    });
    for await (const event of events) all.push(event);
    return all;
  }

  status(remoteId: string, errand: Errand): ReturnType<RemoteService["status"]> {
    return this.caller.call(errand, async (options) => {
      const { status, archived_at, usage } = await this.beta.sessions.retrieve(remoteId, null, options);
      const state = archived_at || status === "terminated" ? "over" : status === "idle" ? "idle" : "running";
      return { state, totals: totalsOf(usage) };
    });
  }

  async update(remoteId: string, changes: { budgetCents: number } | Toolset, errand: Errand): Promise<void> {
    const params =
      "budgetCents" in changes
        ? { budget: budgetOf(changes.budgetCents) }
        : { agent: { tools: [toolsetOf(changes)] } };
    await this.caller.call(errand, (options) => this.beta.sessions.update(remoteId, params, options));
  }

  async outputs(remoteId: string, errand: Errand): Promise<Output[]> {
    const all: Output[] = [];
    const files = this.caller.list(
      errand,
      (page, options) => this.beta.files.list({ page, scope_id: remoteId, limit: 100, ...FILES }, options),
      { lane: "files" },
    );
    for await (const { id, filename, size_bytes, created_at, downloadable } of files)
      if (downloadable !== false)
        all.push({ fileId: id, name: filename, bytes: size_bytes, at: Date.parse(created_at) });
    return all;
  }

  download(fileId: string, errand: Errand): Promise<Buffer> {
    return this.caller.call(
      errand,
      async (options) => {
        const { body } = await this.beta.files.download(fileId, FILES, options);
        const { maxRemoteBytes } = this.settings();
        const chunks: Uint8Array[] = [];
        let bytes = 0;
        for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
          if ((bytes += chunk.length) > maxRemoteBytes)
            throw new RemoteError(
              "lasting",
              `They are larger than "maxRemoteBytes" allows, which is ${maxRemoteBytes}.`,
            );
          chunks.push(chunk);
        }
        return Buffer.concat(chunks);
      },
      { lane: "files" },
    );
  }

  async removeSession(remoteId: string, errand: Errand): Promise<void> {
    const { maxAttempts, retryDelayMs } = this.settings();
    for (let attempt = 1; ; attempt++) {
      try {
        await this.caller
          .call(errand, (options) => this.beta.sessions.delete(remoteId, null, options))
          .catch(unlessGone);
        return;
      } catch (error) {
        // For a moment after it has gone idle, it still counts as running. After that, it is running.
        if (!isKind(error, "conflict") || attempt >= maxAttempts) throw error;
        if (attempt > 1) await this.send(remoteId, [{ type: "interrupt" }], errand).catch(unlessGone);
        await sleep(backoffMs(attempt, retryDelayMs), errand.signal);
      }
    }
  }

  async removeFile(fileId: string, errand: Errand): Promise<void> {
    await this.caller
      .call(errand, (options) => this.beta.files.delete(fileId, FILES, options), { lane: "files" })
      .catch(unlessGone);
  }

  /** The id of a session that has had no message yet. Without a budget, nothing there would hold it to the cap. */
  private async budgeted({ id, budget }: Session, errand: Errand): Promise<string> {
    if (budget) return id;
    await this.removeSession(id, errand);
    throw new RemoteError(
      "lasting",
      `${this.address} did not keep the session's budget, so the cost cap would not hold there. Nothing was spent.`,
    );
  }
}

function unlessGone(error: unknown): undefined {
  if (!isKind(error, "missing")) throw error;
  return undefined;
}

function paramsOf(order: Order): EventParams {
  switch (order.type) {
    case "interrupt":
      return { type: "user.interrupt" };
    case "confirmation": {
      const { callId: tool_use_id, refusal } = order;
      const answer =
        refusal === undefined
          ? { result: "allow" as const }
          : { result: "deny" as const, deny_message: refusal };
      return { type: "user.tool_confirmation", tool_use_id, ...answer };
    }
    case "message": {
      const content = order.blocks.flatMap((block): MessageParams["content"] => {
        if (block.type === "text") return [{ type: "text", text: block.text }];
        return block.type === "image" && block.source.type === "base64"
          ? [{ type: "image", source: block.source }]
          : [];
      });
      return { type: "user.message", content };
    }
  }
}
