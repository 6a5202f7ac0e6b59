import { openAsBlob } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  advanceBranch,
  commitWork,
  snapshotRefs,
  type WorktreeStore,
} from "../../features/worktrees/index.js";
import type { Settings } from "../../kernel/setup/settings.js";
import type { Git } from "../../platform/git/git.js";
import {
  amend,
  differences,
  mergeOnto,
  nulTerminated,
  stage,
  withIndex,
  type Difference,
} from "../../platform/git/trees.js";
import type { Posting } from "../../protocol/remote.js";
import type { Arrival, Freight, Parcel } from "./context.js";
import { leadsOut } from "./permissions.js";

/** So that the same files make the same commit, which is then uploaded once. */
const TIMELESS = { GIT_AUTHOR_DATE: "@946684800 +0000", GIT_COMMITTER_DATE: "@946684800 +0000" };
/** No name may stand for `.git`, on any system. */
const GUARDED = ["-c", "core.protectNTFS=true", "-c", "core.protectHFS=true"];
const GITLINK = "160000";

/** Code on its way to and from the service. The user's index, branch and files are never touched. */
export class GitFreight implements Freight {
  private readonly git: Git;

  constructor(
    private readonly store: WorktreeStore,
    private readonly sessionId: string,
    private readonly settings: () => Settings,
  ) {
    this.git = store.repository.git;
  }

  pack(source: string, readable: (paths: string[]) => Promise<string[]>): Promise<Parcel> {
    return withIndex(this.git, async (git) => {
      await git.run(["read-tree", source]);
      const [listing, ignored] = await Promise.all([
        git.run(["ls-tree", "-r", "-l", "-z", "--full-tree", source]),
        ignoredIn(git),
      ]);
      // As Latin-1, so that a name which is not UTF-8 goes back to git unharmed.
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
      const going = new Set(
        await readable(entries.map(({ path }) => path).filter((path) => !ignored.has(path))),
      );
      const withheld = entries.filter(({ path }) => !going.has(path));
      const input = Buffer.from(nulTerminated(withheld.map(({ raw }) => raw)), "latin1");
      if (withheld.length > 0) await git.run(["update-index", "--force-remove", "-z", "--stdin"], { input });
      const sent = await git.with(TIMELESS).commitTree(await git.text(["write-tree"]), [], "The project");
      await this.store.refs.set({ [this.refOf(sent)]: sent });
      return {
        sent,
        files: entries.length - withheld.length,
        bytes: entries.reduce((sum, { path, bytes }) => sum + (going.has(path) ? bytes : 0), 0),
        withheld: withheld.map(({ path }) => path),
      };
    });
  }

  async withBundle<T>(sent: string, use: (bundle: Blob) => Promise<T>): Promise<T> {
    const folder = await mkdtemp(join(tmpdir(), "skein-bundle-"));
    try {
      const file = join(folder, "bundle");
      await this.store.refs.set({ [this.refOf(sent)]: sent });
      await this.git.run(["bundle", "create", "--quiet", file, this.refOf(sent)]);
      return await use(await openAsBlob(file));
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  async unpack(
    { sent, source, fetched }: Posting,
    patch: Buffer,
    permitted: (paths: string[]) => Promise<string[]>,
  ): Promise<Arrival> {
    const text = patch.toString("latin1");
    if (!/^diff --git /m.test(text)) return { commit: fetched && source, refused: [], nested: [] };
    const { maxRemoteBytes } = this.settings();
    const inflated = [...text.matchAll(/^(?:literal|delta) (\d+)$/gm)].reduce(
      (sum, [, size]) => sum + Number(size),
      0,
    );
    if (inflated > maxRemoteBytes)
      throw new Error(`They would take ${inflated} bytes, and "maxRemoteBytes" allows ${maxRemoteBytes}.`);

    // A patch, and no bundle, so that no tree or commit of the sender's making enters the repository.
    const { tree, ignored } = await withIndex(this.git, async (git) => {
      await git.run(["read-tree", sent]);
      await git.run([...GUARDED, "apply", "--cached", "--whitespace=nowarn", "-"], { input: patch });
      return { tree: await git.text(["write-tree"]), ignored: await ignoredIn(git) };
    });
    const [changes, held] = await Promise.all([
      differences(this.git, sent, tree),
      differences(this.git, sent, source),
    ]);
    const withheld = new Set(held.map(({ path }) => path.toLowerCase()));
    const withheldFolders = new Set([...withheld].flatMap(foldersOf));
    const faults = new Map<string, string>();
    for (const change of changes) {
      const path = change.path.toLowerCase();
      const displaces =
        [path, ...foldersOf(path)].some((one) => withheld.has(one)) ||
        (change.new && withheldFolders.has(path));
      const fault = displaces
        ? "a withheld file is there"
        : ignored.has(change.path)
          ? "git ignores it"
          : await this.faultIn(change);
      if (fault) faults.set(change.path, fault);
    }
    const sound = changes.filter(({ path }) => !faults.has(path));
    const allowed = new Set(await permitted(sound.map(({ path }) => path)));
    const taken = sound.filter(({ path }) => allowed.has(path));
    const refused = changes
      .filter(({ path }) => !allowed.has(path))
      .map(({ path }) => ({ path, why: faults.get(path) ?? "it may not write there" }));
    const nested = changes.filter((change) => change.new?.startsWith(GITLINK)).map(({ path }) => path);
    if (taken.length === 0) return { commit: fetched && source, refused, nested };
    return { commit: await amend(this.git, source, (git) => stage(git, taken, "new")), refused, nested };
  }

  async merge(branch: string, from: string, to: string): Promise<string[]> {
    const { store } = this;
    const record = await this.store.find(branch);
    return store.records.changing(record.slug, async () => {
      const { tip } = await commitWork(store, record);
      const { tree, conflicts } = await mergeOnto(this.git, tip, from, to);
      await advanceBranch(store, record, await this.git.commitTree(tree, [tip], record.description));
      return conflicts;
    });
  }

  private async faultIn({ path, old, new: now }: Difference): Promise<string | undefined> {
    if (path.includes("\uFFFD")) return "its name is not UTF-8";
    if ([old, now].some((side) => side?.startsWith(GITLINK)) || path.toLowerCase() === ".gitmodules")
      return "submodules cannot be changed remotely";
    const [mode, id = ""] = now?.split(" ") ?? [];
    if (mode !== "120000") return undefined;
    return leadsOut(path, await this.git.text(["cat-file", "blob", id]))
      ? "a link that leads out of the project"
      : undefined;
  }

  private refOf(sent: string): string {
    return snapshotRefs(this.sessionId) + sent;
  }
}

/** The files in the index that the user's ignore rules match, as one that was added by force does. */
async function ignoredIn(git: Git): Promise<Set<string>> {
  return new Set(await git.fields(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]));
}

function foldersOf(path: string): string[] {
  const parts = path.split("/");
  return parts.slice(1).map((_, at) => parts.slice(0, at + 1).join("/"));
}
