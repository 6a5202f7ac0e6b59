import type { LoopRunner } from "../../kernel/loop/host-link.js";
import type {
  AgentHooks,
  NewAgent,
  OutgoingMessage,
  PromptHooks,
  Routing,
} from "../../kernel/session/feature.js";
import type { DispatchInput } from "../../kernel/session/dispatch-rules.js";
import type { HostContext } from "../../kernel/tools/tool.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { head } from "../../platform/text.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { Command } from "../../protocol/commands.js";
import type { JournalEvent, LiveEvent } from "../../protocol/events.js";
import { memberOf, TEAM_COLORS, type Team } from "../../protocol/team.js";
import { isLive, type AgentNode } from "../../protocol/tree.js";
import { isFinished } from "./board-rules.js";
import type { TaskBoard } from "./board.js";
import { Courier } from "./message-router.js";
import { describeBoard, describeLeftovers, describeTeam } from "./describe.js";
import { Mailroom, type MailroomParts } from "./mailbox-delivery.js";
import type { PathRequestParts } from "./allowed-paths.js";
import type { Panes, TeamStore } from "./ports.js";
import leading from "./prompts/leading.md";

const LAST_WORDS_BYTES = 4000;

export interface TeamParts extends MailroomParts, PathRequestParts {
  board: TaskBoard;
  store: TeamStore;
  panes: Panes;
}

/** A session's team: at most one at a time, led by the coordinator. */
export class Teams implements PromptHooks, AgentHooks, Routing {
  readonly path = {
    name: "teammate" as const,
    admit: (draft: NewAgent, input: DispatchInput) => Promise.resolve(this.admit(draft, input)),
  };
  private open?: { mailroom: Mailroom; courier: Courier };
  private unsubscribe?: () => void;
  /** Siblings are admitted before any of them is on the roster. */
  private admitted = 0;

  constructor(private readonly parts: TeamParts) {}

  async start(): Promise<void> {
    const { journal } = this.parts;
    this.unsubscribe = journal.subscribe((event) => this.follow(event));
    if (journal.tree.team) await this.attach(journal.tree.team.name);
  }

  /** TeamCreate. A call that is repeated after a cut-off finds the team that it made. */
  async create(wanted: string): Promise<string> {
    const { journal, store, settings } = this.parts;
    const alias = wanted.toLowerCase();
    const { team } = journal.tree;
    if (team && team.alias !== alias)
      throw new Error(
        `You lead the team ${team.name}, and a session has one at a time. Use it, or call TeamDelete.`,
      );
    if (!settings().background)
      throw new Error('Teammates work in the background, which the "background" setting has turned off.');
    const name = team?.name ?? (await store.reserve(alias));
    if (!team) journal.record({ type: "team.created", name, alias });
    if (!this.open) await this.attach(name);
    await journal.flush();
    const renamed = name === alias ? "" : `The name ${alias} is taken on this machine. `;
    return `${renamed}The team ${name} is ready. ${leading.trim()}`;
  }

  /** TeamDelete. */
  async delete(name: string | undefined): Promise<string> {
    const { journal } = this.parts;
    const team = this.named(name);
    await this.open?.mailroom.lookEverywhere();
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
    const { open } = this;
    this.open = undefined;
    // Before any wait, in which a message could resume a member.
    journal.record({ type: "team.deleted" });
    await Promise.all([open?.mailroom.close(), journal.flush()]);
    await open?.mailroom.folder
      .remove()
      .catch((error: unknown) => journal.notice("warning", messageOf(error)));
    return `The team ${team.name} is deleted.${board}`;
  }

  sendMessage(letter: OutgoingMessage, context: HostContext): Promise<string> | undefined {
    const carried = this.open?.courier.carry(letter, context);
    if (carried || letter.to !== "*") return carried;
    throw new Error('"*" stands for your team, and you are in none. Give an agent\'s name or id.');
  }

  beforeRun({ agentId }: AgentNode): Promise<void> {
    const { journal, panes } = this.parts;
    const member = memberOf(journal.tree, agentId);
    const backend = member && panes.backend();
    if (backend !== member?.backend)
      journal.record({ type: "team.memberChanged", agentId, changes: { backend } });
    return Promise.resolve();
  }

  runnerFor({ agentId }: AgentNode): LoopRunner | undefined {
    const { backend = "thread" } = memberOf(this.parts.journal.tree, agentId) ?? {};
    return backend === "thread" ? undefined : this.parts.panes;
  }

