/** Tells which of an attempt's changes are to the tests, or to how the check runs them. */
import { posix } from "node:path";
import { pathsOf, type FileChange } from "../../protocol/landing.js";
import { parseManifest, readCheck, scriptsUsed } from "./parse-check.js";

export interface TestChanges {
  /** Tests that the base has, and any configuration of the check. Changing these can weaken it. */
  changedTests: string[];
  addedTests: string[];
}

export interface CheckedProject {
  check: string;
  /** Where the check runs, from the top of the repository. Empty at the top. */
  folder: string;
  /** A file's text in the base or in the attempt. Empty if it is not there. */
  read(side: "base" | "tip", path: string): Promise<string>;
}

const TEST_FOLDER =
  /(^|\/)(tests?|[\w.-]+[._-]tests|specs?|e2e|cypress|testdata|__(tests|snapshots|mocks|fixtures)__)\//i;
const TEST_FILE =
  /^(tests?|spec)([._-].*)?\.\w+$|[._-](tests?|spec|test-d)\.\w+$|\w(Tests?|Spec)\.(java|kt|scala|cs|php|swift)$|\.(snap|bats|feature)$/;
const RUNNER_SETTINGS = [
  /^(jest|vitest|playwright|cypress|wdio|ava|karma)\.(config|conf|workspace|setup)\./,
  /^(\.mocharc|\.nycrc|\.c8rc|\.taprc|setupTests\.|phpunit\.xml|\.yarnrc)/,
  /^(\.?pytest\.(ini|toml)|conftest\.py|tox\.ini|noxfile\.py|sitecustomize\.py|\.coveragerc|\.rspec|\.npmrc|bunfig\.toml|nextest\.toml)$/,
];
/** These files configure the check only if it uses their tool. */
const TOOL_SETTINGS: Record<string, RegExp> = {
  make: /^(GNUm|M|m)akefile$/,
  just: /^\.?justfile$/i,
  rake: /^Rakefile$/,
  tsc: /^tsconfig.*\.json$/,
  vitest: /^vite\.config\./,
  eslint: /^(eslint\.config\.|\.eslintrc|\.eslintignore)/,
  prettier: /^(prettier\.config\.|\.prettierrc|\.prettierignore)/,
  biome: /^biome\.jsonc?$/,
  ruff: /^\.?ruff\.toml$/,
  mypy: /^\.?mypy\.ini$/,
  turbo: /^turbo\.json$/,
};
const RUNNER_KEYS = ["jest", "mocha", "ava", "tap", "nyc", "c8", "eslintConfig"];
const PYTHON_SECTION = /^\[(tool[.:])?(pytest|coverage|mypy|ruff|pyright|tox)\b/;
const CARGO_SWITCH = /^\s*(autotests|test|doctest|harness)\s*=/;
const JVM_SWITCH =
  /skip|<(in|ex)clude>|(in|ex)cludeTests|testFailureIgnore|ignoreFailures|onlyIf|\benabled\b/i;

export async function findTestChanges(
  files: readonly FileChange[],
  project: CheckedProject,
): Promise<TestChanges> {
  const { check, folder } = project;
  const { words, executed } = await readCheck(check, folder, (path) => project.read("base", path));
  const settings = [
    ...RUNNER_SETTINGS,
    ...Object.entries(TOOL_SETTINGS).flatMap(([tool, name]) => (words.has(tool) ? name : [])),
  ];

  async function isConfiguration(path: string): Promise<boolean> {
    const name = posix.basename(path);
    if (settings.some((pattern) => pattern.test(name))) return true;
    // A manifest also lists dependencies, which an attempt may well have to change.
    const partOf = checkPartOf(name, words);
    return (
      partOf !== undefined &&
      partOf(await project.read("base", path)) !== partOf(await project.read("tip", path))
    );
  }

  const found: TestChanges = { changedTests: [], addedTests: [] };
  for (const file of files) {
    const paths = pathsOf(file);
    const [old = file.path] = paths;
    const isOld = file.status !== "added" && (isTest(old, folder) || executed.has(old));
    const configures = (await Promise.all(paths.map(isConfiguration))).includes(true);
    if (isOld || configures) found.changedTests.push(file.path);
    else if (isTest(file.path, folder)) found.addedTests.push(file.path);
  }
  return found;
}

/** The folders above the project say nothing about its files. */
function isTest(path: string, folder: string): boolean {
  const local = folder && path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path;
  return TEST_FOLDER.test(local) || TEST_FILE.test(posix.basename(local));
}

/** For a manifest: the function that picks out of its text the part that bears on the check. */
function checkPartOf(name: string, words: ReadonlySet<string>): ((text: string) => string) | undefined {
  const lines = (text: string): string[] =>
    text
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  const linesWith =
    (pattern: RegExp) =>
    (text: string): string =>
      lines(text)
        .filter((line) => pattern.test(line))
        .join("\n");
  switch (name) {
    case "package.json":
      return (text) => {
        const parsed = parseManifest(text);
        const used = scriptsUsed(words, parsed.scripts).map((key) => [key, parsed.scripts[key]]);
        return JSON.stringify([used.sort(), RUNNER_KEYS.map((key) => parsed[key])]);
      };
    case "pyproject.toml":
    case "setup.cfg":
      return (text) =>
        lines(text)
          .join("\n")
          .split(/^(?=\[)/m)
          .filter((section) => PYTHON_SECTION.test(section))
          .map((section) => section.trim())
          .join("\n");
    case "Cargo.toml":
      return linesWith(CARGO_SWITCH);
    case "pom.xml":
    case "build.gradle":
    case "build.gradle.kts":
      return linesWith(JVM_SWITCH);
    default:
      return undefined;
  }
}
