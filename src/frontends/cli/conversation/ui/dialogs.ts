import { parseKey } from "@earendil-works/pi-tui/dist/keys.js";
import { plural } from "../../../../protocol/format.js";
import { DOUBLE_CLICK_MS, TYPING_PAUSE_MS } from "../../../../protocol/request-display.js";
import { choiceForm, listForm, textForm, type Choice, type Form, type Option } from "./dialog-forms.js";
import { isPaste } from "./message-box.js";
import type { Page } from "./pager.js";
import { cut, paragraph, type Look } from "./text.js";

export interface Prompt {
  /** A function is asked at each frame. */
  title: string | (() => string);
  body?: (look: Look) => string[];
  /** An agent asks, so the user does not expect it, and Esc does not close it. */
  isRequest?: boolean;
  /** Withdraws the dialog, which then resolves to undefined. */
  signal?: AbortSignal;
}

interface OpenDialog extends Prompt {
  form: Form;
  cancel: () => void;
  /** An answer has consequences, so the dialog takes no key until the user has had time to see it. */
  isGuarded: boolean;
  hasFocus: boolean;
  /** Undefined while it is not on the screen. */
  shownAt?: number;
  /** The user has pressed Tab to answer it. */
  isWanted?: boolean;
  drawnBody?: { width: number; lines: string[] };
}

const TITLE_LINES = 3;

function drawTitle({ title }: Prompt, look: Look): string[] {
  return paragraph(typeof title === "string" ? title : title(), look, "bold");
}

/**
 * The questions that wait for the user, of which one is shown. Keys go to the message box until the dialog has been
 * on the screen for a moment, the typing has paused, and the box is empty. So keys typed ahead never answer it.
 */
export class Dialogs {
  /** The first is on the screen. */
  private waiting: OpenDialog[] = [];
  private lastTypedAt = -Infinity;
  private closedAt = -Infinity;

  constructor(
    private readonly changed: () => void,
    private readonly now = (): number => performance.now(),
  ) {}

  get isOpen(): boolean {
    return this.waiting.length > 0;
  }

  /** A dialog is open, or one has only just closed. */
  get isRecent(): boolean {
    return this.isOpen || this.now() - this.closedAt < DOUBLE_CLICK_MS;
  }

  get hasFocus(): boolean {
    return this.waiting[0]?.hasFocus ?? false;
  }

  async choose<T>(prompt: Prompt, choices: Choice<T>[]): Promise<T | undefined> {
    return (await this.open<T[]>(prompt, true, (answer) => choiceForm(choices, answer)))?.[0];
  }

  chooseMany<T>(prompt: Prompt, choices: Choice<T>[], ticked: T[] = []): Promise<T[] | undefined> {
    return this.open(prompt, true, (answer) => choiceForm(choices, answer, new Set(ticked)));
  }

  async confirm(prompt: Prompt, yes: string): Promise<boolean> {
    const choices = [
      { key: "y", label: yes, value: true },
      { key: "n", label: "cancel", value: false },
    ];
    return (await this.choose(prompt, choices)) ?? false;
  }

  pick<T>(prompt: Prompt, options: Option<T>[], first?: number): Promise<T | undefined> {
    return this.open(prompt, false, (answer) => listForm(options, answer, first));
  }

  ask(prompt: Prompt, initial = ""): Promise<string | undefined> {
    return this.open(prompt, false, (answer) => textForm(initial, answer));
  }

  /** Closes the dialog on the screen, unless it is an agent's request. Says whether it did. */
  cancel(): boolean {
    const [top] = this.waiting;
    if (!top || top.isRequest) return false;
    top.cancel();
    return true;
  }

  cancelAll(): void {
    for (const { cancel } of this.waiting) cancel();
  }

  /** Call this when something has covered the dialog, so that the user gets time to see it again. */
  hide(): void {
    for (const dialog of this.waiting)
      Object.assign(dialog, { shownAt: undefined, hasFocus: !dialog.isGuarded });
  }

  /** Call this for a key that something else has taken, since the keys that follow it are not meant as an answer. */
  noteTyping(): void {
    this.lastTypedAt = this.now();
  }

