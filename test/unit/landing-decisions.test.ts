import assert from "node:assert/strict";
import fc from "fast-check";
import { blame } from "../../src/core/landing/blame.js";
import { commentsMessage } from "../../src/core/landing/messages.js";
import { installsFor } from "../../src/core/landing/project-commands.js";
import { checkFromScripts } from "../../src/node/landing/suggest-check.js";
import { folder } from "../support/scratch.js";

describe("blame", () => {
  it("names the last of the branches that fail together, in few runs", async () => {
    const cases = fc
      .integer({ min: 1, max: 16 })
      .chain((count) =>
        fc.tuple(
          fc.constant(count),
          fc.subarray([...Array(count).keys()], { maxLength: Math.min(3, count) }),
        ),
      );
    await fc.assert(
      fc.asyncProperty(cases, async ([count, poison]) => {
        const failure = { command: "check", output: "no" };
        let runs = 0;
        const check = async (has: (index: number) => boolean) => (
          runs++,
          poison.every(has) ? failure : undefined
        );
        const { culprit } = await blame(count, failure, {
          first: (taken) => check((index) => index < taken),
          alone: (only) => check((index) => index === only),
        });
        const expected = poison.length
          ? { index: Math.max(...poison), failsAlone: poison.length === 1 }
          : undefined;
        assert.deepEqual(culprit, expected);
        assert.ok(runs <= Math.ceil(Math.log2(count)) + 2);
      }),
      { seed: 4, numRuns: 300 },
    );
  });
});

describe("the suggested check", () => {
  const suggest = (files: Record<string, string>, sub = "") => {
    const top = folder(files);
    return checkFromScripts(top + sub, top);
  };
  const manifest = (scripts: object) => JSON.stringify({ scripts });

  it("chains a package's own scripts, even if its manifest has a BOM", async () => {
    const json = `\uFEFF${manifest({ test: "mocha", lint: "eslint", typecheck: "tsc", deploy: "ship" })}`;
    assert.equal(
      await suggest({ "package.json": json }),
      "npm run typecheck && npm run lint && npm run test",
    );
  });

  it("uses the workspace's package manager in a subfolder", async () => {
    const files = { "pnpm-lock.yaml": "", "app/package.json": manifest({ test: "vitest" }) };
    assert.equal(await suggest(files, "/app"), "pnpm run test");
  });

  it("passes over npm's placeholder and a broken manifest", async () => {
    const placeholder = manifest({ test: 'echo "Error: no test specified" && exit 1' });
    assert.equal(await suggest({ "package.json": placeholder }), undefined);
    assert.equal(
      await suggest({ "package.json": "{", Makefile: "check := 1\r\ntest: all\r\n" }),
      "make test",
    );
    assert.equal(await suggest({ "Cargo.toml": "" }), "cargo test");
  });
});

describe("installs before a check", () => {
  it("follow each changed lockfile into its folder", () => {
    const installs = installsFor([
      { path: "web/pnpm-lock.yaml", status: "modified" },
      { path: "yarn.lock", status: "deleted" },
      { path: "constructor", status: "added" },
    ]);
    assert.deepEqual(installs, [{ folder: "web", command: "pnpm install --frozen-lockfile" }]);
  });
});

describe("line comments", () => {
  it("become one message, in the order of the files", () => {
    const text = commentsMessage([
      { path: "b.ts", line: 1, text: "Why?" },
      { path: "a.ts", line: 9, quote: "let x;\nlet y;", text: "Use const." },
    ]);
    assert.match(text, /2 comments[^]*\n\na\.ts:9\n> let x;\n> let y;\nUse const\.\n\nb\.ts:1\nWhy\?$/);
  });
});
