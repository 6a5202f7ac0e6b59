import { parseKey } from "@earendil-works/pi-tui/dist/keys.js";
import { listSessions, recentMessages, type SessionOptions } from "../../../app/index.js";
import { deferred, Semaphore } from "../../../platform/async.js";
import { messageOf, UsageError } from "../../../platform/errors.js";
import { COORDINATOR } from "../../../protocol/agent.js";
import type { Session } from "../../../protocol/session.js";
import { findAgent, labelOf, stateOf } from "../../../protocol/tree.js";
import { EXIT, type ExitCode } from "../common/exit.js";
import type { Paint, Style } from "../screen/output.js";
import { describeNotice } from "../screen/progress.js";
import { sanitizeLine } from "../screen/sanitize.js";
import { AgentList } from "./agent-list.js";
import type { CommandHost } from "./commands/command.js";
import { CurrentSession, isAtWork } from "./commands/current-session.js";
import { parseCommand } from "./commands/index.js";
import { pickSession } from "./commands/sessions.js";
import { cycleMode } from "./commands/settings.js";
import { stopTask } from "./commands/steering.js";
import { completer, expandMentions } from "./completions.js";
import { askForTrust, Requests } from "./requests.js";
import { SessionView } from "./session-view.js";
import { Dialogs } from "./ui/dialogs.js";
import type { MessageBox } from "./ui/message-box.js";
import { openPager, type Page } from "./ui/pager.js";
import type { Screen, View } from "./ui/screen.js";
import { cut, paragraph, type Look } from "./ui/text.js";
import type { EntryLook } from "./views/entries.js";
import { jobPage } from "./views/job.js";
import { drawActivity, drawStatusLine } from "./views/status.js";

/** Which session the conversation begins with. */
export type Opening = { kind: "new" | "latest" | "pick" } | { kind: "stored"; id: string };

const FRAME_MS = 100;
const HINT_MS = 2500;
/** Someone who has pressed no key for this long may be in another window, so a request rings the bell. */
const AWAY_MS = 10_000;

/** The conversation: it sends what the user types to a session as commands, and draws the session's events. */
export class Conversation implements View, CommandHost {
  readonly current: CurrentSession;
  readonly dialogs = new Dialogs(() => this.screen.requestRender());
  private readonly requests = new Requests(this.dialogs, (error) => this.report(error));
  private readonly agents = new AgentList((action, agentId) =>
    this.attempt(() => {
      if (action === "open") return this.openAgent(agentId);
      return action === "stop" ? stopTask(this, agentId) : this.current.send({ type: action, agentId });
    }),
  );
  private readonly ending = deferred<ExitCode>();
  private readonly pages = new Semaphore(1);
  private view: SessionView | undefined;
  private unsubscribe: (() => void) | undefined;
  private sending: string[] = [];
  /** `key` is the key that quits if it is pressed again while the hint shows. */
  private hint: { text: string; until: number; key?: string } | undefined;
  private hasHistory = false;
  private runningCommands = 0;
  private lastKeyAt = performance.now();

  constructor(
    private readonly screen: Screen,
    private readonly box: MessageBox,
    private readonly paint: Paint,
    options: SessionOptions,
    readonly signal: AbortSignal,
  ) {
    this.current = new CurrentSession(options, (session) => this.follow(session));
    const complete = completer(this.current);
    box.completeWith((word) =>
      complete(word).catch((error: unknown) => (this.showHint(messageOf(error)), [])),
    );
    box.onSend = (text) => this.submit(text);
  }

  get project(): SessionOptions {
    return this.current.options;
  }

  get shown(): string {
    return this.view?.shown ?? COORDINATOR;
  }

  /** Resolves when the user quits. The session is then still open. */
  async run(opening: Opening): Promise<ExitCode> {
    const timer = setInterval(() => this.tick(), FRAME_MS);
    this.screen.show(this);
    const interrupted = (): void => this.quit(EXIT.interrupted);
    this.signal.addEventListener("abort", interrupted);
    if (this.signal.aborted) interrupted();
    else this.begin(opening).catch(this.ending.reject);
    try {
      return await this.ending.promise;
    } finally {
      clearInterval(timer);
      this.unsubscribe?.();
      this.requests.update(undefined);
      this.dialogs.cancelAll();
    }
  }

  quit(code: ExitCode = EXIT.completed): void {
    this.ending.resolve(code);
  }

  say(text: string, style?: Style): void {
    this.print((look) => paragraph(text, look, style));
  }

  print(draw: (look: Look) => string[]): void {
    if (this.view) this.view.print(draw(this.look()));
    else this.screen.print(["", ...draw(this.look())]);
  }

  async page(page: Page): Promise<void> {
    await this.pages.run(() => {
      this.dialogs.hide();
      return openPager(this.screen, this.paint, page);
    });
  }

