// Runs a contender's interactive mode in tmux, and times what it writes to that terminal.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { stripVTControlCharacters } from "node:util";
import { environmentOf, MODEL } from "./job.js";

/** How each contender opens a conversation, and a part of the screen that comes with its input box. */
const MODES = {
  Skein: { args: ([cli]) => [cli], prompt: /Describe a task/ },
  opencode: { args: () => ["--pure"], prompt: /Ask\s*anything/ },
  "Claude Code": {
    args: () => ["--model", MODEL, "--permission-mode", "dontAsk", "--allowedTools", "Agent,Read"],
    prompt: /❯/,
    // These are the answers that it stores on its first start.
    prepare: (home, cwd) =>
      writeFile(
        join(home, ".claude.json"),
        JSON.stringify({
          hasCompletedOnboarding: true,
          customApiKeyResponses: { approved: ["dummy-key"], rejected: [] },
          projects: { [cwd]: { hasTrustDialogAccepted: true } },
        }),
        { flag: "wx" },
      ).catch((error) => error.code === "EEXIST" || Promise.reject(error)),
  },
};

/** tmux's control mode reports each write of the program at once, with control characters in octal. */
const decode = (text) => text.replace(/\\([0-7]{3})/g, (_, code) => String.fromCharCode(parseInt(code, 8)));

/** Opens a terminal in which the contender starts when `start` is called. */
export async function openTerminal(contender, { url, cwd, capMs, columns = 100, rows = 30 }) {
  const mode = MODES[contender.name.replace(/ [\d.]+$/, "")];
  const launch = await contender.launch(url);
  await mode.prepare?.(contender.home, cwd);
  const env = { ...environmentOf(contender, url, launch), LANG: "C.UTF-8" };
  const server = ["-u", "-f", "/dev/null", "-S", join(await mkdtemp(join(contender.home, "t")), "s")];
  // The terminal's own echo is off, so that only the contender can show a key.
  const shell = ["sh", "-c", 'stty -echo; echo waiting; read line; exec "$@"', "sh"];
  const session = [
    "-C",
    "new-session",
    "-x",
    columns,
    "-y",
    rows,
    ...shell,
    launch.command,
    ...mode.args(launch.args),
  ];
  const client = spawn("tmux", [...server, ...session.map(String)], {
    cwd,
    env,
    stdio: ["pipe", "pipe", "inherit"],
  });
  await once(client, "spawn");
  const exited = once(client, "exit");
  const tmux = (...words) => execFileSync("tmux", [...server, ...words], { env, encoding: "utf8" });
  const listeners = new Set();
  createInterface({ input: client.stdout }).on("line", (line) => {
    const written = /^%output %\d+ (.*)/s.exec(line)?.[1];
    if (written !== undefined) for (const listener of listeners) listener(written);
  });

  /** Resolves to the time at which the contender next writes something that matches. */
  const sees = (pattern) =>
    new Promise((resolve, reject) => {
      let recent = "";
      const timer = setTimeout(() => reject(new Error(`it never showed ${pattern}`)), capMs).unref();
      const listener = (written) => {
        const at = performance.now();
        recent = recent.slice(-200) + decode(written);
        if (!pattern.test(stripVTControlCharacters(recent))) return;
        clearTimeout(timer);
        listeners.delete(listener);
        resolve(at);
      };
      listeners.add(listener);
    });
  /** Returns the time at which the text was sent. */
  const type = (text) => {
    client.stdin.write(`send-keys -H ${Buffer.from(text).toString("hex").replace(/../g, "$& ")}\n`);
    return performance.now();
  };

  await sees(/waiting/);
  return {
    sees,
    type,
    screen: (...flags) => tmux("capture-pane", "-p", ...flags),
    /** Resolves to when the program was started, and when its input box appeared. */
    async start() {
      const shown = sees(mode.prompt);
      return { startedAt: type("\r"), shownAt: await shown };
    },
    async close() {
      // The server is this function's own. Ending it hangs up on the contender.
      if (client.exitCode === null) client.stdin.end("kill-server\n");
      await exited;
    },
  };
}
