import { join } from "node:path";
import { PaneRunner, type PaneOptions } from "../../drivers/panes/index.js";
import type { LoopRunner } from "../../kernel/loop/host-link.js";
import { Gate } from "../../kernel/permissions/gate.js";
import type { DispatchInput } from "../../kernel/session/dispatch-rules.js";
import type {
  AgentHooks,
  NewAgent,
  OutgoingMessage,
  PromptHooks,
  Routing,
} from "../../kernel/session/feature.js";
import { Questions } from "../../kernel/session/questions.js";
import type { HostContext } from "../../kernel/tools/tool.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { head } from "../../platform/text.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { Command } from "../../protocol/commands.js";
import type { JournalEvent, LiveEvent } from "../../protocol/events.js";
import { memberOf, TEAM_COLORS, type Team } from "../../protocol/team.js";
import { isLive, type AgentNode } from "../../protocol/tree.js";
import { isFinished, nextOffers } from "./board-rules.js";
import { describeBoard, describeLeftovers, describeOffer, describeTeam } from "./describe.js";
import { MailboxDelivery } from "./mailbox-delivery.js";
import { TeamMessageRouter } from "./message-router.js";
import leading from "./prompts/leading.md";

const LAST_WORDS_BYTES = 4000;

export interface TeamOptions extends PaneOptions {
  questions: Questions;
  gate: Gate;
}

/** The team's files are loaded on first use, because their locking libraries are slow to load. */
const loadFiles = (): Promise<typeof import("./team-folder.js")> => import("./team-folder.js");

/** A session's team: at most one at a time, led by the coordinator. */
export class Teams implements PromptHooks, AgentHooks, Routing {
  readonly path = {
    name: "teammate" as const,
    admit: (draft: NewAgent, input: DispatchInput) => Promise.resolve(this.admit(draft, input)),
  };
  private readonly panes: PaneRunner;
  private delivery?: MailboxDelivery;
  private unsubscribe?: () => void;
  /** Picks the next colour. The roster cannot be counted, since members dispatched together join it only later. */
  private admitted = 0;

  constructor(private readonly options: TeamOptions) {
    this.panes = new PaneRunner(options);
  }

  async start(): Promise<void> {
    const { journal } = this.options;
    this.unsubscribe = journal.subscribe((event) => this.onEvent(event));
    if (journal.tree.team) await this.openFolder(journal.tree.team.name);
  }

  /** A TeamCreate call that is repeated after an interruption finds the team that it made. */
  async create(wanted: string): Promise<string> {
    const { journal, setup, skeinHome } = this.options;
    const alias = wanted.toLowerCase();
    const { team } = journal.tree;
    if (team && team.alias !== alias)
      throw new Error(
        `You lead the team ${team.name}, and a session has one at a time. Use it, or call TeamDelete.`,
      );
    if (!setup.current.settings.background)
      throw new Error('Teammates work in the background, which the "background" setting has turned off.');
    const name = team?.name ?? (await (await loadFiles()).reserveTeamName(skeinHome, alias));
    if (!team) journal.record({ type: "team.created", name, alias });
    if (!this.delivery) await this.openFolder(name);
    await journal.flush();
    const renamed = name === alias ? "" : `The name ${alias} is taken on this machine. `;
    return `${renamed}The team ${name} is ready. ${leading.trim()}`;
  }

  async delete(name: string | undefined): Promise<string> {
    const { journal } = this.options;
    const team = this.findTeam(name);
    await this.delivery?.checkAll();
    const live = team.members.filter(({ agentId }) => isLive(journal.agent(agentId)));
    if (live.length > 0) {
      const names = live.map((member) => member.name).join(", ");
      throw new Error(
        `These members have not ended: ${names}. Send each a shutdown_request, or use TaskStop.`,
      );
    }
    const board = isFinished(journal.tree.board)
      ? ""
      : ` Not all of its work was done. ${describeBoard(journal.tree)}`;
    const { delivery } = this;
    this.delivery = undefined;
    // This is recorded before any wait, during which a message could resume a member.
    journal.record({ type: "team.deleted" });
    await Promise.all([delivery?.close(), journal.flush()]);
    await delivery?.folder.remove().catch((error: unknown) => journal.notice("warning", messageOf(error)));
    return `The team ${team.name} is deleted.${board}`;
  }

  sendMessage(message: OutgoingMessage, call: HostContext): Promise<string> | undefined {
    const sent = this.delivery && new TeamMessageRouter(this.options, this.delivery).route(message, call);
    if (sent || message.to !== "*") return sent;
    throw new Error('"*" stands for your team, and you are in none. Give an agent\'s name or id.');
  }

  beforeRun({ agentId }: AgentNode): Promise<void> {
    const { journal } = this.options;
    const member = memberOf(journal.tree, agentId);
    if (member && member.backend !== this.panes.backend)
      journal.record({ type: "team.memberChanged", agentId, changes: { backend: this.panes.backend } });
    return Promise.resolve();
  }

