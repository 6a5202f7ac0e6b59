import { createHash } from "node:crypto";
import { openAsBlob } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative, sep } from "node:path";
import { snapshotRefs } from "../../features/worktrees/index.js";
import { abortable } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import type { Git } from "../../platform/git/git.js";
import { nulTerminated, withIndex } from "../../platform/git/trees.js";
import { UPLOAD_USE_MS } from "./api.js";
import { BUNDLE_NAME, SCRIPT, SCRIPT_NAME } from "./container.js";
import type { RemoteContext } from "./context.js";

/** With fixed dates, the same files make the same commit, which is then uploaded only once. */
const FIXED_DATES = { GIT_AUTHOR_DATE: "@946684800 +0000", GIT_COMMITTER_DATE: "@946684800 +0000" };

/** What would leave the machine. */
export interface PackedProject {
  /** The commit to upload. */
  sent: string;
  files: number;
  bytes: number;
  withheld: string[];
}

/** Makes a commit with no parent from the files of `source` that this agent may read and git does not ignore. */
export function packProject(context: RemoteContext, agentId: string, source: string): Promise<PackedProject> {
  const { gate, store, checkout } = context;
  return withIndex(store.repository.git, async (git) => {
    await git.run(["read-tree", source]);
    const [listing, ignored] = await Promise.all([
      git.run(["ls-tree", "-r", "-l", "-z", "--full-tree", source]),
      ignoredIn(git),
    ]);
    // Names are read as Latin-1, so that one which is not UTF-8 goes back to git unchanged.
    const entries = listing.stdout
      .toString("latin1")
      .split("\0")
      .slice(0, -1)
      .map((line) => {
        const tab = line.indexOf("\t");
        const raw = line.slice(tab + 1);
        const bytes = Number(line.slice(0, tab).split(/ +/)[3]) || 0;
        return { raw, bytes, path: Buffer.from(raw, "latin1").toString() };
      });
    const candidates = entries.flatMap(({ path }) => (ignored.has(path) ? [] : join(checkout, path)));
    const readable = await gate.readable(agentId, candidates);
    const going = new Set(readable.map((path) => relative(checkout, path).split(sep).join("/")));
    const withheld = entries.filter(({ path }) => !going.has(path));
    const input = Buffer.from(nulTerminated(withheld.map(({ raw }) => raw)), "latin1");
    if (withheld.length > 0) await git.run(["update-index", "--force-remove", "-z", "--stdin"], { input });
    const sent = await git.with(FIXED_DATES).commitTree(await git.text(["write-tree"]), [], "The project");
    await keepCommit(context, sent);
    return {
      sent,
      files: entries.length - withheld.length,
      bytes: entries.reduce((sum, { path, bytes }) => sum + (going.has(path) ? bytes : 0), 0),
      withheld: withheld.map(({ path }) => path),
    };
  });
}

/** The files in the index that match the user's ignore rules, such as one that was added with `--force`. */
export async function ignoredIn(git: Git): Promise<Set<string>> {
  return new Set(await git.fields(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]));
}

/** Gives the commit a ref, which keeps it from garbage collection and lets git bundle it. Returns the ref. */
async function keepCommit({ store, journal }: RemoteContext, commit: string): Promise<string> {
  const ref = snapshotRefs(journal.tree.sessionId) + commit;
  await store.refs.set({ [ref]: commit });
  return ref;
}

/** Tracks what the session has put on the service. Each file is uploaded once, and deleted when nobody needs it. */
export class UploadCache {
  private readonly uploading = new Map<string, Promise<string>>();
  private readonly deleting = new Map<string, Promise<void>>();

  constructor(private readonly context: RemoteContext) {}

  /** The ids of the files that a remote session starts with, by name. */
  async filesFor(sent: string, signal: AbortSignal): Promise<Record<string, string>> {
    const bundle = this.once(sent, () => this.uploadBundle(sent));
    const bundleId = await abortable(bundle, signal);
    const version = createHash("sha256").update(SCRIPT).digest("hex").slice(0, 12);
    const script = this.once(version, () => this.upload(SCRIPT_NAME, new Blob([SCRIPT])));
    return { [BUNDLE_NAME]: bundleId, [SCRIPT_NAME]: await abortable(script, signal) };
  }

  /** Drops uploads that the service turns out not to have. */
  forget(fileIds: string[]): void {
    for (const id of fileIds) void this.delete(id, "deleteFile", this.context.closing);
  }

  /** Deletes finished remote sessions, and with `uploads` the uploaded files too. Failures are retried next time. */
  async sweep(uploads: boolean, signal: AbortSignal): Promise<void> {
    const { journal, api } = this.context;
    if (uploads) await abortable(Promise.allSettled(this.uploading.values()), signal).catch(() => undefined);
    const { remote } = journal.tree;
    const files = uploads ? remote.uploads.filter(({ key }) => key.startsWith(`${api.address} `)) : [];
    // This service would answer 404 for another service's session, which would look like a successful deletion.
    const elsewhere = Object.values(remote.postings).flatMap(({ address, remoteId }) =>
      address === api.address ? [] : (remoteId ?? []),
    );
    // The sweep that started a deletion waits for it, so this one need not.
    const sessions = remote.litter.filter((id) => !this.deleting.has(id) && !elsewhere.includes(id));
    await Promise.all([
      ...sessions.map((id) => this.delete(id, "deleteSession", signal)),
      ...files.map(({ fileId }) => this.delete(fileId, "deleteFile", signal)),
    ]);
  }

  private async uploadBundle(sent: string): Promise<string> {
    const folder = await mkdtemp(join(tmpdir(), "skein-bundle-"));
    try {
      const file = join(folder, "bundle");
      const ref = await keepCommit(this.context, sent);
      await this.context.store.repository.git.run(["bundle", "create", "--quiet", file, ref]);
      return await this.upload(BUNDLE_NAME, await openAsBlob(file));
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  private upload(name: string, content: Blob): Promise<string> {
    return this.context.api.upload(name, content, this.context.closing).catch((error: unknown) => {
      (error as Error).message = `The upload failed. ${messageOf(error)}`;
      throw error;
    });
  }

  private delete(id: string, how: "deleteSession" | "deleteFile", signal: AbortSignal): Promise<void> {
    const { journal, api, closing } = this.context;
    return joinOrStart(this.deleting, id, async () => {
      try {
        await journal.flush();
        await api[how](id, { signal });
        journal.record({ type: "remote.removed", id });
      } catch (error) {
        const text = `${id} is still on ${api.address}, and is deleted when this session is next opened. ${messageOf(error)}`;
        if (!closing.aborted) journal.notice("warning", text);
      }
    });
  }

  private async once(content: string, upload: () => Promise<string>): Promise<string> {
    const { journal, api } = this.context;
    const key = `${api.address} ${content}`;
    const usable = journal.tree.remote.uploads.findLast(
      (one) => one.key === key && Date.now() - one.at < UPLOAD_USE_MS && !this.deleting.has(one.fileId),
    );
    if (usable) return usable.fileId;
    return joinOrStart(this.uploading, key, async () => {
      const fileId = await upload();
      journal.record({ type: "remote.uploaded", key, fileId });
      return fileId;
    });
  }
}

function joinOrStart<T>(running: Map<string, Promise<T>>, key: string, start: () => Promise<T>): Promise<T> {
  const work = running.get(key) ?? start().finally(() => running.delete(key));
  running.set(key, work);
  return work;
}
