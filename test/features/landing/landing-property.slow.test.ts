import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readFileSync, rmdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { landBranches, reviewBranches, undoLanding } from "../../../src/app/landing.js";
import { patchBetween } from "../../../src/platform/git/changes.js";
import { pathsOf } from "../../../src/protocol/landing.js";
import { landingProject, onDisk } from "../../support/landing.js";
import { commit } from "../../support/pull-requests.js";
import { folder, git } from "../../support/scratch.js";

/** The oracle knows nothing of git: a file is an identity with fields, and a merge takes each field's change. */
interface File {
  kind: "text" | "binary" | "link";
  path: string;
  exec: boolean;
  parts: string[];
}
type Files = Record<string, File>;

const NAMES = [
  "plain.txt",
  "with space",
  "-rf",
  "new\nline",
  "tab\t'q\"",
  "ünï 日本",
  ":(glob)*",
  "back\\slash",
  "[a]?",
];
const start: Files = Object.fromEntries(
  (
    [
      ["text", "a.txt"],
      ["text", "kept/b c.txt"],
      ["text", "solo/deep/-d\n.sh"],
      ["text", "kept/é*.txt"],
      ["text", "e"],
      ["binary", "kept/image.bin"],
      ["link", "link"],
    ] as const
  ).map(([kind, path], at) => [
    `f${at}`,
    { kind, path, exec: at === 2, parts: kind === "text" ? ["0", "0", "0"] : ["0"] },
  ]),
);

function bytesOf(id: string, { kind, parts }: File) {
  const padding = (at: number) =>
    Array.from({ length: 8 }, (_, line) => `${id} padding ${at}.${line}\n`).join("");
  const text = parts.map((part, at) => `${padding(at)}${id} part ${part}\n`).join("");
  if (kind === "link") return Buffer.from(`target-${parts[0]}`);
  return kind === "binary"
    ? Buffer.concat([Buffer.from([0, 255, 13, 10]), Buffer.from(text)])
    : Buffer.from(text);
}

const step = fc.record({
  what: fc.constantFrom("edit", "edit", "edit", "rename", "delete", "chmod", "add", "folder"),
  file: fc.noBias(fc.nat(6)),
  part: fc.nat(2),
  name: fc.constantFrom(...NAMES),
  folder: fc.constantFrom("", "kept/", "fresh/"),
});
const steps = (minLength: number) => fc.array(step, { minLength, maxLength: 3 });
type Step = typeof step extends fc.Arbitrary<infer T> ? T : never;

function change(from: Files, who: string, list: Step[]) {
  const files = structuredClone(from);
  for (const [at, { what, file, part, name, folder }] of list.entries()) {
    const [id, mark] = [`f${file}`, `${who}${at}`];
    const path = `${folder.replace("fresh", `by ${who}/deep`)}${name}.${mark}`;
    const old = files[id];
    if (what === "add")
      files[mark] = { kind: part ? "text" : "binary", path, exec: part === 2, parts: [mark] };
    else if (!old) continue;
    else if (what === "edit") old.parts[part % old.parts.length] = mark;
    else if (what === "rename" && old.kind !== "link") old.path = path;
    else if (what === "chmod" && old.kind !== "link") old.exec = !old.exec;
    else if (what === "delete" || what === "folder") delete files[id];
    if (what === "folder")
      files[mark] = { kind: "text", path: `${old!.path}/${mark}`, exec: false, parts: [mark] };
  }
  return files;
}

class Clash extends Error {}

function pick<T>(base: T, ours: T, theirs: T, deeper?: () => T): T {
  if (isDeepStrictEqual(base, ours)) return theirs;
  if (isDeepStrictEqual(base, theirs) || isDeepStrictEqual(ours, theirs)) return ours;
  if (deeper && base && ours && theirs) return deeper();
  throw new Clash();
}

function mergeAll(base: Files, user: Files, agents: Files[]) {
  const merge = (ours: Files, theirs: Files): Files => {
    const merged = Object.keys({ ...base, ...ours, ...theirs }).map((id) => {
      const [b, o, t] = [base[id]!, ours[id]!, theirs[id]!];
      const fields = () => ({
        kind: b.kind,
        path: pick(b.path, o.path, t.path),
        exec: pick(b.exec, o.exec, t.exec),
        parts: b.parts.map((part, at) => pick(part, o.parts[at]!, t.parts[at]!)),
      });
      return [id, pick(b, o, t, fields)] as const;
    });
    return Object.fromEntries(merged.filter(([, file]) => file));
  };
  try {
    return agents.reduce(merge, user);
  } catch (error) {
    if (error instanceof Clash) return undefined;
    throw error;
  }
}

