import * as vscode from "vscode";
import type { Tree } from "../../../protocol/tree.js";
import type { Reporter } from "../window/reporter.js";
import { Storage } from "../window/storage.js";

const HEARTBEAT_MS = 30_000;
/** A longer gap was no reload: the window was closed, and opened again later. */
const RELOAD_MS = 90_000;

interface Last {
  id: string;
  running: boolean;
  /** The editor's process, which outlives a reload but not a restart. */
  editorPid: number;
  seenAt: number;
}

/** What the next extension host needs to know. It is written ahead, as that host may start before this one ends. */
export class SessionMemory implements vscode.Disposable {
  private readonly key = Storage.ofWindow("session");
  private heartbeat: NodeJS.Timeout | undefined;
  private noted: string | undefined;

  constructor(
    private readonly storage: Storage,
    private readonly reporter: Reporter,
  ) {}

  /** The session that this window had last. `cutOff`: it was running until a reload a moment ago. */
  async recall(): Promise<{ id: string; reloaded: boolean; cutOff: boolean } | undefined> {
    const last = await this.storage.read<Last>(this.key);
    if (!last) return undefined;
    const reloaded = last.editorPid === process.ppid && Date.now() - last.seenAt < RELOAD_MS;
    return { id: last.id, reloaded, cutOff: reloaded && last.running };
  }

  note({ sessionId: id, status }: Tree): void {
    const running = status === "running";
    if (this.noted === `${id} ${running}`) return;
    this.dispose();
    this.noted = `${id} ${running}`;
    const write = (): void => {
      const last: Last = { id, running, editorPid: process.ppid, seenAt: Date.now() };
      this.storage.write(this.key, last).catch((error: unknown) => this.reporter.log.warn(String(error)));
    };
    this.heartbeat = setInterval(write, HEARTBEAT_MS);
    write();
  }

  async forget(): Promise<void> {
    this.dispose();
    await this.storage.write(this.key, undefined);
  }

  /** A demo must go on with its script, never with the user's key. */
  demoDirOf(id: string): Promise<string | undefined> {
    return this.storage.read(`demo ${id}`);
  }

  rememberDemo(id: string, dir: string): Promise<void> {
    return this.storage.write(`demo ${id}`, dir);
  }

  dispose(): void {
    clearInterval(this.heartbeat);
    this.noted = undefined;
  }
}
