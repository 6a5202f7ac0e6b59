/** The service's state, and what each route does to it. */
import type { BetaManagedAgentsAgent as Agent } from "@anthropic-ai/sdk/resources/beta/agents/agents";
import type { BetaEnvironment } from "@anthropic-ai/sdk/resources/beta/environments/environments";
import type { BetaDeletedFile, BetaFileMetadata } from "@anthropic-ai/sdk/resources/beta/files";
import type { BetaManagedAgentsSendSessionEvents as Sent } from "@anthropic-ai/sdk/resources/beta/sessions/events";
import type {
  BetaManagedAgentsDeletedSession as DeletedSession,
  BetaManagedAgentsSession as Session,
} from "@anthropic-ai/sdk/resources/beta/sessions/sessions";
import { Refusal } from "../messages/http.js";
import { newId } from "../messages/response.js";
import {
  agentShape,
  environmentShape,
  eventsShape,
  parse,
  sessionShape,
  StateConflict,
  updateShape,
  type Toolset,
} from "./schemas.js";
import { HostedSession, timestamp, type HostedSessionOptions } from "./session.js";

export interface ServiceOptions extends HostedSessionOptions {
  /** The most that a page of any list holds. */
  pageSize?: number;
  /** How long an output takes to be listed, and an idle session to stop counting as running. */
  lagMs?: number;
}

export interface RouteInput {
  id: string;
  query: URLSearchParams;
  body: Buffer;
  contentType: string;
}

/** The fields of the service's answers that the stand-in fills in. */
type AgentAnswer = Pick<Agent, "id" | "type" | "name" | "version" | "system" | "archived_at" | "metadata">;
type SessionAnswer = Pick<
  Session,
  "id" | "type" | "status" | "title" | "metadata" | "usage" | "budget" | "archived_at" | "created_at"
>;

export interface StoredFile {
  metadata: BetaFileMetadata;
  bytes: Buffer;
  listedFrom: number;
}

export class Service {
  readonly environments: BetaEnvironment[] = [];
  readonly agents: (AgentAnswer & { model: string; toolset: Toolset | undefined })[] = [];
  readonly files = new Map<string, StoredFile>();
  /** Every upload that it has taken, deleted or not. */
  readonly uploads: StoredFile[] = [];
  /** Every session that it has had, deleted or not. */
  readonly sessions: HostedSession[] = [];
  readonly live = new Map<string, HostedSession>();

  /** Each route, with the query parameters that it takes. Returning a session means streaming its events. */
  readonly routes: Record<string, [string[], (call: RouteInput) => object | Promise<object>]> = {
    "POST /v1/environments": [[], ({ body }) => this.createEnvironment(body)],
    "GET /v1/environments": [
      ["include_archived"],
      ({ query }) =>
        this.page(
          this.environments.filter((one) => !one.archived_at || query.get("include_archived") === "true"),
          query,
        ),
    ],
    "POST /v1/agents": [[], ({ body }) => this.createAgent(body)],
    "GET /v1/agents": [[], ({ query }) => this.page(this.agents, query)],
    "POST /v1/files": [[], (call) => this.upload(call)],
    "GET /v1/files": [["scope_id"], ({ query }) => this.listFiles(query)],
    "GET /v1/files/ID/content": [[], ({ id }) => this.download(id)],
    "DELETE /v1/files/ID": [[], ({ id }) => this.deleteFile(id)],
    "POST /v1/sessions": [[], ({ body }) => this.createSession(body)],
    "GET /v1/sessions": [
      [],
      ({ query }) =>
        this.page(
          [...this.live.values()].reverse().map((one) => this.describe(one)),
          query,
        ),
    ],
    "GET /v1/sessions/ID": [[], ({ id }) => this.describe(this.session(id))],
    "POST /v1/sessions/ID": [[], (call) => this.updateSession(call)],
    "DELETE /v1/sessions/ID": [[], ({ id }) => this.deleteSession(id)],
    "POST /v1/sessions/ID/events": [
      [],
      ({ id, body }): Sent => ({
        data: this.session(id).send(parse(eventsShape, body).events) as Sent["data"],
      }),
    ],
    "GET /v1/sessions/ID/events": [["order", "created_at[gte]"], (call) => this.listEvents(call)],
    "GET /v1/sessions/ID/events/stream": [["event_deltas[]"], ({ id }) => this.session(id)],
  };

