import { readFileSync } from "node:fs";
import { Command, CommanderError } from "commander";
import { messageOf } from "../../platform/errors.js";
import { asset } from "../../platform/assets.js";
import { EXIT, type ExitCode } from "./exit.js";
import { age, sharedFlags, word, type Flags } from "./flags.js";
import type { Terminal } from "./screen/output.js";

/** What every command is given. */
export interface Call<Own = object> extends Terminal {
  flags: Flags & Own;
  args: string[];
}

type Action = (call: Call) => Promise<ExitCode | void>;

const FOOTER = `
Examples:
  skein demo
  skein init
  skein run "Move src/ to strict mode" --allow "Bash(npm test)" --max-cost 5
  skein check Bash "git push"

Environment: ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN, ANTHROPIC_BASE_URL, SKEIN_HOME, NO_COLOR
Exit codes: 0 completed, 1 failed, 2 wrong call or configuration, 3 paused at the cost cap, 130 interrupted`;

/** A command's module is loaded when it runs, so that `--help` and a wrong call need no engine. */
function defineCommands(
  program: Command,
  run: (command: Command, load: () => Promise<Action>) => Command,
): void {
  const add = (parent: Command, usage: string, summary: string, load: () => Promise<Action>): Command =>
    run(parent.command(usage).description(summary), load);

  add(
    program,
    "run <task>",
    "run a task until every agent has ended; - reads it from stdin",
    async () => (await import("./commands/run.js")).run,
  );
  add(
    program,
    "resume <id> [message]",
    "continue a session; a unique prefix of its id will do",
    async () => (await import("./commands/run.js")).resume,
  );
  add(
    program,
    "send <id> <message>",
    "send a message to a session that is open in another terminal or an editor",
    async () => (await import("./commands/send.js")).send,
  ).option("--to <agent>", "an agent's name or id (default: the coordinator)");
  add(
    program,
    "demo",
    "run the sample job with scripted model replies; needs no key",
    async () => (await import("./commands/demo.js")).demo,
  );

  add(
    program,
    "init",
    "find the project's check and set-up, try them in a scratch worktree, and save them",
    async () => (await import("./commands/init.js")).init,
  )
    .option("--check <command>", "try this check, in place of the one found", word)
    .option("--setup <command>", "run this in each new worktree", word)
    .option("-y, --yes", "run and save without asking")
    .option("--dry-run", "try them, but save nothing");

  const sessions = add(
    program,
    "sessions",
    "list sessions; with --cwd, only that folder's",
    async () => (await import("./commands/sessions.js")).list,
  );
  add(
    sessions,
    "prune",
    "delete stored sessions, but none that is in use or has unlanded work",
    async () => (await import("./commands/sessions.js")).prune,
  ).option("--older-than <age>", "only those last used before this, such as 30d", age);
  add(
    sessions,
    "repair <id>",
    "make a damaged session open again, keeping what it has spent",
    async () => (await import("./commands/sessions.js")).repair,
  );
  add(
    program,
    "audit [id]",
    "explain a session's dispatches, cost and waste",
    async () => (await import("./commands/audit.js")).audit,
  ).option("--since <age>", "sum up the sessions used in this time, such as 7d", age);

  add(
    program,
    "agents",
    "list agent definitions, and files that have problems",
    async () => (await import("./commands/agents.js")).agents,
  );
  add(
    program,
    "check <tool> <input>",
    "say what the gate would decide for a command, path or URL",
    async () => (await import("./commands/check.js")).check,
  );
  add(
    program,
    "trust",
    "let this folder's allow rules, hooks and MCP servers take effect",
    async () => (await import("./commands/trust.js")).trust,
  ).option("--revoke", "stop trusting it");

  const worktrees = add(
    program,
    "worktrees",
    "list agents' worktrees and what they changed",
    async () => (await import("./commands/worktrees.js")).list,
  );
  add(
    worktrees,
    "discard <branch>",
    "remove a worktree and its branch, recoverably",
    async () => (await import("./commands/worktrees.js")).discard,
  );
  add(
    worktrees,
    "restore <branch>",
    "bring a discarded worktree back",
    async () => (await import("./commands/worktrees.js")).restore,
  );
  add(
    program,
    "land <branch...>",
    "merge agents' branches in order, check the result, and apply it",
    async () => (await import("./commands/land.js")).land,
  )
    .option("--check <command>", "the command that tests the result (default: the checkCommand setting)")
    .option("--anyway", "skip the check, and land unverified")
    .option("--install", "if the work changes dependencies, install them in the checkout afterwards")
    .option("--to-branch <name>", "leave the result on this new branch, not in the working tree");
  add(
    program,
    "undo",
    "take back the latest landing, and keep later edits",
    async () => (await import("./commands/land.js")).undo,
  );

  add(
    program,
    "doctor",
    "check the key, endpoint, git, search, sandbox and configuration",
    async () => (await import("./commands/doctor.js")).doctor,
  );
}

export async function runProgram(argv: string[], terminal: Terminal): Promise<ExitCode> {
  const { version } = JSON.parse(readFileSync(asset("../package.json"), "utf8")) as { version: string };
  const program = new Command("skein")
    .description("Split one large task among agents that work side by side, and land one tested result.")
    .version(version)
    .exitOverride()
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      outputError(message) {
        const advice = message.includes("too many arguments")
          ? " Put quotes around text that has spaces."
          : "";
        terminal.err.say(`${message.trimEnd().replace(/^error/, "skein")}${advice}`, "red");
      },
    })
    .showHelpAfterError('Run "skein --help" to see the commands and flags.')
    .addHelpText("after", FOOTER);
  for (const option of sharedFlags()) program.addOption(option);

  let code: ExitCode = EXIT.completed;
  defineCommands(program, (command, load) =>
    command.action(async () => {
      const action = await load();
      code = (await action({ ...terminal, flags: command.optsWithGlobals(), args: command.args })) ?? code;
    }),
  );
  try {
    await program.parseAsync(argv, { from: "user" });
    return code;
  } catch (error) {
    const isCommander = error instanceof CommanderError;
    if (isCommander && error.exitCode === 0) return EXIT.completed;
    // A session that has begun ends its events with the failure, and that line must stay the last.
    if (argv.includes("--json") && !terminal.out.hasPrinted) {
      const message = messageOf(error).replace(/^error: /, "");
      terminal.out.json({ type: "error", time: new Date().toISOString(), status: "error", error: message });
    }
    if (isCommander) return EXIT.usage;
    throw error;
  }
}
