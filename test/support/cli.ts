import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { folder, projectRoot, repository, until } from "./scratch.js";
import { environmentFor, type StandIn } from "./stand-in.js";

export const CLI = join(projectRoot, "dist", "cli.js");

/** Starts a program, and collects what it prints. */
export function launch(
  command: string,
  args: string[],
  options: { cwd: string; env: NodeJS.ProcessEnv },
  input = "",
) {
  const child = spawn(command, args, { ...options, timeout: 400_000, killSignal: "SIGKILL" });
  const printed = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => (printed.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (printed.stderr += text));
  child.stdin.on("error", () => undefined).end(input);
  const ended = once(child, "close").then(([code]) => ({
    code: code as number | null,
    ...printed,
    /** Standard output as JSON Lines. */
    get json(): any[] {
      return printed.stdout
        .trimEnd()
        .split("\n")
        .map((line) => JSON.parse(line));
    },
  }));
  return { child, printed, ended };
}

/** A user with a home of their own, in a project, whose model is the stand-in. */
export function user(api?: Pick<StandIn, "url" | "apiKey">, cwd = repository()) {
  const home = folder();
  const env: NodeJS.ProcessEnv = {
    PATH: process.env.PATH,
    LANG: "C.UTF-8",
    HOME: home,
    TMPDIR: folder(),
    SKEIN_HOME: join(home, ".skein"),
    // Even a test that has no stand-in must not reach out.
    ANTHROPIC_BASE_URL: "http://127.0.0.1:9",
    ...(api && environmentFor(api)),
  };
  const start = (args: string[], input?: string) =>
    launch(process.execPath, [CLI, ...args], { cwd, env }, input);
  return { cwd, home, env, start, skein: (...args: string[]) => start(args).ended };
}

const quote = (word: string) => `'${word.replaceAll("'", "'\\''")}'`;

/** Runs the CLI in a real terminal: tmux, on a socket of its own. */
export function inTerminal(
  { cwd, env }: ReturnType<typeof user>,
  args: string[],
  { columns = 120, rows = 40, program = [process.execPath, CLI] } = {},
) {
  const socket = join(folder(), "tmux");
  const tmux = (...words: string[]) =>
    execFileSync("tmux", ["-u", "-S", socket, "-f", "/dev/null", ...words], { cwd, env, encoding: "utf8" });
  const command = `${[...program, ...args].map(quote).join(" ")}; echo "exit code $?."; stty -a; read line`;
  tmux("new-session", "-d", "-x", String(columns), "-y", String(rows), "sh", "-c", command);
  const screen = (...flags: string[]) => tmux("capture-pane", "-p", ...flags).trimEnd();
  const history = () => screen("-J", "-S", "-");
  const waitFor = async (pattern: RegExp, read = screen) => {
    await until(() => pattern.test(read())).catch(() => {
      throw new Error(`Never saw ${pattern} on this screen:\n${history()}`);
    });
    return read();
  };
  const press = (...keys: string[]) => tmux("send-keys", ...keys);
  const type = (text: string) => tmux("send-keys", "-l", text, ";", "send-keys", "Enter");
  return {
    tmux,
    screen,
    history,
    waitFor,
    press,
    type,
    resize: (width: number) => tmux("resize-window", "-x", String(width)),
    title: () => tmux("display-message", "-p", "#{pane_title}"),
    /** Waits for a prompt with nothing typed at it yet, below what `above` matches, and answers it. */
    async answer(above: RegExp, text: string) {
      const seen = await waitFor(new RegExp(`(?:${above.source})[^]*\\n\\S.*>$`));
      type(text);
      return seen;
    },
    exitCode: async () =>
      Number(/exit code (\d+)/.exec(await waitFor(/exit code \d+\.[^]*icanon/, history))![1]),
    close: () => tmux("kill-server"),
  };
}
