export interface ProjectFiles {
  /** The names in the project's folder, and at the top of its checkout. */
  names: readonly string[];
  namesAtTop: readonly string[];
  scripts: Readonly<Record<string, string>>;
  makefile: string;
}

const RUNNERS = [
  ["pnpm-lock.yaml", "pnpm"],
  ["yarn.lock", "yarn"],
  ["bun.lock", "bun"],
  ["bun.lockb", "bun"],
] as const;

const TESTS = [
  ["Cargo.toml", "cargo test"],
  ["go.mod", "go test ./..."],
  ["uv.lock", "uv run pytest"],
  ["pytest.ini", "python -m pytest"],
  ["pyproject.toml", "python -m pytest"],
  ["gradlew", "./gradlew check"],
  ["pom.xml", "mvn verify"],
] as const;

/** The command that the project itself seems to be tested with. */
export function checkFor({ names, namesAtTop, scripts, makefile }: ProjectFiles): string | undefined {
  // `npm init` writes a test script that only fails.
  const has = (name: string): boolean => !!scripts[name] && !scripts[name].includes("no test specified");
  const chosen = [["typecheck", "type-check", "check"].find(has), ["lint"].find(has), ["test"].find(has)];
  const runner = RUNNERS.find(([file]) => names.includes(file) || namesAtTop.includes(file))?.[1] ?? "npm";
  const steps = chosen.flatMap((script) => (script ? [`${runner} run ${script}`] : []));
  if (steps.length > 0) return steps.join(" && ");
  const target = ["check", "test"].find((name) => new RegExp(`^${name}\\s*:(?!=)`, "m").test(makefile));
  return target ? `make ${target}` : TESTS.find(([file]) => names.includes(file))?.[1];
}

interface Finished {
  exitCode: number;
  output: string;
}

/** A project's command that ran out of time has failed, though a watcher may answer its signal with success. */
export function overdue({ exitCode, output }: Finished, timeoutMs: number): Finished {
  const why = `Skein ended it after ${timeoutMs / 1000} s, which is the checkTimeoutMs setting.`;
  return { exitCode: exitCode || 1, output: `${output.trimEnd()}\n${why}` };
}