  firstMessage(agent: AgentNode): Promise<string[]> {
    const { tree } = this.parts.journal;
    const member = memberOf(tree, agent.agentId);
    if (!tree.team || !member) return Promise.resolve([]);
    const plan =
      member.plan === "owed" ? " You can change nothing until the leader has approved your plan." : "";
    return Promise.resolve([`Your name is ${member.name}.${plan}\n${describeTeam(tree, tree.team)}`]);
  }

  afterCompaction({ agentId }: AgentNode): string[] {
    const { tree } = this.parts.journal;
    const isLeader = agentId === COORDINATOR;
    if (!isLeader && !memberOf(tree, agentId)) return [];
    return [
      ...(tree.team ? [describeTeam(tree, tree.team) + (isLeader ? `\n\n${leading.trim()}` : "")] : []),
      ...(tree.board.tasks.length > 0 ? [describeBoard(tree)] : []),
    ];
  }

  /** It never objects. But what it hands on here gives the leader something to wait for. */
  async beforeComplete({ agentId }: AgentNode, report: string): Promise<undefined> {
    const { journal, board } = this.parts;
    if (memberOf(journal.tree, agentId))
      journal.record({
        type: "team.memberChanged",
        agentId,
        changes: { lastWords: head(report, LAST_WORDS_BYTES) },
      });
    if (agentId !== COORDINATOR || !this.open) return;
    await this.open.mailroom.lookEverywhere();
    board.offer(agentId);
  }

  cleanUp({ agentId }: AgentNode): Promise<void> {
    return this.parts.panes.release(agentId);
  }

  handle(command: Command): Promise<void> | undefined {
    if (command.type !== "revokeTeamPath") return undefined;
    const { journal } = this.parts;
    if (!journal.tree.team?.paths.some(({ path }) => path === command.path))
      throw new UsageError(`The team has not been given ${command.path}.`);
    journal.record({ type: "team.pathRevoked", path: command.path });
    return journal.flush();
  }

  async close(): Promise<void> {
    this.unsubscribe?.();
    await this.open?.mailroom.close();
  }

  private named(name: string | undefined): Team {
    const { team } = this.parts.journal.tree;
    if (!team) throw new Error("There is no team. TeamCreate makes one.");
    if (name === undefined || [team.name, team.alias].includes(name.toLowerCase())) return team;
    throw new Error(`There is no team "${name}". Yours is ${team.name}.`);
  }

  private admit(draft: NewAgent, { team_name, name = "", isolation }: DispatchInput): NewAgent {
    if (draft.parentId !== COORDINATOR)
      throw new Error(
        "Only the leader adds members. Leave out team_name to dispatch a subagent of your own.",
      );
    const team = this.named(team_name);
    if (isolation === "remote")
      throw new Error('A teammate runs on this machine. Leave out isolation: "remote".');
    this.admitted = Math.max(this.admitted, team.members.length);
    const color =
      TEAM_COLORS.find((one) => one === draft.color) ?? TEAM_COLORS[this.admitted % TEAM_COLORS.length];
    this.admitted++;
    return { ...draft, agentId: `${name.toLowerCase()}@${team.name}`, color };
  }

  private async attach(name: string): Promise<void> {
    const { journal, store } = this.parts;
    const folder = await store.open(name, (problem) => journal.notice("warning", problem));
    const mailroom = new Mailroom(this.parts, folder);
    this.open = { mailroom, courier: new Courier(this.parts, mailroom) };
    await Promise.all([folder.save(journal.tree), mailroom.lookEverywhere()]);
  }

  private follow(event: JournalEvent | LiveEvent): void {
    const { journal, board } = this.parts;
    const { type } = event;
    if (type === "agent.ended" && event.agentId === COORDINATOR && event.status === "completed") {
      const left = describeLeftovers(journal.tree);
      if (left) journal.notice(isFinished(journal.tree.board) ? "info" : "warning", left);
    }
    if (!this.open) return;
    const isRest = type === "agent.ended" || (type === "agent.state" && event.state === "idle");
    // A session that waits for the user is not set going by its board.
    if ((isRest || type === "board.changed" || type === "board.removed") && journal.tree.status === "running")
      board.offer();
    if (/^(board\.|team\.(member|path)|agent\.(created|ended))/.test(type))
      void this.open.mailroom.folder.save(journal.tree);
  }
}