  openAgent(agentId: string): void {
    const { tree } = this.current;
    const agent = findAgent(tree, agentId);
    // A job has no conversation, and takes no message.
    if (agent?.path === "job") this.attempt(() => this.page(jobPage(tree, agent)));
    else this.view?.open(agentId);
  }

  render(width: number, height: number): string[] {
    const { box, dialogs, agents, view, sending } = this;
    const { tree } = this.current;
    const [look, now] = [this.look(), Date.now()];
    const agent = findAgent(tree, this.shown);
    const dialog = dialogs.render(
      look,
      Math.max(height - 5, 6),
      !box.isEmpty || agents.selected !== undefined,
    );
    const isElsewhere = agent && this.shown !== COORDINATOR;
    box.focused = !dialogs.hasFocus && agents.selected === undefined;
    box.recipient = isElsewhere ? cut(sanitizeLine(labelOf(agent)), width - 10) : "";
    box.placeholder =
      agent && (isElsewhere ? "Message this agent. Esc goes back" : "Message the coordinator");
    const status = box.isShowingAutocomplete() ? [] : [drawStatusLine(tree, agent, this.hint?.text, look)];
    const input = [...box.render(width), ...status];
    const activity = dialogs.isOpen
      ? []
      : drawActivity({ tree, agent, openCalls: view?.openCalls ?? [], sending }, look, now);
    const above = [...(activity.length > 0 ? ["", ...activity] : []), "", ...dialog];
    const room = height - input.length - above.length;
    const share = agents.selected === undefined ? Math.floor(height * 0.35) : Math.floor(height * 0.6);
    const list = agents.render(tree, look, Math.min(room, dialogs.isOpen ? 1 : share), now);
    return [...(view?.render(room - list.length) ?? []), ...above, ...input, ...list];
  }

  handleInput(data: string): void {
    const { box, dialogs, agents } = this;
    const key = parseKey(data);
    const isRepeat = key !== undefined && this.hint?.key === key;
    this.hint = undefined;
    this.lastKeyAt = performance.now();
    if (!dialogs.hasFocus && key !== "tab") dialogs.noteTyping();
    if (key === "ctrl+c") return isRepeat ? this.quit(EXIT.interrupted) : this.pressCtrlC();
    if (key === "ctrl+d" && box.isEmpty) {
      if (isRepeat || !isAtWork(this.current.tree)) return this.quit();
      return this.showHint("Agents are at work. Ctrl-D again stops them and quits.", key);
    }
    if (key === "ctrl+z") return this.suspend();
    if (key === "ctrl+l") return this.screen.clearScreen();
    if (key === "ctrl+o") return this.attempt(() => this.readAll());
    if (key === "shift+tab") return this.attempt(() => cycleMode(this));
    if (box.isShowingAutocomplete() && (key === "escape" || key === "tab")) return box.handleInput(data);
    if (!dialogs.hasFocus && agents.handleInput(data, this.current.tree)) return;
    if (key === "escape") return this.pressEscape();
    for (const typed of dialogs.handleInput(data)) this.type(typed);
  }

  private type(data: string): void {
    const { box } = this;
    const key = parseKey(data);
    if (key === "down" && box.isEmpty && !this.dialogs.isOpen) {
      if (this.agents.enter(this.current.tree, this.shown)) return;
    }
    if (key === "up" && box.isEmpty && !this.hasHistory) {
      // The stored sessions are read only now, so that they cannot delay the first prompt.
      this.hasHistory = true;
      return this.attempt(async () => {
        box.rememberEarlier(await recentMessages(this.project));
        if (box.isEmpty) box.handleInput(data);
      });
    }
    const expectsAnswer = this.dialogs.isRecent || this.runningCommands > 0;
    if (key === "enter" && expectsAnswer && /^\w$/.test(box.getText())) {
      box.setText("");
      return this.showHint("That was typed too soon to count as an answer. Answer again.");
    }
    box.handleInput(data);
  }

  private pressEscape(): void {
    if (this.dialogs.cancel()) return;
    if (this.shown !== COORDINATOR) this.openAgent(COORDINATOR);
    else if (!this.interrupt() && isAtWork(this.current.tree))
      this.showHint("Only background work is running. /stop ends it.");
  }

  private pressCtrlC(): void {
    this.agents.selected = undefined;
    if (this.dialogs.cancel()) return;
    if (this.box.isEmpty) this.interrupt();
    else this.box.discard();
    this.showHint("Ctrl-C again quits.", "ctrl+c");
  }

