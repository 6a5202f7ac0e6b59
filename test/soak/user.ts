/** The user, who sees one session through to its end, and the bad luck that they have on the way. */
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { SessionOptions } from "../../src/app/index.js";
import type { Command } from "../../src/protocol/commands.js";
import type { JournalEvent } from "../../src/protocol/events.js";
import type { CloseReason } from "../../src/protocol/session.js";
import { awaitsResume, pausedByFault } from "../../src/protocol/status.js";
import { foldTree } from "../../src/protocol/fold.js";
import { emptyTree, findAgent, isAtCap, isLive } from "../../src/protocol/tree.js";
import type { StandIn } from "../../src/stand-in/index.js";
import { Dice } from "./dice.js";
import { isLasting, type Endpoint } from "./endpoint.js";
import { attemptsOnDisk, isSameTree, journalOf, survivorsOf } from "./evidence.js";
import { Died, Life, PATIENCE_MS } from "./life.js";
import { briefFor, tokensIn, type Model } from "./model.js";
import type { Blow, Errand, Plan, Strike } from "./plan.js";
import { MODELS, otherProviders, setKeys } from "./providers.js";
import { apiKey } from "./secrets.js";
import { RULES, type World } from "./world.js";

const MOST_LIVES = 30;
const MOST_EVENTS = 5000;

/** What the user did and saw. */
export class Diary {
  /** The blows that found something to strike. */
  readonly blows: Blow[] = [];
  readonly errands: Errand[] = [];
  /** Each key that they replaced in a live session, and how many requests had begun by then. */
  readonly replacedKeys: { key: string; requests: number }[] = [];
  /** The agents that the endpoint had stopped when the user retried. */
  readonly retried: { agentId: string; runs: number }[] = [];
  /** By agent: how many times they saw it end. On a full disk, the stored journal may have fewer. */
  readonly runsSeen: Record<string, number> = {};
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
  /** Each event, command and error. */
  readonly log: string[] = [];
  refusedWrites = 0;
  lives = 0;
  tree = emptyTree;

  /** It is the cap, or what was spent or reserved when they lowered the cap below that. */
  constructor(public mostBilled: number) {}
}

export class User {
  readonly diary: Diary;
  private life!: Life;
  private readonly dice: Dice;
  private readonly counts = new Map<string, number>();
  private readonly answered = new Set<string>();
  /** The agents whose latest request failed. */
  private readonly unanswered = new Set<string>();
  /** What is left to do once the agents have ended. */
  private readonly chores: ("retry" | "leave" | "land" | "undo")[];
  private readonly errands: Errand[];
  private cap: number;
  private keys = 0;
  private events = 0;
  private heardAt = 0;
  private falling = 0;
  private leaving: CloseReason | undefined;
  private mayDie = false;

  constructor(
    private readonly plan: Plan,
    private readonly world: World,
    private readonly model: Model,
    private readonly endpoint: Endpoint,
    private readonly api: StandIn,
  ) {
    this.cap = plan.settings.maxCostUsd;
    this.diary = new Diary(this.cap);
    this.errands = [...plan.errands];
    this.dice = new Dice(`user ${plan.seed}`);
    this.chores = [
      ...(plan.retries ? (["retry"] as const) : []),
      ...(plan.errands.length > 0 ? (["leave"] as const) : []),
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
      this.world.pid = life.pid;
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
      if (life.tree.sessionId) diary.tree = life.tree;
    }
  }

  /** Resolves to whether the session was removed. */
  async pruneAtTheEnd() {
    const life = new Life(() => undefined);
    const { removed } = await life.order("prune", { env: this.world.env }).finally(() => life.leave());
    return removed.length > 0;
  }