function write(dir: string, from: Files, to: Files) {
  for (const { path } of Object.values(from)) {
    rmSync(join(dir, path));
    try {
      for (let up = dirname(path); up !== "."; up = dirname(up)) rmdirSync(join(dir, up));
    } catch {
      // It still holds a file.
    }
  }
  for (const [id, file] of Object.entries(to)) {
    const path = join(dir, file.path);
    mkdirSync(dirname(path), { recursive: true });
    if (file.kind === "link") symlinkSync(bytesOf(id, file), path);
    else writeFileSync(path, bytesOf(id, file));
    if (file.kind !== "link") chmodSync(path, file.exec ? 0o755 : 0o644);
  }
}

const expectedOnDisk = (files: Files) =>
  Object.fromEntries(
    Object.entries(files).map(([id, file]) => {
      const type = file.kind === "link" ? "link" : file.exec ? "executable" : "file";
      return [file.path, { type, bytes: bytesOf(id, file).toString("latin1") }];
    }),
  );

describe("landing random changes on a random dirty tree", () => {
  it("gives the three-way merge or no change, and undo restores the files and the index", async function () {
    if (process.platform === "win32") this.skip();
    const numRuns = Number(process.env.LANDING_RUNS ?? 20);
    this.timeout(numRuns * 30_000);
    const seen = new Set<string>();
    const story = fc.record({
      before: steps(0),
      agents: fc.array(steps(1), { minLength: 1, maxLength: 2 }),
      after: steps(0),
      staged: fc.boolean(),
    });
    await fc.assert(
      fc.asyncProperty(story, async ({ before, agents, after, staged }) => {
        const { dir, options, branch } = await landingProject({ "kept/anchor": "", "solo/anchor": "" });
        write(dir, {}, start);
        git(dir, "add", "-A");
        git(dir, "commit", "-qm", "Files");
        const base = change(start, "u", before);
        write(dir, start, base);
        if (staged) git(dir, "add", "-A");

        const works = agents.map((list, at) => change(base, `agent${at}-`, list));
        const branches = [];
        for (const [at, work] of works.entries())
          branches.push(await branch(`w${at}`, (path) => write(path, base, work)));
        const user = change(base, "v", after);
        write(dir, base, user);

        const state = () => ({ disk: onDisk(dir), index: readFileSync(join(dir, ".git/index")) });
        const untouched = state();
        const merged = mergeAll(base, user, works);
        const { status } = await landBranches(options, { branches });
        seen.add(status);
        assert.equal(status, !merged ? "conflict" : isDeepStrictEqual(merged, user) ? "empty" : "landed");
        if (merged && status === "landed") {
          const files = Object.entries(onDisk(dir))
            .filter(([path, { type }]) => type !== "folder" && !path.endsWith("/anchor"))
            .map(([path, { type, bytes }]) => [path, { type, bytes }]);
          assert.deepEqual(Object.fromEntries(files), expectedOnDisk(merged));
          assert.deepEqual(state().index, untouched.index);
          await undoLanding(options);
        }
        assert.deepEqual(state(), untouched);
      }),
      { seed: 4, numRuns, endOnFailure: true },
    );
    assert.ok(seen.has("landed") && seen.has("conflict"));
  });
});

