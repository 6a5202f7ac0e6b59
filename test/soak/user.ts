/** The user, who sees one session through to its end, and the bad luck that they have on the way. */
import { setTimeout as sleep } from "node:timers/promises";
import type { SessionOptions } from "../../src/engine/index.js";
import type { Command } from "../../src/protocol/commands.js";
import type { JournalEvent } from "../../src/protocol/events.js";
import type { CloseReason } from "../../src/protocol/session.js";
import { awaitsResume, faulted } from "../../src/protocol/standing.js";
import { foldTree } from "../../src/protocol/fold.js";
import { emptyTree, isAtCap, isLive, type Tree } from "../../src/protocol/tree.js";
import type { StandIn } from "../../src/stand-in/index.js";
import { Dice } from "./dice.js";
import { isSameTree, journalOf } from "./evidence.js";
import { Died, Life, PATIENCE_MS } from "./life.js";
import { briefFor, tokensIn, type Model } from "./model.js";
import type { Blow, Plan, Strike } from "./plan.js";
import { RULES, type World } from "./world.js";

const MOST_LIVES = 30;
const MOST_EVENTS = 5000;

/** What the user did and saw. */
export class Diary {
  /** The blows that found something to strike. */
  readonly blows: Blow[] = [];
  /** Messages that the session said it had taken. */
  readonly messages: string[] = [];
  /** The tokens of the calls that they allowed. */
  readonly allowed: string[] = [];
  /** What each closed session still held. */
  readonly closes: { threads: number; files: string[]; keepers: string[] }[] = [];
  /** The session's status in the list, each time that no process had it. */
  readonly listed: { status: string; inUse: boolean }[] = [];
  /** Crashes, hangs, and commands that should have worked. */
  readonly breakdowns: string[] = [];
  readonly log: string[] = [];
  refusedWrites = 0;
  lives = 0;
  tree!: Tree;

  constructor(public cap: number) {}
}

export class User {
  readonly diary: Diary;
  private life!: Life;
  private readonly dice: Dice;
  private readonly counts = new Map<string, number>();
  private readonly answered = new Set<string>();
  /** What is left to do once the agents have ended. */
  private readonly chores: ("retry" | "land" | "undo")[];
  private events = 0;
  private heardAt = 0;
  private falling = 0;
  private leaving: CloseReason | undefined;
  private mayDie = false;

  constructor(
    private readonly plan: Plan,
    private readonly world: World,
    private readonly model: Model,
    private readonly api: StandIn,
  ) {
    this.diary = new Diary(plan.settings.maxCostUsd);
    this.dice = new Dice(`user ${plan.seed}`);
    this.chores = [
      ...(plan.retries ? (["retry"] as const) : []),
      ...(plan.lander === "user" ? (["land"] as const) : []),
      ...(plan.undoes ? (["undo"] as const) : []),
    ];
  }

  async seeItThrough() {
    const { diary } = this;
    for (let isDone = false; !isDone && diary.breakdowns.length === 0;) {
      if (++diary.lives > MOST_LIVES) return void diary.breakdowns.push("The session never gets to its end.");
      const life: Life = (this.life = new Life((event) => this.hear(event, life)));
      [this.leaving, this.mayDie, this.heardAt] = [undefined, false, Date.now()];
      const watch = setInterval(() => this.giveUpIfHung(), 1000);
      isDone = await this.live().catch((error) => {
        if (!(error instanceof Died)) this.breakDown(error.message);
        return false;
      });
      // A fuse that was lit during the close must not burn in the next session.
      while (this.falling > 0) await sleep(10);
      await life.leave();
      clearInterval(watch);
      this.note(life.death ? `the process died: ${life.death}` : "the session is closed");
      isDone &&= !life.death;
      if (life.death === "SIGKILL" && this.mayDie) diary.blows.push("kill");
      else if (diary.breakdowns.length === 0 && (life.death || life.stderr))
        diary.breakdowns.push(`The process crashed or complained: ${life.death ?? ""} ${life.stderr}`);
      diary.refusedWrites += life.refusedWrites;
      diary.tree = life.tree;
    }
  }