  /** Resolves to whether nothing is left to do. */
  private async live() {
    const { life, diary } = this;
    const [known] = await life.order("list", { env: this.world.env });
    if (known && (this.hasWorktree() || !this.chores.includes("leave"))) await this.runErrands(known.status);
    const [stored] = await life.order("list", this.options());
    if (known && !stored) throw new Error("The session is no longer listed for its project.");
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
      if (this.isKeyRejected()) {
        // The session has failed, so they start it again with a new key.
        this.keys++;
        this.chores.unshift("retry");
        this.leaving = "suspend";
      }
      if (this.leaving || awaitsResume(life.tree) || this.chores.length === 0) break;
      void this.doChore();
    }
    diary.closes.push(await life.order("close", this.leaving ?? "suspend", PATIENCE_MS / 2));
    const isOver = life.tree.status !== "running" && !awaitsResume(life.tree);
    if (!isOver || this.leaving) return false;
    // If a full disk kept the session's last events out of the journal, it is opened once more.
    return life.refusedWrites === 0 || this.isAllOnDisk();
  }

  private hasWorktree() {
    return this.diary.tree.agents.some(({ worktree }) => worktree && existsSync(worktree.path));
  }

  private async runErrands(status: string) {
    const { life, world, diary } = this;
    // What a killed process had started may still be at work in the repository.
    if (this.errands.length > 0) await survivorsOf(world);
    for (const errand of this.errands.splice(0)) {
      // A session that has ended and left no work is rightly pruned, so that waits for the end.
      if (errand === "sessions-prune" && status !== "suspended" && !this.hasWorktree()) continue;
      // The repository knows of a session by its checkpoints. One that was cut off before its first has done nothing.
      if (errand === "move" && diary.tree.landing.checkpoints.length === 0) continue;
      this.note(`ERRAND ${errand}`);
      diary.errands.push(errand);
      if (errand === "move") world.move();
      if (errand === "worktree-prune") await world.pruneWorktrees();
      if (errand === "gc") await world.git(world.checkout, "gc", "-q", "--prune=now");
      if (errand === "sessions-prune") await life.order("prune", { env: world.env });
    }
  }

  private isAllOnDisk() {
    const { tree } = this.life;
    return isSameTree(journalOf(this.world, tree.sessionId).reduce(foldTree, emptyTree), tree);
  }

  private options(): SessionOptions {
    const { plan, world, api, model } = this;
    const permissionMode = model.inPlanMode ? undefined : plan.settings.permissionMode;
    const others = plan.dialect && otherProviders(api.url, this.keys);
    return {
      cwd: world.checkout,
      env: { ...world.env, ANTHROPIC_BASE_URL: api.url, ANTHROPIC_API_KEY: apiKey(0), ...others?.env },
      apiKeys: { anthropic: apiKey(this.keys), ...others?.apiKeys },
      interactive: plan.interactive,
      trust: true,
      ...RULES,
      allow: plan.hasAllowRules ? RULES.allow : [],
      settings: { ...plan.settings, ...others?.settings, maxCostUsd: this.cap, permissionMode },
    };
  }

  /** Answers whatever waits for the user. */
  private attend() {
    const { life, diary, dice } = this;
    const { tree } = life;
    const isNew = (key: string) => !this.answered.has(key) && this.answered.add(key);
    for (const { requestId, detail } of tree.permissions.filter(({ requestId }) => isNew(requestId))) {
      // What the user allows is theirs to answer for, so they never allow a look at a denied file.
      const allows = dice.chance(0.75) && ![...this.model.peeks].some((peek) => detail.includes(peek));
      if (allows) diary.allowed.push(...tokensIn(detail));
      const answer = allows
        ? ({ decision: "allow", scope: "once" } as const)
        : ({ decision: "deny" } as const);
      void this.send({ type: "answerPermission", requestId, answer });
    }
    if (!this.plan.interactive || life.pending > 0) return;
    if (isAtCap(tree)) void this.send({ type: "setCap", maxCostUsd: this.raiseCap() });
    else if (pausedByFault(tree).length === 0) return;
    else if (this.isKeyRejected()) void this.changeKey();
    else void this.send({ type: "resume" });
  }

  private raiseCap() {
    this.cap *= 1.6;
    this.diary.mostBilled = Math.max(this.diary.mostBilled, this.cap);
    return this.cap;
  }

  /** The new cap is about what has been billed, so that it falls below what is in flight. */
  private async lowerCap() {
    const { life, diary } = this;
    const maxCostUsd = Math.max(0.03, this.api.billed);
    if (maxCostUsd >= this.cap) return false;
    this.cap = maxCostUsd;
    if (!(await this.send({ type: "setCap", maxCostUsd }))) return false;
    const { costUsd, attempts } = life.tree;
    const exposed = attempts.reduce((sum, { reserved }) => sum + reserved.costUsd, costUsd);
    diary.mostBilled = Math.min(diary.mostBilled, Math.max(this.cap, exposed));
    return true;
  }

  private isKeyRejected() {
    return this.endpoint.rejected.has(apiKey(this.keys));
  }

  private async changeKey() {
    const key = apiKey(this.keys++);
    const isSet = await setKeys(this.plan, this.keys, (command) => this.send(command));
    const requests = Math.max(this.counts.get("request.started") ?? 0, attemptsOnDisk(this.world));
    if (isSet) this.diary.replacedKeys.push({ key, requests });
    return isSet;
  }

  private async retry() {
    const { tree } = this.life;
    const stopped = tree.agents.filter(
      ({ agentId, name = "r0", end }) =>
        end?.status === "failed" && isLasting(this.endpoint.faults, name) && this.unanswered.has(agentId),
    );
    if (await this.send({ type: "resume" }))
      this.diary.retried.push(...stopped.map(({ agentId, runs }) => ({ agentId, runs })));
  }

  private doChore() {
    const { agents, status, landing } = this.life.tree;
    const branches = agents.flatMap(({ worktree }) => worktree?.branch ?? []);
    const chore = this.chores.shift();
    if (chore === "retry" && status !== "completed") return this.retry();
    if (chore === "leave" && this.errands.length > 0) this.leaving = "suspend";
    if (chore === "land" && branches.length > 0)
      return this.send({ type: "land", branches, check: this.plan.check });
    if (chore === "undo" && landing.landed.length > 0) return this.send({ type: "undoLanding" });
  }

  private hear(event: JournalEvent, life: Life) {
    const { type, time, ...rest } = event;
    this.heardAt = Date.now();
    this.note(`${type} ${JSON.stringify(rest)}`);
    if (type === "agent.ended")
      this.diary.runsSeen[event.agentId] = findAgent(life.tree, event.agentId)!.runs;
    if (type === "request.ended") this.unanswered[event.fault ? "add" : "delete"](event.agentId);
    if (type === "agent.ended" || (type === "agent.state" && event.hold?.cause === "fault")) {
      const role = findAgent(life.tree, event.agentId)?.name ?? "r0";
      if (role in this.model.repeats) this.model.halted.add(role);
    }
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
      case "lower-cap":
        return this.lowerCap();
      case "switch-model":
        return this.send({ type: "setModel", model: this.dice.pick(MODELS) });
      case "change-key":
        return this.changeKey();
      case "revoke-key":
        this.endpoint.revoked.add(apiKey(this.keys));
        return true;
      case "outage":
        this.endpoint.outage = writes;
        if (dice.chance(0.4)) this.leaving = "suspend";
        return true;
    }
  }

  /** Resolves to whether the session took the command. */
  private async send(command: Command) {
    const { life } = this;
    this.note(`SEND ${JSON.stringify({ ...command, apiKey: undefined })}`);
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
