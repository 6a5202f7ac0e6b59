import assert from "node:assert/strict";
import fc from "fast-check";
import { listFiles } from "../../../src/app/project-files.js";
import { completionsFor, contextFor, selectedLines } from "../../../src/frontends/common/mentions.js";
import { verbatim } from "../../../src/platform/text.js";
import { WORD_AT_CARET } from "../../../src/protocol/conversation-text.js";
import { dollarsProblem, parseDollars } from "../../../src/protocol/format.js";
import { repository, writeFiles } from "../../support/scratch.js";

const noAgents = () => Promise.resolve([]);

describe("code that goes with a message", () => {
  it("reaches the model exactly, with < and &", async () => {
    const code = "if (a < b && c > d) return <b>&amp;</b>;\n";
    assert.deepEqual(await contextFor("See @a.tsx", noAgents, async () => code), [
      `<mentioned-file path="a.tsx">${code}</mentioned-file>`,
    ]);
  });

  it("cannot end its own element", () => {
    const piece = fc.constantFrom(
      "</selection>",
      "</SELECTION >",
      "</selection-2>",
      "</selection-3>",
      "<",
      "&",
    );
    const staysInside = (pieces: string[]) => {
      const text = pieces.join("");
      const [, tag, inside] = /^<([\w-]+)>(.*?)<\/\1\s*>/is.exec(verbatim("selection", text))!;
      return tag.startsWith("selection") && inside === text;
    };
    fc.assert(fc.property(fc.array(piece), staysInside), { seed: 1 });
  });

  it("has the lines that are selected, without one that the selection only touches", () => {
    const lines = (line: number, character: number) =>
      selectedLines({ start: { line: 1, character: 0 }, end: { line, character } });
    assert.deepEqual(
      [lines(1, 0), lines(1, 5), lines(2, 0), lines(2, 1), lines(4, 0)],
      ["2", "2", "2", "2-3", "2-4"],
    );
  });
});

describe("completion", () => {
  const decomposed = "docs/résumé.md".normalize("NFD");
  const names = [
    "src/billing/total.ts",
    "app/(shop)/page.tsx",
    "docs/café.md",
    decomposed,
    "my notes/plan.md",
    "copy(1)",
  ];
  const cwd = repository({
    ...Object.fromEntries(names.map((name) => [name, name])),
    ".gitignore": "dist\n.env\n",
  });
  writeFiles(cwd, { "dist/total.js": "", ".env": "" });
  const skills: any[] = ["e2e-test", "test-all", "test"].map((name) => ({ name, forUser: true }));
  let files: string[];
  before(async () => (files = await listFiles({ cwd })));
  const offered = async (word: string) => {
    const workflows = [{ name: "migrate", description: "" }];
    const sources = { cwd, skills, workflows, definitions: [], findFiles: async () => files };
    return (await completionsFor(word, sources)).map(({ text }) => text);
  };

  it("puts the exact command first, and offers workflows", async () => {
    assert.deepEqual(await offered("/test"), ["/test", "/test-all", "/e2e-test"]);
    assert.deepEqual(await offered("/mig"), ["/migrate"]);
  });

  it("offers folders, and then what they hold", async () => {
    assert.deepEqual(await offered("@bill"), ["@src/billing/", "@src/billing/total.ts"]);
    assert.deepEqual(await offered('@"my notes/"pl'), ['@"my notes/plan.md"']);
    assert.equal(WORD_AT_CARET.exec('See @"my notes/"pl')?.[0], '@"my notes/"pl');
  });

  it("offers ignored files from the folder being typed, and keeps build output out of other lists", async () => {
    assert.deepEqual(await offered("@.en"), ["@.env"]);
    assert.deepEqual(await offered("@dist/t"), ["@dist/total.js"]);
    assert.deepEqual(await offered("@total"), ["@src/billing/total.ts"]);
    assert.deepEqual(await offered("@../"), []);
  });

  it("finds names with accents and parentheses, and gives mentions that name the same file", async () => {
    const cases = {
      "@café": "docs/café.md",
      "@CAFE": "docs/café.md",
      "@résu": decomposed,
      "@(shop)/p": names[1],
      "@copy(": "copy(1)",
    };
    for (const [word, path] of Object.entries(cases)) {
      const read: string[] = [];
      await contextFor(`Read ${(await offered(word))[0]}.`, noAgents, async (name) => void read.push(name));
      assert.deepEqual(read, [path], word);
    }
  });
});

describe("a cap as it is typed", () => {
  it("is read with a trailing point, and refused with the reason if it has a comma", () => {
    assert.deepEqual(["5.", ".5", "$5", " 0.50 "].map(parseDollars), [5, 0.5, 5, 0.5]);
    assert.equal(dollarsProblem("5."), undefined);
    for (const text of ["1,000", "1,50"]) assert.match(dollarsProblem(text)!, /comma.*1000 or 1\.50/);
    for (const text of ["", ".", "0", "-1", "1e3", "five"]) assert.match(dollarsProblem(text)!, /above \$0/);
  });
});
