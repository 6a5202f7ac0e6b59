/** Works out how a project is tested and set up, from its files alone. */

type Scripts = Readonly<Record<string, string>>;

export interface ProjectFiles {
  /** The names in the project's folder, and at the top of its checkout. */
  names: readonly string[];
  namesAtTop: readonly string[];
  scripts: Scripts;
  /** The `packageManager` field of package.json, such as "pnpm@10.1.0". */
  packageManager?: string;
  /** The scripts of each workspace package, by folder. Empty if the project is not a workspace. */
  members: Readonly<Record<string, Scripts>>;
  makefile: string;
  /** The interpreter to run Python's tests with, and whether the project uses pytest. */
  python: { command: string; hasPytest: boolean };
}

export interface CheckPart {
  command: string;
  /** True if the check is worthless without this part, as it is without the main test command. */
  isEssential: boolean;
}

export interface FoundCommands {
  parts: CheckPart[];
  /** Commands that may supply what a new worktree lacks, the cheapest first. */
  setups: string[];
  /** Why a script that looks like a check is not used. */
  skipped: string[];
}

const RUNNERS = {
  pnpm: { files: ["pnpm-lock.yaml", "pnpm-workspace.yaml"], exec: "pnpm exec" },
  yarn: { files: ["yarn.lock"], exec: "yarn run" },
  bun: { files: ["bun.lock", "bun.lockb"], exec: "bun run" },
  npm: { files: [], exec: "npx --no --" },
} as const;
type Runner = keyof typeof RUNNERS;

const TYPE_SCRIPTS = ["typecheck", "type-check", "check-types", "check"];
const TEST_SCRIPTS = ["test", "test:ci", "test:run", "test:unit"];
const GENERATORS = ["generate", "codegen", "gen", "db:generate", "prisma:generate", "prepare"];

const WATCH_FLAG =
  /\s--watch(?:All)?(?:=true)?(?=\s|$)|(?<=\b(?:mocha|vitest|tsc|ava)\b[^&|;]*)\s-w(?=\s|$)/g;
const WATCH_TOOL = /\b(?:nodemon|(?:vitest|tsx) (?:watch|dev)|cypress open)\b|\s--ui\b/;

function runnerOf({ names, namesAtTop, packageManager }: ProjectFiles): Runner {
  const runners = Object.keys(RUNNERS) as Runner[];
  const hasFile = (among: readonly string[]) => (runner: Runner) =>
    RUNNERS[runner].files.some((file) => among.includes(file));
  return (
    runners.find((runner) => packageManager?.startsWith(`${runner}@`)) ??
    runners.find(hasFile(names)) ??
    (names.includes("package-lock.json") ? undefined : runners.find(hasFile(namesAtTop))) ??
    "npm"
  );
}

/** Why a script cannot be a check as it is, as the end of a sentence. */
function whyUnusable(name: string, scripts: Scripts, seen: string[] = []): string | undefined {
  const body = scripts[name] ?? "";
  if (body.includes("no test specified")) return "is npm's placeholder, which only fails";
  if (body.search(WATCH_FLAG) >= 0 || WATCH_TOOL.test(body)) return "watches for changes, so it never ends";
  if (/\s--(?:fix|write)(?=\s|$)/.test(body)) return "rewrites files";
  return [...body.matchAll(/\b(?:npm|pnpm|yarn|bun) (?:run )?([\w:.-]+)/g)]
    .map(([, called = ""]) =>
      seen.includes(called) ? undefined : whyUnusable(called, scripts, [...seen, called]),
    )
    .find(Boolean);
}

/** A command that runs one of the scripts once: the first that can, or else a watcher without its watch flag. */
function runOnce(runner: Runner, scripts: Scripts, names: string[]): string | undefined {
  const present = names.filter((name) => scripts[name]?.trim());
  const usable = present.find((name) => !whyUnusable(name, scripts));
  if (usable) {
    // These two watch by default, even without a terminal.
    const body = scripts[usable] ?? "";
    const flag = /\breact-scripts test\b/.test(body) ? "--watchAll" : /\bng test\b/.test(body) && "--watch";
    const extra = flag && !body.includes(flag) ? `${runner === "npm" ? " --" : ""} ${flag}=false` : "";
    return `${runner} run ${usable}${extra}`;
  }
  const once = (scripts[present[0] ?? ""] ?? "")
    .replace(WATCH_FLAG, "")
    .replace(/^vitest (watch|dev)\b/, "vitest run");
  const isPlain =
    /^(?!npm |pnpm |yarn |bun )[\w-]+(?: [^&|;$]*)?$/.test(once) && !whyUnusable("it", { it: once });
  if (!isPlain) return undefined;
  return once.startsWith("node ") ? once : `${RUNNERS[runner].exec} ${once}`;
}

