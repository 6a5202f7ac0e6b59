import assert from "node:assert/strict";
import fc from "fast-check";
import { findTestChanges } from "../../../src/features/attempts/test-files.js";
import { mayWin, rankAttempts, type Attempt } from "../../../src/protocol/attempts.js";
import type { FileChange } from "../../../src/protocol/landing.js";

type Versions = Record<string, [base: string | undefined, tip: string | undefined]>;

function changesIn(check: string, versions: Versions, { folder = "", extra = [] as FileChange[] } = {}) {
  const files = Object.entries(versions).flatMap(([path, [base, tip]]): FileChange[] =>
    base === tip
      ? []
      : [{ path, status: base === undefined ? "added" : tip === undefined ? "deleted" : "modified" }],
  );
  const read = async (side: string, path: string) => versions[path]?.[side === "base" ? 0 : 1] ?? "";
  return findTestChanges([...files, ...extra], { check, folder, read });
}

const edited = (...paths: string[]): Versions => Object.fromEntries(paths.map((path) => [path, ["a", "b"]]));
const manifest = (fields: object) =>
  JSON.stringify({ scripts: { test: "npm run unit", unit: "node tools/run.js", build: "tsc" }, ...fields });

describe("an attempt's changes to the tests", () => {
  it("are told from its changes to the code, in the usual layouts", async () => {
    const tests = [
      "test/a.js",
      "src/a.test.ts",
      "src/__tests__/b.js",
      "pkg/a_test.go",
      "test_a.py",
      "spec/a_spec.rb",
      "src/ATest.java",
      "test.js",
      "src/__snapshots__/a.snap",
      "jest.config.js",
      ".npmrc",
    ];
    const code = [
      "src/a.ts",
      "src/latest.ts",
      "src/contest.py",
      "src/testing.ts",
      "docs/attest.md",
      "tsconfig.json",
      "Makefile",
    ];
    assert.deepEqual(await changesIn("npm test", edited(...tests, ...code)), {
      changedTests: tests,
      addedTests: [],
    });
  });

  it("include a deleted or renamed test and new configuration, and list a new test apart", async () => {
    const versions: Versions = {
      "test/old.js": ["a", undefined],
      "test/new.js": [undefined, "a"],
      "conftest.py": [undefined, "a"],
    };
    const extra: FileChange[] = [{ path: "attic/b.js", from: "test/b.js", status: "renamed" }];
    assert.deepEqual(await changesIn("pytest", versions, { extra }), {
      changedTests: ["test/old.js", "conftest.py", "attic/b.js"],
      addedTests: ["test/new.js"],
    });
  });

  it("include what the check runs, also through package.json, but not what it only reads", async () => {
    const versions: Versions = {
      ...edited("tools/run.js", "ci.sh", "Makefile", "src/a.js"),
      "package.json": [manifest({}), manifest({})],
    };
    const { changedTests } = await changesIn(
      "CI=1 npm t && ./ci.sh && make lint && grep -q x src/a.js",
      versions,
    );
    assert.deepEqual(changedTests, ["tools/run.js", "ci.sh", "Makefile"]);
    const inPackage = await changesIn("node run.js", edited("tests/app/run.js", "tests/app/a.js"), {
      folder: "tests/app",
    });
    assert.deepEqual(inPackage.changedTests, ["tests/app/run.js"]);
  });

  const RUNS: [check: string, runs: string[]][] = [
    ["cd web && node check.js", ["web/check.js"]],
    ["(cd web && true) && node check.js", ["check.js", "web/check.js"]],
    ["npm --prefix web test", ["web/tools/run.js"]],
    ["timeout 60 env CI=1 node check", ["check.js"]],
    ['bash -c "node check.js src/a.js"', ["check.js"]],
    ["node --import tsx --require ./setup.js check.js", ["check.js", "setup.js"]],
    ["uv run python -m tools.check", ["tools/check.py"]],
    ["npx mocha --require setup.js check.js src", ["check.js", "setup.js"]],
    ["node --test setup.js check.js", ["check.js", "setup.js"]],
    ["run-s lint:*", ["setup.js"]],
    ["./ci.sh", ["tools/run.js", "Makefile"]],
    ["node --check src/a.js", []],
  ];
  for (const [check, runs] of RUNS) {
    it(`include just what is run by: ${check}`, async () => {
      const same = (text: string): Versions[string] => [text, text];
      const scripts = { unit: "node tools/run.js", "lint:all": "node setup.js", start: "node src/a.js" };
      const versions: Versions = {
        ...edited("check.js", "setup.js", "src/a.js", "tools/check.py", "tools/run.js", "Makefile"),
        ...edited("web/check.js", "web/tools/run.js"),
        "package.json": same(manifest({ scripts })),
        "web/package.json": same(manifest({})),
        "ci.sh": same(
          "# npm start is not needed.\r\necho start\r\nnpm run unit\r\nmake\r\nnode src/a.js | diff - out",
        ),
      };
      const { changedTests } = await changesIn(check, versions);
      const isInWeb = (path: string) => path.startsWith("web/");
      // After a cd, a path is looked for in both folders.
      assert.deepEqual(
        runs.every(isInWeb) && runs.length > 0 ? changedTests.filter(isInWeb) : changedTests,
        runs,
      );
    });
  }

  it("include a workspace's scripts, and a build file that switches the tests off", async () => {
    const versions: Versions = {
      "web/package.json": [manifest({}), manifest({}).replace("node tools/run.js", "true")],
      "pom.xml": ["<properties>", "<properties>\n<skipTests>true</skipTests>"],
      "a/build.gradle": ["test {", "test {\nignoreFailures = true"],
      ...edited("unit_tests/a.py", "App.Tests/Sums.cs"),
    };
    const dependency: Versions = { "b/pom.xml": ["<dependencies>", "<dependencies>\n<dependency/>"] };
    const { changedTests } = await changesIn("npm test --workspaces", { ...versions, ...dependency });
    assert.deepEqual(changedTests, Object.keys(versions));
  });

  it("include a manifest only if its part in the check has changed", async () => {
    const isFlagged = async (name: string, base: string, tip: string) =>
      (await changesIn("npm test", { [name]: [base, tip] })).changedTests.length > 0;
    const scripts = JSON.parse(manifest({})).scripts;
    const npm = (fields: object) => isFlagged("package.json", `\uFEFF${manifest({})}\r\n`, manifest(fields));
    assert.equal(await npm({ dependencies: { a: "1" } }), false);
    assert.equal(await npm({ scripts: { ...scripts, build: "tsc -b" } }), false);
    assert.equal(await npm({ scripts: { ...scripts, unit: "true" } }), true);
    assert.equal(await npm({ scripts: { ...scripts, pretest: "rm -r test" } }), true);
    assert.equal(await npm({ jest: { testMatch: [] } }), true);
    const python = '[project]\ndependencies = []\n\n[tool.pytest.ini_options]\naddopts = ""\n';
    assert.equal(
      await isFlagged("pyproject.toml", python, python.replace("[]", '["a"]').replaceAll("\n", "\r\n")),
      false,
    );
    assert.equal(await isFlagged("pyproject.toml", python, python.replace('""', '"-k nothing"')), true);
    assert.equal(await isFlagged("Cargo.toml", "[package]\n", "[package]\nautotests = false\n"), true);
  });
});

