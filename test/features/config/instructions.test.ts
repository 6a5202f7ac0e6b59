import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { machine, setupOf } from "../../support/setup.js";

const marks = (text: string) => text.match(/(?<=<)\w+(?=>)/g)?.join(" ");

describe("instructions", () => {
  it("come from every place, the most particular last", async () => {
    const { instructions, instructionFiles } = await setupOf({
      "CLAUDE.local.md": "<local>",
      ".claude/rules/api/ts.md": '---\npaths:\n  - "src/**/*.{ts,tsx}"\n---\n<scoped>',
      ".claude/rules/all.md": "<rule>",
      ".claude/CLAUDE.md": "<hidden>",
      "CLAUDE.md": "<project>",
      "AGENTS.md": "<agents>",
      "../CLAUDE.md": "<above>",
      "~/.claude/rules/mine.md": "<myrule>",
      "~/.claude/CLAUDE.md": "<user>",
      "@/CLAUDE.md": "<managed>",
    });
    assert.equal(marks(instructions), "managed user myrule above agents project hidden rule local");
    assert.ok(
      instructionFiles.at(-1)!.text.endsWith("ts.md, for files that match src/**/*.{ts,tsx}:\n\n<scoped>"),
    );
  });

  it("leave out comments, and the files that settings exclude, but never an administrator's", async () => {
    const files = {
      "CLAUDE.md": "<kept>\n<!-- <note>\n@a.md -->\n```\n<!-- <code> -->\n```",
      "a.md": "<a>",
      "~/.claude/CLAUDE.md": "<user>",
      "@/CLAUDE.md": "<managed>",
      "@/managed-settings.json": { claudeMd: "<inline>" },
      ".claude/settings.json": { claudeMdExcludes: ["**/home/**", "**/managed/*"], claudeMd: "<no>" },
    };
    assert.equal(marks((await setupOf(files)).instructions), "inline managed kept code");
    assert.equal(
      marks((await setupOf(files, { trust: false })).instructions),
      "inline managed user kept code",
    );
  });

  it("import four hops deep, each from its own folder, and say where they stop", async () => {
    const { instructions, problems } = await setupOf({
      "CLAUDE.md": "<0> See @docs/1.md.",
      "docs/1.md": "<1> (@2.md) @../CLAUDE.md",
      "docs/2.md": "<2> @my\\ 3.md",
      "docs/my 3.md": "<3> @4.md",
      "docs/4.md": "<4>\n@5.md",
      "docs/5.md": "<5>",
    });
    assert.equal(marks(instructions), "0 1 2 3 4");
    assert.deepEqual(
      problems.map(({ line, message }) => [line, /4 hops/.test(message)]),
      [[2, true]],
    );
  });

  it("take no import from code, an address or a package's name", async () => {
    const { instructions, problems } = await setupOf({
      "CLAUDE.md": "`@a.md` me@a.md @types/node @docs\n```\n@a.md\n```\n@b.md",
      "a.md": "<a>",
      "b.md": "<b>",
      "docs/x": "",
    });
    assert.deepEqual([marks(instructions), problems], ["b", []]);
  });

  it("hold a file once when another links to it or imports it", async () => {
    const home = machine({ "AGENTS.md": "<once>", "CLAUDE.local.md": "@AGENTS.md" });
    symlinkSync("AGENTS.md", home.path("CLAUDE.md"));
    assert.equal(marks((await home.open()).current.instructions), "once");
  });
});