  constructor(
    private readonly options: ServiceOptions,
    private readonly onFailure: (error: unknown) => void,
  ) {
    if (options.selfHosted) this.addEnvironment("default", null, { type: "self_hosted" });
  }

  /** Deletes a session whatever its state, as the service's console can. */
  async remove(session: HostedSession): Promise<void> {
    this.live.delete(session.id);
    await session.remove();
    for (const [id, { metadata }] of this.files) if (metadata.scope?.id === session.id) this.files.delete(id);
  }

  createEnvironment(body: Buffer): BetaEnvironment {
    const { name, description = null, config } = parse(environmentShape, body);
    if (this.options.selfHosted) throw new Refusal("There are no cloud environments on this server");
    if (this.environments.some((one) => one.name === name))
      throw new StateConflict(`An environment is already named ${name}`, 409);
    const packages = { apt: [], cargo: [], gem: [], go: [], npm: [], pip: [] };
    return this.addEnvironment(name, description, { ...config, packages });
  }

  private addEnvironment(
    name: string,
    description: string | null,
    config: BetaEnvironment["config"],
  ): BetaEnvironment {
    const times = { created_at: timestamp(), updated_at: timestamp(), archived_at: null };
    const made = {
      id: newId("env"),
      type: "environment" as const,
      name,
      description,
      config,
      metadata: {},
      ...times,
    };
    this.environments.push(made);
    return made;
  }

  private createAgent(body: Buffer): AgentAnswer {
    const { name, model, system = null, metadata = {}, tools } = parse(agentShape, body);
    if (
      this.options.selfHosted &&
      tools[0]?.configs?.some((one) => one.name.startsWith("web_") && one.enabled !== false)
    )
      throw new Refusal("The web tools are off on this server");
    const made: AgentAnswer = {
      id: newId("agent"),
      type: "agent",
      name,
      version: 1,
      system,
      metadata,
      archived_at: null,
    };
    this.agents.push({ ...made, model: typeof model === "string" ? model : model.id, toolset: tools[0] });
    return made;
  }

  private async upload({ body, contentType }: RouteInput): Promise<BetaFileMetadata> {
    const form = await new Response(body, { headers: { "content-type": contentType } }).formData();
    const file = form.get("file");
    const seconds = Number(form.get("expires_in_seconds") ?? 3600);
    if (!(file instanceof File) || !(seconds >= 3600 && seconds <= 7_776_000))
      throw new Refusal("An upload needs a file, and an expiry of between an hour and 90 days");
    const stored = this.store(file.name, Buffer.from(await file.arrayBuffer()));
    this.uploads.push(stored);
    return stored.metadata;
  }

  private store(filename: string, bytes: Buffer, sessionId?: string, downloadable = false): StoredFile {
    const metadata: BetaFileMetadata = {
      id: newId("file"),
      type: "file",
      filename,
      mime_type: "application/octet-stream",
      size_bytes: bytes.length,
      created_at: timestamp(),
      downloadable,
      scope: sessionId ? { type: "session", id: sessionId } : null,
    };
    const stored = {
      metadata,
      bytes,
      listedFrom: Date.now() + (downloadable ? (this.options.lagMs ?? 0) : 0),
    };
    this.files.set(metadata.id, stored);
    return stored;
  }

  private listFiles(query: URLSearchParams): object {
    const scope = query.get("scope_id") ?? undefined;
    const listed = [...this.files.values()].filter(
      ({ metadata, listedFrom }) => metadata.scope?.id === scope && listedFrom <= Date.now(),
    );
    return this.page(
      listed.map(({ metadata }) => metadata),
      query,
    );
  }

  private file(id: string): StoredFile {
    const file = this.files.get(id);
    if (!file) throw new StateConflict(`There is no file ${id}`, 404);
    return file;
  }

  private download(id: string): Buffer {
    const { metadata, bytes } = this.file(id);
    if (!metadata.downloadable) throw new Refusal("An uploaded file cannot be downloaded");
    return bytes;
  }

  private deleteFile(id: string): BetaDeletedFile {
    this.files.delete(this.file(id).metadata.id);
    return { id, type: "file_deleted" };
  }