  /** Returns the keys that are for the message box. */
  handleInput(data: string): string[] {
    const [top] = this.waiting;
    const isTab = parseKey(data) === "tab";
    if (top?.isGuarded && isTab && !top.hasFocus) {
      top.isWanted = true;
      return [];
    }
    const isForForm = top?.hasFocus && !(top.isGuarded && isPaste(data));
    const typed = isForForm ? top.form.handleInput(data) : [data];
    if (typed || !top?.isGuarded) this.noteTyping();
    if (!typed) return [];
    if (top) Object.assign(top, { hasFocus: false, isWanted: false });
    return typed;
  }

  /** Draws the dialog, and gives it the keys if its time has come. Call it regularly while a dialog is open. */
  render(look: Look, height: number, isTyping: boolean): string[] {
    const [top] = this.waiting;
    if (!top) return [];
    const { paint } = look;
    const inner = { paint, width: look.width - 2 };
    const title = drawTitle(top, inner);
    // The rest of a long title is folded with the body, so that no part of it is hidden without a word.
    const restOfTitle = title.splice(TITLE_LINES);
    if (top.drawnBody?.width !== inner.width)
      top.drawnBody = { width: inner.width, lines: top.body?.(inner) ?? [] };
    // A long diff takes time to lay out, and that time does not count as time on the screen.
    this.updateFocus(top, isTyping);
    const whole = restOfTitle.concat(top.drawnBody.lines);
    const room = height - title.length - 1;
    const form = top.form.render(inner, Math.max(room - Math.min(whole.length, 4), 2), top.hasFocus);
    const kept = whole.length <= room - form.length ? whole.length : Math.max(room - form.length - 1, 0);
    const more = `… ${plural(whole.length - kept, "more line")}. Press Ctrl-O and read all of it.`;
    const hint = top.hasFocus
      ? `${top.form.hint} · Esc ${top.isRequest ? "interrupts" : "cancels"}`
      : isTyping
        ? "Finish your message, or press Tab to answer"
        : "One moment…";
    const gap = whole.length > 0 && whole.length + form.length + 2 <= room ? [""] : [];
    const lines = [
      ...title,
      ...gap,
      ...whole.slice(0, kept),
      ...(kept < whole.length ? [paint("yellow", cut(more, inner.width))] : []),
      ...gap,
      ...form,
      paint("dim", cut(hint, inner.width)),
    ];
    return lines.map((line) => `${paint(top.isRequest ? "yellow" : "cyan", "┃")} ${line}`);
  }

  /** All of the dialog on the screen, for the pager. */
  page(): Page | undefined {
    const [top] = this.waiting;
    if (!top?.isGuarded) return undefined;
    const draw = (look: Look): string[][] => [
      drawTitle(top, look),
      top.body?.(look) ?? [],
      top.form.render(look, Infinity, false),
    ];
    return { title: "Close this to answer", draw };
  }

  private updateFocus(dialog: OpenDialog, isTyping: boolean): void {
    const now = this.now();
    dialog.shownAt ??= now;
    if (dialog.hasFocus || now - dialog.shownAt < DOUBLE_CLICK_MS || (isTyping && !dialog.isWanted)) return;
    const pauseMs = dialog.isRequest && !dialog.isWanted ? TYPING_PAUSE_MS : DOUBLE_CLICK_MS;
    dialog.hasFocus = now - this.lastTypedAt >= pauseMs;
  }

  private open<T>(
    prompt: Prompt,
    isGuarded: boolean,
    formFor: (answer: (value: T) => void) => Form,
  ): Promise<T | undefined> {
    return new Promise((resolve) => {
      if (prompt.signal?.aborted) return resolve(undefined);
      const close = (value?: T): void => {
        prompt.signal?.removeEventListener("abort", cancel);
        this.waiting = this.waiting.filter((other) => other !== dialog);
        this.closedAt = this.now();
        this.changed();
        resolve(value);
      };
      const cancel = (): void => close();
      const dialog: OpenDialog = { ...prompt, form: formFor(close), cancel, isGuarded, hasFocus: !isGuarded };
      prompt.signal?.addEventListener("abort", cancel);
      // A request waits its turn. What the user has just asked for comes first.
      if (!prompt.isRequest) this.hide();
      this.waiting = prompt.isRequest ? [...this.waiting, dialog] : [dialog, ...this.waiting];
      this.changed();
    });
  }
}
