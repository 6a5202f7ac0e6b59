import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { DOUBLE_CLICK_MS, TYPING_PAUSE_MS } from "../../../protocol/request-display.js";
import type { Terminal } from "./output.js";

const CTRL_C = 0x03;
const CTRL_Z = 0x1a;

/**
 * Holds the keyboard for as long as a session runs. What is typed between prompts is dropped, so that it
 * neither scrambles the tree nor answers a request that the user has not seen.
 */
export class Keyboard {
  private isOpen = true;
  private lastDroppedAt = -Infinity;

  /** Undefined if there is no terminal to ask in. */
  static open(terminal: Terminal, onCtrlC: () => void): Keyboard | undefined {
    return terminal.input.isTTY && terminal.err.isTerminal ? new Keyboard(terminal, onCtrlC) : undefined;
  }

  private constructor(
    private readonly terminal: Terminal,
    private readonly onCtrlC: () => void,
  ) {
    // After a hangup every terminal call fails. The SIGHUP handler shuts down, so the errors are ignored.
    terminal.input.on("error", () => undefined);
    this.hold();
  }

  /**
   * Returns the function that reads the lines of one dialog. Its first prompt appears only after a pause in the
   * typing, so that neither the rest of a sentence nor a repeat of the last answer can answer it.
   */
  reader(signal: AbortSignal): (prompt: string) => Promise<string | undefined> {
    let paused: Promise<void> | undefined;
    return async (prompt) => {
      await (paused ??= this.pause(signal));
      return this.readLine(prompt, signal);
    };
  }

  close(): void {
    this.isOpen = false;
    this.release();
  }

  private async pause(signal: AbortSignal): Promise<void> {
    for (let left = DOUBLE_CLICK_MS; left > 0 && !signal.aborted;) {
      await sleep(left, undefined, { signal }).catch(() => undefined);
      // Node runs timers before I/O, so yield once to let pending keystrokes be read.
      await new Promise(setImmediate);
      left = this.lastDroppedAt + TYPING_PAUSE_MS - performance.now();
    }
  }

  /** One line, trimmed. Undefined after Ctrl-D, or once `signal` aborts. */
  private async readLine(prompt: string, signal: AbortSignal): Promise<string | undefined> {
    if (signal.aborted || !this.isOpen) return undefined;
    const { input, err } = this.terminal;
    this.release();
    const reader = createInterface({ input, output: err.stream, terminal: true, prompt, signal });
    const line = await new Promise<string | undefined>((resolve) => {
      reader.once("line", resolve).once("close", () => resolve(undefined));
      reader.on("SIGINT", this.onCtrlC).on("SIGCONT", () => reader.prompt());
      reader.on("error", () => resolve(undefined)).prompt();
    });
    reader.close();
    if (this.isOpen) this.hold();
    if (line === undefined) err.say();
    return line?.trim();
  }

  private hold(): void {
    this.terminal.input.setRawMode(true).on("data", this.onKeys).resume();
  }

  private release(): void {
    this.terminal.input.off("data", this.onKeys).setRawMode(false).pause();
  }

  /** Raw mode turns off the terminal's own handling of Ctrl-C and Ctrl-Z. */
  private readonly onKeys = (keys: Buffer): void => {
    this.lastDroppedAt = performance.now();
    if (keys.includes(CTRL_C)) return this.onCtrlC();
    if (!keys.includes(CTRL_Z) || process.platform === "win32") return;
    this.release();
    process.once("SIGCONT", () => this.isOpen && this.hold());
    process.kill(process.pid, "SIGTSTP");
  };
}
