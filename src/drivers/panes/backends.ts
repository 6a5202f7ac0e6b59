/** The terminals that can show a pane. tmux and iTerm2 are here; the editor supplies its own. */
import type { Settings } from "../../kernel/setup/settings.js";
import { Semaphore, within } from "../../platform/async.js";
import type { Environment } from "../../platform/environment.js";
import { startGroup, type Launch } from "../../platform/process/process-group.js";
import type { Backend } from "../../protocol/team.js";

/** macOS may first ask the user whether Skein may control iTerm2. */
const COMMAND_MS = 60_000;

/** A terminal that can show a program. */
export interface PaneBackend {
  /** Resolves to the function that closes the pane. */
  open(pane: PaneRequest): Promise<() => Promise<void>>;
  close?(): Promise<void>;
}

export interface PaneRequest {
  title: string;
  color: string;
  /** The program and its arguments. */
  command: [string, ...string[]];
  /** Added to the terminal's environment. It holds no secret. */
  env: Record<string, string>;
}

type SpawnOptions = Pick<Launch, "cwd" | "env" | "provider">;

/** Settings are shared by the editor and the CLI, so `editor` means threads where there is no editor. */
export function chooseBackend(
  wanted: Settings["teammateBackend"],
  env: Environment,
  inEditor: boolean,
): Backend {
  if (wanted === "editor") return inEditor ? "editor" : "thread";
  if (wanted !== "auto") return wanted;
  if (inEditor) return "editor";
  if (env.TMUX) return "tmux";
  return env.TERM_PROGRAM === "iTerm.app" ? "iterm2" : "thread";
}

async function output(options: SpawnOptions, file: string, args: string[]): Promise<string> {
  const group = await startGroup({ ...options, file, args });
  const printed = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const)
    group[name].setEncoding("utf8").on("data", (text: string) => (printed[name] += text));
  group.stdin.end();
  if (!(await within(group.exited, COMMAND_MS))) await group.end();
  const code = await group.exited;
  if (code !== 0) throw new Error(`${file} said: ${printed.stderr.trim() || `exit code ${code}`}.`);
  return printed.stdout.trim();
}

function commandLine({ command, env }: PaneRequest): string[] {
  return ["/usr/bin/env", ...Object.entries(env).map((pair) => pair.join("=")), ...command];
}

/** Splits the window that Skein runs in. Outside tmux it starts a server of its own, on `socket`. */
export function tmuxBackend(
  options: SpawnOptions,
  socket: string,
  onStarted: (attach: string) => void,
): PaneBackend {
  const { TMUX, TMUX_PANE } = options.env;
  const server = TMUX ? [] : ["-S", socket];
  const window = TMUX && TMUX_PANE ? ["-t", TMUX_PANE] : [];
  const tmux = (...args: string[]): Promise<string> => output(options, "tmux", [...server, ...args]);
  const lock = new Semaphore(1);
  let hasServer = false;

  async function open(pane: PaneRequest): Promise<{ id: string; pid: string }> {
    const run = ["-d", "-P", "-F", "#{pane_id} #{pane_pid}", "--", ...commandLine(pane)];
    // A window may have no room for another pane, and a server exits when its last pane closes.
    const add = (): Promise<string> =>
      tmux("split-window", ...window, ...run).catch(() => tmux("new-window", ...run));
    const start = async (): Promise<string> => {
      const opened = await tmux("new-session", "-x", "240", "-y", "80", ...run);
      hasServer = true;
      onStarted(`tmux -S ${quote(socket)} attach`);
      return opened;
    };
    const opened = await (TMUX ? add() : hasServer ? add().catch(start) : start());
    const [id = "", pid = ""] = opened.split(" ");
    await tmux("select-layout", "-t", id, "tiled").catch(() => undefined);
    return { id, pid };
  }

  return {
    async open(pane) {
      const { id, pid } = await lock.run(() => open(pane));
      // A new server numbers its panes from 0 again, so the id alone could now belong to another pane.
      return async () =>
        void (await lock.run(() =>
          tmux("if-shell", "-F", "-t", id, `#{==:#{pane_pid},${pid}}`, `kill-pane -t ${id}`),
        ));
    },
    async close() {
      if (hasServer) await tmux("kill-server").catch(() => undefined);
    },
  };
}

/** Runs `action` on the session whose id is the script's first argument. Nothing is ever pasted into a script. */
const onSession = (action: string[], otherwise = ""): string => `on run argv
  tell application "iTerm2"
    repeat with aWindow in windows
      repeat with aTab in tabs of aWindow
        repeat with aSession in sessions of aTab
          if unique id of aSession is item 1 of argv then
            tell aSession
              ${action.join("\n              ")}
            end tell
          end if
        end repeat
      end repeat
    end repeat
    ${otherwise}
  end tell
end run`;

const SPLIT = onSession(
  [
    "set added to (split vertically with default profile command (item 2 of argv))",
    "return unique id of added",
  ],
  "return unique id of current session of (create window with default profile command (item 2 of argv))",
);
const CLOSE = onSession(["close", "return"]);

/** Splits the session that Skein runs in, or else opens a window. */
export function iterm2Backend(options: SpawnOptions): PaneBackend {
  const own = options.env.ITERM_SESSION_ID?.split(":")[1] ?? "none";
  const lock = new Semaphore(1);
  const script = (source: string, ...args: string[]): Promise<string> =>
    lock.run(() => output(options, "osascript", ["-e", source, ...args]));
  return {
    async open(pane) {
      const id = await script(SPLIT, own, commandLine(pane).map(quote).join(" "));
      return async () => void (await script(CLOSE, id));
    },
  };
}

function quote(word: string): string {
  return /^[\w./=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