  private createSession(body: Buffer): SessionAnswer {
    const { agent: wanted, environment_id, title, budget, metadata, resources } = parse(sessionShape, body);
    const agent = this.agents.find(({ id }) => id === (typeof wanted === "string" ? wanted : wanted.id));
    const environment = this.environments.find(({ id }) => id === environment_id);
    if (!agent || !environment) throw new StateConflict("There is no such agent or environment", 404);
    if (environment.archived_at) throw new StateConflict("The environment is archived");
    const lacks = this.options.selfHosted?.lacks;
    if (lacks === "copying" && resources.length > 0)
      throw new StateConflict("This server takes no file resources");
    const mounts = new Map(
      resources.map(({ file_id, mount_path = `/${file_id}` }) => [mount_path, this.file(file_id).bytes]),
    );
    const { model, system, toolset } = agent;
    const budgetCents = budget && lacks !== "budgets" ? Number(budget.max_list_cost.amount) : undefined;
    const settings = { model, system: system ?? "", toolset, budgetCents, title, metadata, mounts };
    const session: HostedSession = new HostedSession(
      settings,
      this.options,
      (files) => this.keepOutputs(session.id, files),
      this.onFailure,
    );
    for (const [path, bytes] of mounts) this.store(path.slice(1), bytes, session.id);
    this.sessions.push(session);
    this.live.set(session.id, session);
    return this.describe(session);
  }

  private keepOutputs(sessionId: string, files: Map<string, Buffer>): void {
    for (const [name, bytes] of files) {
      const old = [...this.files.values()].find(
        ({ metadata }) => metadata.scope?.id === sessionId && metadata.filename === name,
      );
      if (old?.bytes.equals(bytes)) continue;
      this.files.delete(old?.metadata.id ?? "");
      this.store(name, bytes, sessionId, true);
    }
  }

  private session(id: string): HostedSession {
    const session = this.live.get(id);
    if (!session) throw new StateConflict(`There is no session ${id}`, 404);
    return session;
  }

  private describe(session: HostedSession): SessionAnswer {
    const { id, status, config, usage, archivedAt, createdAt, idleSince } = session;
    const lags = status === "idle" && Date.now() < idleSince + (this.options.lagMs ?? 0);
    const { title = null, metadata, budgetCents } = config;
    return {
      id,
      type: "session",
      status: session.awaitsWorker ? "idle" : lags ? "running" : status,
      title,
      metadata,
      usage,
      budget: budgetCents
        ? { type: "limit", max_list_cost: { amount: String(budgetCents), currency: "USD" } }
        : null,
      archived_at: archivedAt,
      created_at: createdAt,
    };
  }

  private refuseWhileRunning(session: HostedSession): void {
    if (this.describe(session).status === "running")
      throw new StateConflict("That cannot be done while the session is running");
  }

  private updateSession({ id, body }: RouteInput): SessionAnswer {
    const session = this.session(id);
    const { agent, budget } = parse(updateShape, body);
    if (agent) this.refuseWhileRunning(session);
    session.update(agent?.tools[0], budget && Number(budget.max_list_cost.amount));
    return this.describe(session);
  }

  private async deleteSession(id: string): Promise<DeletedSession> {
    const session = this.session(id);
    this.refuseWhileRunning(session);
    await this.remove(session);
    return { id, type: "session_deleted" };
  }

  /** A filter by time leaves out messages that are only queued. */
  private listEvents({ id, query }: RouteInput): object {
    const { events, queued } = this.session(id);
    const since = query.get("created_at[gte]");
    const listed = since
      ? events.filter(({ processed_at }) => (processed_at ?? "") >= since)
      : [...events, ...queued];
    return this.page(query.get("order") === "desc" ? listed.toReversed() : listed, query);
  }

  private page<Item>(items: Item[], query: URLSearchParams): { data: Item[]; next_page: string | null } {
    const from = Number((query.get("page") ?? "page_0").slice(5));
    const limit = Number(query.get("limit") ?? 1000);
    if (!(from >= 0 && limit >= 1 && limit <= 1000)) throw new Refusal("The page or the limit is not valid");
    const to = from + Math.min(limit, this.options.pageSize ?? Infinity);
    return { data: items.slice(from, to), next_page: to < items.length ? `page_${to}` : null };
  }
}
