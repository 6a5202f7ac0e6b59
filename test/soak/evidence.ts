/** All that a finished seed has left, as plain data. Files are read here, and not through the engine. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { TranscriptRecord } from "../../src/kernel/loop/transcript.js";
import type { JournalEvent } from "../../src/protocol/events.js";
import type { Tree } from "../../src/protocol/tree.js";
import type { StandIn } from "../../src/stand-in/index.js";
import type { Endpoint } from "./endpoint.js";
import { PATIENCE_MS } from "./life.js";
import type { Model } from "./model.js";
import type { Plan } from "./plan.js";
import { secretsIn } from "./secrets.js";
import type { Diary } from "./user.js";
import type { World } from "./world.js";

export type Files = Record<string, string>;

/** The books at the moment when a request arrived. */
export interface Arrival {
  billed: number;
  cap: number;
  /** Attempts in the journal's file. */
  journalled: number;
  key: string;
  provider: string;
  /** Every secret in its headers. */
  keys: string[];
}

export interface WorktreeFound {
  branch: string;
  files: Files;
  /** What its branch has, as one text. */
  committed: string;
  isChanged: boolean;
}

export interface Evidence
  extends Pick<Model, "deeds" | "gitCalls" | "reports" | "repeats">, Pick<Endpoint, "faults"> {
  plan: Plan;
  diary: Diary;
  journal: JournalEvent[];
  /** By agent id. */
  transcripts: Record<string, TranscriptRecord[]>;
  api: { rejections: string[]; billed: number; arrivals: Arrival[]; resultIds: string[] };
  /** By place, the planted secrets that were found there. */
  leaks: Record<string, string[]>;
  checkout: Files;
  userFiles: Files;
  /** The user's branch, index and stash. */
  gitState: { before: string; after: string };
  worktrees: WorktreeFound[];
  /** What any ref or stash holds, as one text. It is read only if an agent used git. */
  history: string;
  /** The checkout, the worktrees and the history as one text, if the user's prune removed the session. */
  afterPrune?: string;
  /** Skein's branches, and the folders that git takes for worktrees. */
  branches: string[];
  registered: string[];
  /** Every path in the seed's folder. */
  paths: string[];
  root: string;
  processes: string[];
}

const namesIn = (dir: string) => (existsSync(dir) ? readdirSync(dir) : []);

function filesIn(dir: string): Files {
  const entries = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) =>
    entry.isFile(),
  );
  const paths = entries.map(({ parentPath, name }) => relative(dir, join(parentPath, name)));
  const own = paths.filter((path) => !/^\.git(\/|$)/.test(path));
  return Object.fromEntries(own.map((path) => [path, readFileSync(join(dir, path), "utf8")]));
}

/** Without the header, and without a torn last line. */
function recordsIn(file: string) {
  const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n") : [];
  return lines.slice(1, -1).map((line) => JSON.parse(line));
}

function sessionDirs({ skeinHome }: World) {
  return namesIn(join(skeinHome, "sessions")).map((id) => join(skeinHome, "sessions", id));
}

export function journalOf({ skeinHome }: World, sessionId: string): JournalEvent[] {
  return recordsIn(join(skeinHome, "sessions", sessionId, "journal.jsonl"));
}

export function isSameTree(a: Tree, b: Tree) {
  return isDeepStrictEqual(JSON.parse(JSON.stringify(a)), JSON.parse(JSON.stringify(b)));
}

export function attemptsOnDisk(world: World) {
  const journals = sessionDirs(world).map((dir) => join(dir, "journal.jsonl"));
  const text = journals.map((file) => (existsSync(file) ? readFileSync(file, "utf8") : "")).join();
  return text.split('{"type":"request.started"').length - 1;
}

export async function gitStateOf(world: World) {
  const { checkout } = world;
  const refs = await world.git(checkout, "for-each-ref", "refs/heads/main", "refs/stash");
  return [
    refs,
    readFileSync(join(checkout, ".git/HEAD")),
    readFileSync(join(checkout, ".git/index"), "hex"),
  ].join();
}