  runnerFor({ agentId }: AgentNode): LoopRunner | undefined {
    const { backend = "thread" } = memberOf(this.options.journal.tree, agentId) ?? {};
    return backend === "thread" ? undefined : this.panes;
  }

  firstMessage(agent: AgentNode): Promise<string[]> {
    const { tree } = this.options.journal;
    const member = memberOf(tree, agent.agentId);
    if (!tree.team || !member) return Promise.resolve([]);
    const plan =
      member.plan === "owed" ? " You can change nothing until the leader has approved your plan." : "";
    return Promise.resolve([`Your name is ${member.name}.${plan}\n${describeTeam(tree, tree.team)}`]);
  }

  afterCompaction({ agentId }: AgentNode): string[] {
    const { tree } = this.options.journal;
    const isLeader = agentId === COORDINATOR;
    if (!isLeader && !memberOf(tree, agentId)) return [];
    return [
      ...(tree.team ? [describeTeam(tree, tree.team) + (isLeader ? `\n\n${leading.trim()}` : "")] : []),
      ...(tree.board.tasks.length > 0 ? [describeBoard(tree)] : []),
    ];
  }

  /** Never blocks completion itself, but the messages and tasks that it delivers can keep the leader from finishing. */
  async beforeComplete({ agentId }: AgentNode, report: string): Promise<undefined> {
    const { journal } = this.options;
    const changes = { lastWords: head(report, LAST_WORDS_BYTES) };
    if (memberOf(journal.tree, agentId)) journal.record({ type: "team.memberChanged", agentId, changes });
    if (agentId !== COORDINATOR || !this.delivery) return;
    await this.delivery.checkAll();
    this.offerTasks(agentId);
  }

  cleanUp({ agentId }: AgentNode): Promise<void> {
    return this.panes.release(agentId);
  }

  handle(command: Command): Promise<void> | undefined {
    if (command.type !== "revokeTeamPath") return undefined;
    const { journal } = this.options;
    if (!journal.tree.team?.paths.some(({ path }) => path === command.path))
      throw new UsageError(`The team has not been given ${command.path}.`);
    journal.record({ type: "team.pathRevoked", path: command.path });
    return journal.flush();
  }

  async close(): Promise<void> {
    this.unsubscribe?.();
    await this.delivery?.close();
  }

  private findTeam(name: string | undefined): Team {
    const { team } = this.options.journal.tree;
    if (!team) throw new Error("There is no team. TeamCreate makes one.");
    if (name === undefined || [team.name, team.alias].includes(name.toLowerCase())) return team;
    throw new Error(`There is no team "${name}". Yours is ${team.name}.`);
  }

  private admit(draft: NewAgent, { team_name, name = "", isolation }: DispatchInput): NewAgent {
    if (draft.parentId !== COORDINATOR)
      throw new Error(
        "Only the leader adds members. Leave out team_name to dispatch a subagent of your own.",
      );
    const team = this.findTeam(team_name);
    if (isolation === "remote")
      throw new Error('A teammate runs on this machine. Leave out isolation: "remote".');
    this.admitted = Math.max(this.admitted, team.members.length);
    const color =
      TEAM_COLORS.find((one) => one === draft.color) ?? TEAM_COLORS[this.admitted % TEAM_COLORS.length];
    this.admitted++;
    return { ...draft, agentId: `${name.toLowerCase()}@${team.name}`, color };
  }

  private async openFolder(name: string): Promise<void> {
    const { journal, skeinHome } = this.options;
    const { TeamFolder } = await loadFiles();
    const folder = new TeamFolder(join(skeinHome, "teams", name), (text) => journal.notice("warning", text));
    await folder.create();
    this.delivery = new MailboxDelivery(this.options, folder);
    await Promise.all([folder.save(journal.tree), this.delivery.checkAll()]);
  }

  /** Notifies members of the tasks that they can start. `done` is an agent whose turn has just ended. */
  private offerTasks(done?: string): void {
    const { journal, inboxes } = this.options;
    for (const { task, to } of nextOffers(journal.tree, done)) {
      inboxes.deliver(to, { kind: "note", text: describeOffer(journal.tree, task) }, true);
      journal.record({ type: "board.offered", taskId: task.id, to });
    }
  }

  private onEvent(event: JournalEvent | LiveEvent): void {
    const { journal } = this.options;
    const { type } = event;
    if (type === "agent.ended" && event.agentId === COORDINATOR && event.status === "completed") {
      const left = describeLeftovers(journal.tree);
      if (left) journal.notice(isFinished(journal.tree.board) ? "info" : "warning", left, undefined, "team");
    }
    if (!this.delivery) return;
    const isRest = type === "agent.ended" || (type === "agent.state" && event.state === "idle");
    // Offer tasks only while the session is running, so that an offer cannot restart one that waits for the user.
    if ((isRest || type === "board.changed" || type === "board.removed") && journal.tree.status === "running")
      this.offerTasks();
    if (/^(board\.|team\.(member|path)|agent\.(created|ended))/.test(type))
      void this.delivery.folder.save(journal.tree);
  }
}
