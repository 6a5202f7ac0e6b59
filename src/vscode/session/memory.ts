import type * as vscode from "vscode";
import type { Tree } from "../../protocol/tree.js";

const LAST = "skein.lastSession.v1";
const DEMOS = "skein.demos.v1";
const HEARTBEAT_MS = 30_000;
/** A longer gap was no reload: the window was closed, and opened again later. */
const RELOAD_MS = 90_000;

interface Last {
  id: string;
  cwd: string;
  running: boolean;
  /** The editor's process, which outlives a reload but not a restart. */
  editorPid: number;
  seenAt: number;
}

/**
 * What the next extension host needs to know. It is written ahead of time, since nothing can be stored once
 * the editor has begun to shut this one down.
 */
export class SessionMemory implements vscode.Disposable {
  private heartbeat: NodeJS.Timeout | undefined;
  private noted: string | undefined;

  constructor(private readonly context: Pick<vscode.ExtensionContext, "workspaceState" | "globalState">) {}

  get last(): Last | undefined {
    return this.context.workspaceState.get<Last>(LAST);
  }

  wasJustOpen(): boolean {
    return this.last?.editorPid === process.ppid && Date.now() - this.last.seenAt < RELOAD_MS;
  }

  wasJustRunning(): boolean {
    return this.wasJustOpen() && this.last?.running === true;
  }

  note({ sessionId: id, cwd, status }: Tree): void {
    const running = status === "running";
    if (this.noted === `${id} ${running}`) return;
    this.noted = `${id} ${running}`;
    const write = (): void => {
      const last: Last = { id, cwd, running, editorPid: process.ppid, seenAt: Date.now() };
      void this.context.workspaceState.update(LAST, last);
    };
    this.dispose();
    this.heartbeat = setInterval(write, HEARTBEAT_MS);
    write();
  }

  async forget(): Promise<void> {
    this.dispose();
    this.noted = undefined;
    await this.context.workspaceState.update(LAST, undefined);
  }

  /** A demo must go on with its script, never with the user's key. */
  demoDirOf(id: string): string | undefined {
    return this.demos[id];
  }

  async rememberDemo(id: string, dir: string): Promise<void> {
    await this.context.globalState.update(DEMOS, { ...this.demos, [id]: dir });
  }

  dispose(): void {
    clearInterval(this.heartbeat);
  }

  private get demos(): Record<string, string> {
    return this.context.globalState.get(DEMOS, {});
  }
}
