import assert from "node:assert/strict";
import { utimesSync } from "node:fs";
import { join } from "node:path";
import { folder, repository } from "../../support/scratch.js";
import { hostBench } from "../../support/tool-bench.js";

describe("searching", () => {
  let cwd: string;
  before(() => {
    cwd = repository({
      ".gitignore": "dist\n",
      ".github/ci.yml": "needle\n",
      "-dash.md": "--flag\n",
      "dist/out.ts": "needle\n",
      "secret/key.ts": "needle secret\n",
      "src/a.ts": "one\r\nNeedle\r\nneedle\r\nfour\r\n",
      "src/deep/b c.tsx": "needle\n",
    });
  });
  const gate = {
    readable: async (_: string, paths: string[]) => paths.filter((path) => !path.includes("secret")),
  };
  const lines = async (tool: string, input: object) =>
    (await hostBench({ cwd, gate }).call(tool, input)).text.split("\n");
  const glob = async (pattern: string, path?: string) => (await lines("Glob", { pattern, path })).sort();
  const grep = (pattern: string, more = {}) => lines("Grep", { pattern, ...more });

  it("Glob lists hidden files, but nothing of .git, ignored folders or denied files", async () => {
    assert.deepEqual(await glob("**/*"), [
      "-dash.md",
      ".github/ci.yml",
      ".gitignore",
      "src/a.ts",
      "src/deep/b c.tsx",
    ]);
  });

  it("Glob takes names, braces, folders and absolute patterns", async () => {
    assert.deepEqual(await glob("*.{ts,tsx}"), ["src/a.ts", "src/deep/b c.tsx"]);
    assert.deepEqual(await glob("src/*"), ["src/a.ts"]);
    assert.deepEqual(await glob("./deep/*", "src"), ["src/deep/b c.tsx"]);
    assert.deepEqual(await glob(join(cwd, "dist/*.ts")), ["dist/out.ts"]);
    assert.deepEqual(await glob("*.rs"), ["No file matches."]);
  });

  it("Glob puts the newest first, and says when there are too many", async () => {
    const cwd = folder(Object.fromEntries(Array.from({ length: 501 }, (_, index) => [`f${index}`, ""])));
    utimesSync(join(cwd, "f7"), 4e9, 4e9);
    const found = (await hostBench({ cwd }).call("Glob", { pattern: "*" })).text.split("\n");
    assert.deepEqual([found[0], found.at(-1)], ["f7", "[500 of 501 files. Narrow the pattern.]"]);
  });

  it("Grep gives files, counts or lines, and nothing of a denied file", async () => {
    assert.deepEqual(await grep("needle"), [".github/ci.yml", "src/a.ts", "src/deep/b c.tsx"]);
    assert.deepEqual(await grep("needle", { output_mode: "count", "-i": true, glob: "*.ts" }), [
      "src/a.ts:2",
    ]);
    assert.deepEqual(await grep("^needle$", { output_mode: "content", "-C": 1, path: "src/a.ts" }), [
      "src/a.ts-2-Needle",
      "src/a.ts:3:needle",
      "src/a.ts-4-four",
    ]);
    assert.deepEqual(await grep("secret", { output_mode: "content" }), ["No match."]);
  });

  it("Grep narrows by globs and types, and pages", async () => {
    assert.deepEqual(await grep("needle", { glob: "*.{ts,tsx},!**/deep/**" }), ["src/a.ts"]);
    assert.deepEqual(await grep("needle", { type: "yaml" }), [".github/ci.yml"]);
    assert.deepEqual(await grep("one.*four", { multiline: true }), ["src/a.ts"]);
    assert.deepEqual(await grep("needle", { output_mode: "content", offset: 1, head_limit: 1 }), [
      "src/a.ts:3:needle",
      "[There is more. Go on with offset 2.]",
    ]);
  });

  it("Grep stops reading a flood of matches", async () => {
    const cwd = folder({ big: "needle\n".repeat(3e6) });
    const { text } = await hostBench({ cwd }).call("Grep", { pattern: "needle", output_mode: "content" });
    assert.equal(text.split("\n").length, 251);
  });

  it("Grep takes no pattern or file for a flag, and explains a bad pattern or path", async () => {
    assert.deepEqual(await grep("--flag", { output_mode: "content" }), ["-dash.md:1:--flag"]);
    await assert.rejects(grep("a("), /unclosed group/);
    await assert.rejects(grep("a", { path: "none" }), /none does not exist/);
  });

  it("Diagnostics is there only with an editor, and shows only what the agent may read", async () => {
    assert.ok(!hostBench().tools.some(({ name }) => name === "Diagnostics"));
    const paths = [join(cwd, "src/a.ts"), join(cwd, "secret/key.ts"), join(folder(), "elsewhere.ts")];
    const diagnostics = async () =>
      paths.map((path) => ({ path, line: 2, severity: "error", message: "Wrong\ntype" }));
    const { text } = await hostBench({ cwd, gate, diagnostics }).call("Diagnostics", {});
    assert.equal(text, "src/a.ts:2: error: Wrong type");
  });
});