describe("the ranking of attempts", () => {
  const plain = {
    status: "passed",
    end: "completed",
    changesTests: false,
    doubt: "",
    lines: 5,
    costUsd: 1,
    costUnknown: false,
  };
  const attemptsOf = (all: Partial<typeof plain>[]) =>
    all.map((given, index) => {
      const { status, end, changesTests, doubt, lines, ...cost } = { ...plain, ...given };
      const result = {
        status,
        output: doubt,
        changedTests: changesTests ? ["test.js"] : [],
        files: [{ added: lines, removed: 0 }],
      };
      return { number: index + 1, agent: { ...cost, end: { status: end } }, result } as unknown as Attempt;
    });

  it("puts a pass first, then a finished attempt, a verified pass, untouched tests, the smaller change and the lower known cost", () => {
    const worstFirst = [
      { status: "empty", lines: 0 },
      { status: "failed", lines: 1 },
      { end: "killed", lines: 1 },
      { doubt: "It may have tested the checkout.", lines: 1 },
      { changesTests: true, lines: 1 },
      { lines: 9, costUsd: 0.1 },
      { costUsd: 0, costUnknown: true },
      { costUsd: 2 },
      {},
    ];
    assert.deepEqual(
      rankAttempts(attemptsOf(worstFirst)).map(({ number }) => number),
      [9, 8, 7, 6, 5, 4, 3, 2, 1],
    );
  });

  it("does not depend on the order in which they end, and leads with one that may win if any may", () => {
    const one = fc.record({
      status: fc.constantFrom("passed", "failed", "unchecked", "empty"),
      end: fc.constantFrom("completed", "failed", "killed"),
      changesTests: fc.boolean(),
      lines: fc.nat(3),
      costUsd: fc.nat(2),
      costUnknown: fc.boolean(),
    });
    const property = fc.property(fc.array(one, { minLength: 1, maxLength: 8 }), (all) => {
      const attempts = attemptsOf(all);
      const ranked = rankAttempts(attempts);
      assert.deepEqual(rankAttempts(attempts.toReversed()), ranked);
      assert.equal(mayWin(ranked[0]!), attempts.some(mayWin));
    });
    fc.assert(property, { seed: 16, numRuns: 200 });
  });
});