  /** Resolves to whether nothing is left to do. */
  private async live() {
    const { life, diary } = this;
    const [stored] = await life.order("list", this.options());
    if (stored) diary.listed.push({ status: stored.status, inUse: stored.inUse });
    if (stored?.status === "paused") this.raiseCap();
    await life.order("open", stored?.id ?? null, this.options());
    if (!stored) await this.send({ type: "message", text: briefFor("r0") });
    else if (awaitsResume(life.tree)) await this.send({ type: "resume" });

    while (!this.leaving) {
      await sleep(10);
      if (life.isOver) throw new Died();
      this.attend();
      if (life.tree.status === "running" || life.pending + this.falling > 0) continue;
      if (awaitsResume(life.tree) || this.chores.length === 0) break;
      void this.doChore();
    }
    diary.closes.push(await life.order("close", this.leaving ?? "suspend", PATIENCE_MS / 2));
    const isOver = life.tree.status !== "running" && !awaitsResume(life.tree);
    if (!isOver || this.leaving) return false;
    // If a full disk kept the session's last events out of the journal, it is opened once more.
    return life.refusedWrites === 0 || this.isAllOnDisk();
  }

  private isAllOnDisk() {
    const { tree } = this.life;
    return isSameTree(journalOf(this.world, tree.sessionId).reduce(foldTree, emptyTree), tree);
  }

  private options(): SessionOptions {
    const { plan, world, api, diary, model } = this;
    const permissionMode = model.inPlanMode ? undefined : plan.settings.permissionMode;
    return {
      cwd: world.checkout,
      env: { ...world.env, ANTHROPIC_BASE_URL: api.url, ANTHROPIC_API_KEY: api.apiKey },
      interactive: plan.interactive,
      trust: true,
      ...RULES,
      allow: plan.hasAllowRules ? RULES.allow : [],
      settings: { ...plan.settings, maxCostUsd: diary.cap, permissionMode },
    };
  }

  /** Answers whatever waits for the user. */
  private attend() {
    const { life, diary, dice } = this;
    const { tree } = life;
    const isNew = (key: string) => !this.answered.has(key) && this.answered.add(key);
    for (const { requestId, detail } of tree.permissions.filter(({ requestId }) => isNew(requestId))) {
      const allows = dice.chance(0.75);
      if (allows) diary.allowed.push(...tokensIn(detail));
      const answer = allows
        ? ({ decision: "allow", scope: "once" } as const)
        : ({ decision: "deny" } as const);
      void this.send({ type: "answerPermission", requestId, answer });
    }
    if (!this.plan.interactive || life.pending > 0) return;
    if (isAtCap(tree)) void this.send({ type: "setCap", maxCostUsd: this.raiseCap() });
    else if (faulted(tree).length > 0) void this.send({ type: "resume" });
  }

  private raiseCap() {
    return (this.diary.cap *= 1.6);
  }

  private doChore() {
    const { agents, status, landing } = this.life.tree;
    const branches = agents.flatMap(({ worktree }) => worktree?.branch ?? []);
    const chore = this.chores.shift();
    if (chore === "retry" && status !== "completed") return this.send({ type: "resume" });
    if (chore === "land" && branches.length > 0)
      return this.send({ type: "land", branches, check: this.plan.check });
    if (chore === "undo" && landing.landed.length > 0) return this.send({ type: "undoLanding" });
  }