/** Runs a script in each package of the workspace that has it. */
function runInMembers(
  runner: Runner,
  { members, names }: ProjectFiles,
  scriptNames: string[],
): string | undefined {
  const packages = Object.entries(members).filter(([, scripts]) => scriptNames.some((name) => scripts[name]));
  const commands = packages.map(([, scripts]) => runOnce(runner, scripts, scriptNames));
  const shared = scriptNames.find((name) => commands.every((command) => command === `${runner} run ${name}`));
  if (packages.length === 0) return undefined;
  if (shared) {
    if (runner === "pnpm") return `pnpm -r run ${shared}`;
    if (runner === "bun") return `bun run --filter '*' ${shared}`;
    if (runner === "yarn" && names.includes(".yarnrc.yml"))
      return `yarn workspaces foreach -At run ${shared}`;
    // Yarn 1 cannot skip a package that lacks the script, and npm reads the same workspaces.
    return `npm run ${shared} --workspaces --if-present`;
  }
  const each = packages.flatMap(([folder], at) => {
    const quoted = /^[\w@][\w@./-]*$/.test(folder) ? folder : `'./${folder.replaceAll("'", "'\\''")}'`;
    return commands[at] ? [`(cd ${quoted} && ${commands[at]})`] : [];
  });
  return each.join(" && ") || undefined;
}

function pythonTests({ names, python }: ProjectFiles): string | undefined {
  const has = (name: string): boolean => names.includes(name);
  const markers = ["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "uv.lock"];
  if (!markers.some(has) && !(has("requirements.txt") && (has("tests") || has("manage.py"))))
    return undefined;
  const interpreter = has("uv.lock")
    ? "uv run python"
    : has("poetry.lock")
      ? "poetry run python"
      : python.command;
  if (python.hasPytest) return `${interpreter} -m pytest`;
  if (has("manage.py")) return `${interpreter} manage.py test`;
  const folder = ["tests", "test"].find(has);
  return folder && `${interpreter} -m unittest discover -s ${folder}`;
}

const TESTS = [
  ["Cargo.toml", "cargo test"],
  ["go.mod", "go test ./..."],
  ["gradlew", "./gradlew check"],
  ["pom.xml", "mvn verify"],
] as const;

export function findCommands(files: ProjectFiles): FoundCommands {
  const { names, scripts, members, makefile } = files;
  const runner = runnerOf(files);
  const script = (scriptNames: string[]): string | undefined =>
    runOnce(runner, scripts, scriptNames) ?? runInMembers(runner, files, scriptNames);
  const make = (targets: string[]): string | undefined => {
    const target = targets.find((name) => new RegExp(`^${name}\\s*:(?![:=])`, "m").test(makefile));
    return target && `make ${target}`;
  };

  const [build, types, lint, test] = [["build"], TYPE_SCRIPTS, ["lint"], TEST_SCRIPTS].map(script);
  // A workspace needs the build because its packages import each other's output, which would be stale. Any other
  // project needs it only as a substitute for a missing type check.
  const needsBuild = Object.keys(members).length > 0 || !types;
  const native = [
    ...TESTS.flatMap(([file, command]) => (names.includes(file) ? [command] : [])),
    pythonTests(files),
  ];
  // A Makefile's own target knows the project's flags better than a guess does.
  const made = test ? undefined : make(["check", "test"]);
  const tests = [test, ...(made ? [made] : native)].filter(Boolean);
  const parts = [needsBuild ? build : undefined, types, lint, ...tests].flatMap((command) =>
    command ? [{ command, isEssential: command === tests[0] }] : [],
  );

  const install = names.includes("package.json") && `${runner} install`;
  const setups = [
    ...GENERATORS.map((name) => runOnce(runner, scripts, [name])),
    make(["generate", "setup"]),
    needsBuild ? undefined : build,
    names.includes("package-lock.json") && runner === "npm" ? "npm ci" : install,
    names.includes("uv.lock") && "uv sync --frozen",
    names.includes("poetry.lock") && "poetry install",
  ];
  const skipped = [
    ["test", test],
    ["lint", lint],
  ].flatMap(([name = "", used]) => {
    const reason = whyUnusable(name, scripts);
    return reason
      ? [`The ${name} script ${reason}. ${used ? `The check runs \`${used}\` instead.` : "It is left out."}`]
      : [];
  });
  return { parts, setups: setups.filter((command) => typeof command === "string"), skipped };
}

export function joinParts(parts: readonly CheckPart[]): string | undefined {
  return parts.map(({ command }) => command).join(" && ") || undefined;
}
