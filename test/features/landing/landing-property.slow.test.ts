import assert from "node:assert/strict";
import { chmodSync, mkdirSync, readFileSync, rmdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { landBranches, undoLanding } from "../../../src/app/landing.js";
import { landingProject, onDisk } from "../../support/landing.js";
import { git } from "../../support/scratch.js";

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
