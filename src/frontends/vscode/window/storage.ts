import { createHash } from "node:crypto";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as vscode from "vscode";
import { Semaphore } from "../../../platform/async.js";
import { unlessMissing } from "../../../platform/errors.js";
import { rename } from "../../../platform/storage/files.js";
import { afterRestart, WindowRecord, type SessionList } from "./window-record.js";

/**
 * Stores values that must outlive this extension host. The editor's `workspaceState` would lose them: a window
 * that becomes multi-root is a new workspace, and in a browser it can start with empty state.
 */
export class Storage {
  private readonly lock = new Semaphore(1);
  /** The first folder identifies the window, because it stays first when other folders are added. */
  private readonly firstFolder = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? "";

  readonly window: WindowRecord;

  constructor(private readonly dir: string) {
    this.window = new WindowRecord(dir, this.firstFolder);
  }

  /** The sessions that this window had open. Version 1 stored one session for each folder. */
  async lastSessions(showSidebar: () => void): Promise<SessionList> {
    const key = this.windowKey("session");
    const old = await this.read<{ id: string; running: boolean; editorPid: number; seenAt: number }>(key);
    if (!old) return this.window.inherit(showSidebar);
    await this.write(key, undefined);
    return afterRestart({ ...old, sessions: [old], current: old.id });
  }

  /** A key that windows on other folders do not share. */
  windowKey(name: string): string {
    return `${name} ${this.firstFolder}`;
  }

  read<T>(key: string): Promise<T | undefined> {
    return this.lock.run(async () => {
      const text = await unlessMissing(readFile(this.fileOf(key), "utf8"));
      return text ? (JSON.parse(text) as T) : undefined;
    });
  }

  write(key: string, value: unknown): Promise<void> {
    return this.lock.run(async () => {
      const file = this.fileOf(key);
      if (value === undefined) return rm(file, { force: true });
      await mkdir(this.dir, { recursive: true });
      await writeFile(`${file}.${process.pid}`, JSON.stringify(value), { mode: 0o600 });
      await rename(`${file}.${process.pid}`, file);
    });
  }

  private fileOf(key: string): string {
    return join(this.dir, `${createHash("sha256").update(key).digest("hex").slice(0, 16)}.v1.json`);
  }
}