  private hear(event: JournalEvent, life: Life) {
    const { type, time, ...rest } = event;
    this.heardAt = Date.now();
    this.note(`${type} ${JSON.stringify(rest).slice(0, 400)}`);
    if (++this.events === MOST_EVENTS) this.breakDown("The session goes round in circles.");
    const nth = (this.counts.get(type) ?? 0) + 1;
    this.counts.set(type, nth);
    for (const strike of this.plan.strikes.filter((one) => one.after === type && one.nth === nth)) {
      this.falling++;
      void (async () => {
        if (strike.ms > 0) await sleep(strike.ms);
        if (life.isOver) return;
        this.note(`STRIKE ${strike.blow}`);
        if (await this.strike(strike).catch(() => false)) this.diary.blows.push(strike.blow);
      })().finally(() => this.falling--);
    }
  }

  /** Resolves to whether there was anything to strike. Kills and refused writes are counted when they happen. */
  private async strike({ blow, writes }: Strike): Promise<boolean> {
    const { life, dice, model } = this;
    const subagents = life.tree.agents.slice(1);
    const anyOf = (agents: typeof subagents) => (agents.length > 0 ? dice.pick(agents).agentId : undefined);
    const live = anyOf(subagents.filter(isLive));
    switch (blow) {
      case "kill":
        this.mayDie = true;
        life.kill();
        return false;
      case "kill-at-write":
        this.mayDie = true;
        return life.order("lightFuse", writes).then(() => false);
      case "full-disk":
        return life.order("refuseWrites", writes).then(() => false);
      case "kill-worker":
        // First, for the process may die before it answers.
        this.diary.blows.push(blow);
        if (!(await life.order("killWorker", writes)))
          this.diary.blows.splice(this.diary.blows.lastIndexOf(blow), 1);
        return false;
      case "reload":
      case "ctrl-c":
        this.leaving = blow === "reload" ? "suspend" : "interrupt";
        return true;
      case "interrupt":
      case "stop-all":
      case "stop-agent":
        if (blow === "stop-agent" && !live) return false;
        this.diary.blows.push(blow);
        await this.send(
          blow === "interrupt"
            ? { type: blow }
            : { type: "stop", taskId: blow === "stop-all" ? undefined : live },
        );
        return false;
      case "message-agent":
      case "message-coordinator": {
        const [text, to] = [model.token("message"), blow === "message-agent" ? anyOf(subagents) : undefined];
        const isTaken = await this.send({ type: "message", text, to });
        // With the disk full it is taken into memory alone, and the agent pauses and says so.
        if (isTaken && life.refusedWrites === 0) this.diary.messages.push(text);
        return isTaken;
      }
      case "move-to-background":
        return live !== undefined && this.send({ type: "background", agentId: live });
      case "plan-mode": {
        const isOn = await this.send({ type: "setPermissionMode", permissionMode: "plan" });
        return (model.inPlanMode ||= isOn && life.refusedWrites === 0);
      }
      case "type":
        this.world.type(`typed after ${this.events} events`);
        return true;
    }
  }

  /** Resolves to whether the session took the command. */
  private async send(command: Command) {
    const { life } = this;
    this.note(`SEND ${JSON.stringify(command)}`);
    try {
      await life.order("send", command);
      return true;
    } catch (error) {
      if (error instanceof Died) return false;
      const { message } = error as Error;
      this.note(`REFUSED ${message}`);
      const mayRefuse = /session is closed/.test(message) || command.type === "undoLanding";
      if (!mayRefuse && life.refusedWrites === 0) this.breakDown(`"${command.type}" failed: ${message}`);
      return false;
    }
  }

  private giveUpIfHung() {
    if (Date.now() - this.heardAt < PATIENCE_MS) return;
    const { agents, status } = this.life.tree;
    const states = agents.map(({ agentId, state, hold }) => `${agentId} ${state} ${hold?.reason ?? ""}`);
    this.breakDown(`It hangs, with the session ${status}: ${states.join("; ")}`);
  }

  private breakDown(what: string) {
    this.diary.breakdowns.push(what);
    this.life.kill();
  }

  private note(line: string) {
    this.diary.log.push(`${new Date().toISOString().slice(14, 23)} ${line}`);
  }
}