function processesOf({ root }: World) {
  return readdirSync("/proc").flatMap((pid) => {
    try {
      const isOurs = /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/environ`).includes(`${root}/mark`);
      return isOurs ? `${pid} ${readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ")}` : [];
    } catch {
      return [];
    }
  });
}

/** What a killed host had started is ended by its warden, which takes a moment. No command ends by itself so soon. */
export async function survivorsOf(world: World) {
  for (const end = Date.now() + PATIENCE_MS / 2; ; await sleep(100)) {
    const found = processesOf(world);
    if (found.length === 0 || Date.now() > end) return found;
  }
}

function worktreeFolders({ skeinHome }: World) {
  const root = join(skeinHome, "worktrees");
  return namesIn(root).flatMap((repository) =>
    namesIn(join(root, repository)).flatMap((slug) =>
      slug.startsWith(".") ? [] : join(root, repository, slug),
    ),
  );
}

async function historyOf(world: World) {
  const logs = [world.checkout, ...worktreeFolders(world)].map(async (path) => {
    const stashes = (await world.git(path, "stash", "list", "--format=%H")).split("\n").filter(Boolean);
    return world.git(path, "log", "-p", "-m", "--all", ...stashes);
  });
  return (await Promise.all(logs.map((log) => log.catch(() => "")))).join();
}

export async function keptTextOf(world: World) {
  const files = [world.checkout, ...worktreeFolders(world)].flatMap((dir) => Object.values(filesIn(dir)));
  return [...files, await historyOf(world)].join();
}

/** A worktree is left out, since it rightly holds the secret that the user committed. */
function storedLeaks({ skeinHome }: World) {
  const files = existsSync(skeinHome) ? Object.entries(filesIn(skeinHome)) : [];
  const stored = files.filter(([path]) => !/^worktrees\/[^/]+\/[^.]/.test(path));
  return secretsIn(stored.map(([, text]) => text).join());
}

async function worktreesOf(world: World, journal: JournalEvent[]) {
  return Promise.all(
    worktreeFolders(world).map(async (path): Promise<WorktreeFound> => {
      const branch = `skein/${basename(path)}`;
      const moves = journal.flatMap((event) => (event.type === "agent.moved" ? (event.worktree ?? []) : []));
      const base = moves.findLast((worktree) => worktree.path === path)?.base ?? "HEAD";
      const ask = (cwd: string, ...args: string[]) => world.git(cwd, ...args).catch(() => "");
      const [committed, ...changes] = await Promise.all([
        ask(world.checkout, "grep", "-h", "", branch),
        ask(path, "diff", "--name-only", base),
        ask(path, "status", "--porcelain", "--ignored"),
      ]);
      return { branch, files: filesIn(path), committed, isChanged: changes.join("") !== "" };
    }),
  );
}

export interface Scene {
  plan: Plan;
  world: World;
  model: Model;
  endpoint: Endpoint;
  api: StandIn;
  diary: Diary;
  arrivals: Arrival[];
  gitState: string;
}

export async function gather({
  plan,
  world,
  model,
  endpoint,
  api,
  diary,
  arrivals,
  gitState,
}: Scene): Promise<Evidence> {
  const processes = await survivorsOf(world);
  const dir = join(world.skeinHome, "sessions", diary.tree.sessionId);
  const journal = journalOf(world, diary.tree.sessionId);
  const agentIds = namesIn(dir).flatMap((name) => /^(?!journal)(.*)\.jsonl$/.exec(name)?.[1] ?? []);
  const branches = await world.git(
    world.checkout,
    "for-each-ref",
    "--format=%(refname:short)",
    "refs/heads/skein",
  );
  const registries = namesIn(join(world.skeinHome, "worktrees")).map((key) =>
    join(world.skeinHome, "worktrees", key, ".git-dirs"),
  );
  return {
    plan,
    diary,
    deeds: model.deeds,
    reports: model.reports,
    gitCalls: model.gitCalls,
    repeats: model.repeats,
    faults: endpoint.faults,
    journal,
    transcripts: Object.fromEntries(
      agentIds.map((id) => [decodeURIComponent(id), recordsIn(join(dir, `${id}.jsonl`))]),
    ),
    api: {
      rejections: api.rejections.map(({ message }) => message),
      billed: api.billed,
      arrivals,
      resultIds: [...new Set(api.requests.flatMap(({ calls }) => calls.map(({ id }) => id)))],
    },
    leaks: {
      "a request": secretsIn([...api.requests, ...api.rejections].map(({ raw }) => raw).join()),
      "what Skein stores": storedLeaks(world),
      "an event or an error": secretsIn(diary.log.join()),
    },
    checkout: filesIn(world.checkout),
    userFiles: world.userFiles,
    gitState: { before: gitState, after: await gitStateOf(world) },
    worktrees: await worktreesOf(world, journal),
    history: model.gitCalls.length > 0 ? await historyOf(world) : "",
    branches: branches.split("\n").filter(Boolean),
    registered: registries.flatMap(namesIn),
    paths: readdirSync(world.root, { recursive: true }) as string[],
    root: world.root,
    processes,
  };
}