  /** Ends the user's landing, or else the coordinator's step. Says whether either was under way. */
  private interrupt(): boolean {
    const { current } = this;
    const { tree } = current;
    if (tree.landing.landings.some(({ outcome, by }) => !outcome && by === "user")) {
      this.attempt(() => current.send({ type: "cancelLanding" }));
      return true;
    }
    const coordinator = findAgent(tree, COORDINATOR);
    const isWorking = coordinator && ["running", "waiting", "queued"].includes(stateOf(tree, coordinator));
    if (!isWorking && this.sending.length === 0) return false;
    this.attempt(async () => {
      // A message that is still on its way is interrupted too.
      await current.inTurn(() => Promise.resolve());
      if (!current.session) return;
      await current.send({ type: "interrupt" });
      this.say("Interrupted. Say what to do next.", "yellow");
    });
    return true;
  }

  private suspend(): void {
    this.screen.suspend();
    this.dialogs.hide();
  }

  private async readAll(): Promise<void> {
    const page = this.dialogs.page() ?? (await this.view?.page());
    if (page) await this.page(page);
  }

  private submit(text: string): void {
    const found = parseCommand(text);
    if (found) {
      this.print((look) => paragraph(text, look, "dim", `${look.paint("dim", "›")} `));
      this.runningCommands++;
      return this.attempt(async () => {
        try {
          await found.command.run(this, found.argument);
        } finally {
          this.runningCommands--;
        }
      });
    }
    const to = this.shown === COORDINATOR ? undefined : this.shown;
    this.sending = [...this.sending, text];
    this.attempt(async () => {
      try {
        await this.current.start(async () => {
          return { type: "message", text, to, context: await expandMentions(text, this.current) };
        });
      } catch (error) {
        this.box.restore(text);
        throw error;
      } finally {
        this.sending = this.sending.slice(1);
      }
    });
  }

  private async begin(opening: Opening): Promise<void> {
    const { current } = this;
    const { cwd, env, trust } = current.options;
    const trusted = current.inTurn(async () => {
      const { withheld } = await current.readSetup();
      this.screen.requestRender();
      if (trust !== undefined || withheld.length === 0) return;
      current.options = {
        ...current.options,
        trust: await askForTrust(this.dialogs, current.options, withheld),
      };
      await current.readSetup();
    });
    const latest = async (): Promise<string> => {
      const [session] = await listSessions({ cwd, env });
      if (!session) throw new UsageError('This folder has no session to continue. Run "skein" to start one.');
      return session.id;
    };
    // The stored session takes its turn at once, so that a message typed ahead goes to it and starts no other.
    const resumed =
      opening.kind === "stored"
        ? current.resume(opening.id)
        : opening.kind === "latest" && current.resume(latest);
    await Promise.all([trusted, resumed]);
    if (opening.kind === "pick") this.attempt(() => pickSession(this));
  }

  private follow(session: Session | undefined): void {
    this.unsubscribe?.();
    this.view?.close();
    this.agents.selected = undefined;
    const print = (lines: string[]): void => this.screen.print(lines);
    const view = (this.view = session && new SessionView(session, () => this.look(), print));
    this.requests.update(session);
    if (!session || !view) return;
    for (const notice of session.tree.notices)
      if (notice.at >= this.current.openedAt) view.say(describeNotice(notice));
    this.unsubscribe = session.subscribe((event) => {
      view.take(event);
      const isFirstRequest = event.type.endsWith(".asked") && !this.dialogs.isOpen;
      if (isFirstRequest && performance.now() - this.lastKeyAt > AWAY_MS) this.screen.terminal.write("\x07");
      if (/^(permission|question|session)\./.test(event.type)) this.requests.update(session);
      // Other agents' progress waits for the next tick, so that many agents cause no more frames than one.
      if (!("agentId" in event) || event.agentId === view.shown) this.screen.requestRender();
    });
  }

  private tick(): void {
    const hadHint = this.hint !== undefined;
    if (this.hint && this.hint.until < performance.now()) this.hint = undefined;
    const { tree } = this.current;
    const isMoving = isAtWork(tree) || Date.now() - tree.updatedAt < 3 * FRAME_MS;
    if (!this.screen.hasPage && (hadHint || isMoving || this.dialogs.isOpen)) this.screen.requestRender();
  }

  private showHint(text: string, key?: string): void {
    this.hint = { text: sanitizeLine(text), key, until: performance.now() + HINT_MS };
  }

  /** Runs something that the user asked for. An error is shown, and the conversation goes on. */
  private attempt(work: () => Promise<void> | void): void {
    void (async () => work())()
      .catch((error: unknown) => this.report(error))
      .finally(() => this.screen.requestRender());
  }

  private report(error: unknown): void {
    this.say(messageOf(error), "red");
  }

  private look(): EntryLook {
    const { tree } = this.current;
    const cwd = findAgent(tree, this.shown)?.cwd ?? tree.cwd;
    return { width: this.screen.width, paint: this.paint, cwd, isFolded: true };
  }
}