describe("a review of random changes, hand edits and left-out files", () => {
  /** Kinds and bytes. Git does not record folders, or permissions other than the executable bit. */
  const filesIn = (dir: string) =>
    Object.fromEntries(
      Object.entries(onDisk(dir))
        .filter(([, { type }]) => type !== "folder")
        .map(([path, { type, bytes }]) => [path, { type, bytes }]),
    );
  const copyOf = (files: Files) => {
    const dir = folder();
    write(dir, {}, files);
    return dir;
  };

  it("shows exactly what the landing then applies, in the working tree and on a branch", async function () {
    if (process.platform === "win32") this.skip();
    const numRuns = Number(process.env.LANDING_RUNS ?? 20);
    this.timeout(numRuns * 30_000);
    const seen = new Set<string>();
    const agent = fc.record({
      committed: steps(1),
      uncommitted: steps(0),
      byHand: steps(0),
      leftOut: fc.array(fc.noBias(fc.nat(20)), { maxLength: 2 }),
    });
    const story = fc.record({
      before: fc.array(step, { maxLength: 2 }),
      agents: fc.array(agent, { minLength: 1, maxLength: 2 }),
      after: fc.array(step, { maxLength: 1 }),
      toBranch: fc.boolean(),
    });
    await fc.assert(
      fc.asyncProperty(story, async ({ before, agents, after, toBranch }) => {
        const { dir, options, store, branch } = await landingProject({ anchor: "" });
        rmSync(join(dir, "anchor"));
        write(dir, {}, start);
        commit(dir, "Files");
        const base = change(start, "u", before);
        write(dir, start, base);

        const branches = [];
        for (const [at, { committed, uncommitted, byHand, leftOut }] of agents.entries()) {
          const first = change(base, `agent${at}-`, committed);
          const second = change(first, `later${at}-`, uncommitted);
          const name = await branch(`w${at}`, (path) => {
            write(path, base, first);
            git(path, "add", "-A");
            git(path, "commit", "-qm", "First part", "--allow-empty");
            write(path, first, second);
          });
          const marker: File = { kind: "text", path: `by hand ${at}`, exec: false, parts: ["0"] };
          const edited = { ...change(second, `hand${at}-`, byHand), [`marker${at}`]: marker };
          write((await store.find(name)).path, second, edited);
          const changed = (await store.changes(name)).filter(({ path }) => path !== marker.path);
          for (const index of changed.length > 0 ? leftOut : [])
            await store.leaveOut(name, changed[index % changed.length]!.path, true);
          branches.push(name);
        }
        const user = change(base, "v", after);
        write(dir, base, user);
        const untouched = filesIn(dir);

        const review = await reviewBranches(options, { branches, toBranch });
        const patch = await patchBetween(store.repository.git, review.base, review.tip, true);
        const outcome = await landBranches(options, { branches, toBranch: toBranch ? "result" : undefined });
        assert.equal(outcome.status === "landed", review.conflicts.length === 0, JSON.stringify(outcome));
        if (toBranch || outcome.status !== "landed") assert.deepEqual(filesIn(dir), untouched);
        if (outcome.status !== "landed") return void seen.add("conflict");

        // `git apply` and the disk are the judges, and neither knows how Skein merges.
        const expected = copyOf(toBranch ? start : user);
        const was = filesIn(expected);
        execFileSync("git", ["apply", "--whitespace=nowarn"], { cwd: expected, input: patch, stdio: "pipe" });
        const actual = toBranch ? folder() : dir;
        if (toBranch) git(dir, "clone", "-q", "-b", "result", dir, actual);
        const is = filesIn(actual);
        assert.deepEqual(is, filesIn(expected));

        const listed = [...new Set(review.files.flatMap(pathsOf))].sort();
        const differing = Object.keys({ ...was, ...is }).filter(
          (path) => !isDeepStrictEqual(was[path], is[path]),
        );
        assert.deepEqual(listed, differing.sort());
        assert.ok(agents.every((_, at) => listed.includes(`by hand ${at}`)));
        const leftOut = Object.values(review.leftOut).flat();
        if (agents.length === 1) assert.ok(leftOut.every((path) => !listed.includes(path)));
        if (toBranch) {
          const inHistory = git(dir, "log", "-z", "--format=", "--name-only", "--no-renames", "main..result");
          assert.deepEqual([...new Set(inHistory.split("\0").filter(Boolean))].sort(), listed);
        }
        seen.add(toBranch ? "branch" : "tree");
        if (leftOut.length > 0) seen.add("left out");
        if (review.files.some(({ added }) => added === undefined)) seen.add("binary");
      }),
      { seed: Number(process.env.LANDING_SEED ?? 7), numRuns, endOnFailure: true },
    );
    assert.deepEqual([...seen].sort(), ["binary", "branch", "conflict", "left out", "tree"]);
  });
});
