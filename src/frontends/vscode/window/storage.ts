import { createHash } from "node:crypto";
import { mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as vscode from "vscode";
import { Semaphore } from "../../../platform/async.js";
import { unlessMissing } from "../../../platform/errors.js";

/**
 * What must outlive this extension host. The editor's `workspaceState` will not do: a window that becomes
 * multi-root is a new workspace, and in a browser it can start with none.
 */
export class Storage {
  private readonly turns = new Semaphore(1);

  constructor(private readonly dir: string) {}

  /** A key for this window's own value. Its first folder stays first when others are added. */
  static ofWindow(name: string): string {
    return `${name} ${vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? ""}`;
  }

  read<T>(key: string): Promise<T | undefined> {
    return this.turns.run(async () => {
      const text = await unlessMissing(readFile(this.fileOf(key), "utf8"));
      return text ? (JSON.parse(text) as T) : undefined;
    });
  }

  write(key: string, value: unknown): Promise<void> {
    return this.turns.run(async () => {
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
