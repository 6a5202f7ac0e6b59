#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { Command, CommanderError } from "commander";
import { asset } from "../../platform/assets.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import type { Opening } from "./conversation/conversation.js";
import { EXIT, type ExitCode } from "./common/exit.js";
import { age, count, names, sharedFlags, word, type CommandContext, type Flags } from "./common/flags.js";
import { Output } from "./screen/output.js";

type Action = (call: CommandContext) => Promise<ExitCode | void>;

const WRONG_CALLS = new Set(["UsageError", "MissingKey", "SessionInUse"]);

const FOOTER = `
Examples:
  skein                 (a conversation, in a terminal)
  skein demo
  skein init
  skein run "Move src/ to strict mode" --allow "Bash(npm test)" --max-cost 5
  skein check Bash "git push"

Environment: ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY (see "skein models"), SKEIN_HOME, NO_COLOR
Exit codes: 0 completed, 1 failed, 2 wrong call or configuration, 3 paused at the cost cap, 130 interrupted`;

/** Command modules load lazily, so that `--help` and usage errors do not load the engine. */
const modules = {
  run: () => import("./commands/run.js"),
  workflow: () => import("./commands/workflow.js"),
  attempts: () => import("./commands/attempts.js"),
  send: () => import("./commands/send.js"),
  init: () => import("./commands/init.js"),
  sessions: () => import("./commands/sessions.js"),
  audit: () => import("./commands/audit.js"),
  agents: () => import("./commands/agents.js"),
  plugins: () => import("./commands/plugins.js"),
  check: () => import("./commands/check-permission.js"),
  mcp: () => import("./commands/mcp.js"),
  trust: () => import("./commands/trust.js"),
  worktrees: () => import("./commands/worktrees.js"),
  land: () => import("./commands/land.js"),
  show: () => import("./commands/show.js"),
  completion: () => import("./commands/completion.js"),
  diff: () => import("./commands/diff.js"),
  models: () => import("./commands/models.js"),
  doctor: () => import("./commands/doctor.js"),
};

const terminal = { input: process.stdin, out: new Output(process.stdout), err: new Output(process.stderr) };
let exitCode: ExitCode = EXIT.completed;

const { version } = JSON.parse(readFileSync(asset("../package.json"), "utf8")) as { version: string };

const NEEDS_TERMINAL = 'A conversation needs a terminal. In a script, use "skein run" or "skein resume ID".';

function hasTerminal(flags: Flags): boolean {
  return terminal.input.isTTY && terminal.out.isTerminal && process.env.TERM !== "dumb" && !flags.json;
}

async function converse(flags: Flags, opening: Opening): Promise<void> {
  if (!hasTerminal(flags)) throw new UsageError(NEEDS_TERMINAL);
  const { converse } = await import("./commands/converse.js");
  exitCode = await converse({ ...terminal, flags, args: [] }, opening, version);
}

/** Adds a command, whose action is the module's export of the same name. */
function add<Module>(
  parent: Command,
  load: () => Promise<Module>,
  usage: `${keyof Module & string}${"" | ` ${string}`}`,
  summary: string,
): Command {
  const command = parent.command(usage).description(summary);
  return command.action(async () => {
    const flags = command.optsWithGlobals<Flags>();
    if (flags.continue) throw new UsageError("--continue opens a conversation, so it takes no command.");
    if (command.name() === "resume" && command.args.length === 0) return converse(flags, { kind: "pick" });
    const action = (await load())[command.name() as keyof Module] as Action;
    const call = { ...terminal, flags, args: command.args };
    exitCode = (await action(call)) ?? EXIT.completed;
  });
}

function addCommands(skein: Command): void {
  const { run, send, init, sessions, audit, agents, check, trust, worktrees, doctor } = modules;
  add(skein, run, "run <task>", "run a task until every agent has ended; - reads it from stdin");
  add(
    skein,
    run,
    "resume [id] [message]",
    "continue a session by a prefix of its id; with none, choose one to talk to",
  ).option("--retry <agent>", "have a failed agent go on, and its workflow take the new result", word);
  add(
    skein,
    modules.workflow,
    "workflow [name] [input]",
    "run a workflow, by name or file; with none, list them",
  )
    .option("--args <json>", "the script's input, as JSON")
    .option("--show", "print the script, and run nothing")
    .option("--save <session>", "save the script that a session ran, in the project", word)
    .option("--personal", "with --save: save it for all your projects")
    .option("--replace", "with --save: replace another script of the same name");
  add(
    skein,
    send,
    "send <id> <message>",
    "send a message to a session that is open in another terminal or an editor",
  ).option("--to <agent>", "an agent's name or id (default: the coordinator)");
  add(
    skein,
    modules.attempts,
    "attempts <task>",
    "run one task several times, check and rank the results, and land one",
  )
    .option(
      "--with <names>",
      "a model or external agent for each attempt, such as sonnet,opus,opencode",
      names,
    )
    .option("-n, --times <n>", "how many attempts each makes (default: 1, or 3 without --with)", count)
    .option(
      "--check <command>",
      "the command that tests each attempt (default: the checkCommand setting)",
      word,
    )
    .option("--land", "land the best attempt that passes, and discard the rest");
  add(
    skein,
    modules.attempts,
    "pick <id> [number]",
    "land one of a session's attempts, and discard the rest",
  ).option("--anyway", "land one that has not passed, unverified");
  add(skein, run, "demo", "run the sample job with scripted model replies; needs no key");
  add(
    skein,
    init,
    "init",
    "find the project's check and set-up, try them in a scratch worktree, and save them",
  )
    .option("--check <command>", "try this check, in place of the one found", word)
    .option("--setup <command>", "run this in each new worktree", word)
    .option("-y, --yes", "run and save without asking")
    .option("--dry-run", "try them, but save nothing");

  const stored = add(skein, sessions, "sessions", "list sessions; with --cwd, only that folder's");
  add(
    stored,
    sessions,
    "prune",
    "delete stored sessions, but none that is in use or has unlanded work",
  ).option("--older-than <age>", "only those last used before this, such as 30d", age);
  add(stored, sessions, "repair <id>", "make a damaged session open again, keeping what it has spent");
  add(skein, modules.show, "show <id> [agent]", "print the coordinator's conversation, or another agent's");
  add(skein, audit, "audit [id]", "explain a session's dispatches, cost and waste").option(
    "--since <age>",
    "sum up the sessions used in this time, such as 7d",
    age,
  );

  add(skein, agents, "agents", "list agent definitions, and files that have problems");
  add(skein, modules.plugins, "plugins", "list the plugins in use, what each brings, and their problems");
  add(skein, check, "check <tool> <input>", "say what the gate would decide for a command, path or URL");
  add(skein, trust, "trust", "let this folder's allow rules, hooks and MCP servers take effect").option(
    "--revoke",
    "stop trusting it",
  );

  const servers = add(skein, modules.mcp, "mcp", "list MCP servers, with their state");
  add(servers, modules.mcp, "login <server>", "log in to a server, in your browser").option(
    "--no-browser",
    "only print the login page's address",
  );
  add(servers, modules.mcp, "logout <server>", "delete and revoke a server's login");

  const kept = add(skein, worktrees, "worktrees", "list agents' worktrees and what they changed");
  add(kept, worktrees, "discard <branch>", "remove a worktree and its branch, recoverably");
  add(kept, worktrees, "restore <branch>", "bring a discarded worktree back");
  addLandingCommands(skein);
  add(skein, modules.models, "models [provider]", "list the models that you can use, with their prices");
  add(skein, doctor, "doctor", "check the key, endpoint, git, search, sandbox and configuration").option(
    "--live",
    "also try your model on a small job, for at most $1 or --max-cost",
  );
  add(skein, modules.completion, "completion <shell>", "print the completion script for bash, zsh or fish");
}

function addLandingCommands(skein: Command): void {
  const { diff, land } = modules;
  const check = [
    "--check <command>",
    "the command that tests the result (default: the checkCommand setting)",
  ] as const;
  const include = [
    "--include <file>",
    "put your uncommitted changes to this file on the new branch too (repeatable)",
    (file: string, earlier: string[] = []): string[] => [...earlier, word(file)],
  ] as const;
  add(skein, diff, "diff [branch...]", "show what would land (default: every branch that has not landed)")
    .option("--stat", "list the files, with their line counts")
    .option("--pr", "show what a pull request or a new branch would get")
    .option(...include);
  add(skein, land, "land <branch...>", "merge agents' branches in order, check the result, and apply it")
    .option(...check)
    .option("--anyway", "skip the check, and land unverified")
    .option("--install", "if the work changes dependencies, install them in the checkout afterwards")
    .option("--to-branch <name>", "leave the result on this new branch, not in the working tree")
    .option(...include);
  add(
    skein,
    land,
    "pr <branch...>",
    "check agents' branches, push them as a new branch, and open a pull request",
  )
    .option(...check)
    .option("--anyway", "skip the check, and say so in the pull request")
    .option("--to-branch <name>", "the new branch (default: named after the title)")
    .option(...include)
    .option("--title <text>", "the title (default: the only commit's subject, or the task)")
    .option("--body <text>", "the summary (default: the agents' reports)")
    .option("--base <branch>", "the remote's branch to merge into", word)
    .option("--remote <name>", "the remote to push to", word)
    .option("--draft", "open it as a draft");
  add(skein, land, "undo", "take back the latest landing, and keep later edits").option(
    "--dry-run",
    "only say what it would take back",
  );
}

function createProgram(): Command {
  const program = new Command("skein")
    .description("Split one large task among agents that work side by side, and land one tested result.")
    .version(version)
    .option("-c, --continue [id]", "reopen the conversation of this folder's latest session, or of this one")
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
  addCommands(program);
  return program;
}

async function main(words: string[]): Promise<void> {
  if (words[0] === "__complete") {
    const { candidates } = await modules.completion();
    return terminal.out.print(await candidates(createProgram(), words.slice(1)));
  }
  // A default action would turn a misspelt command into an argument, so the call without one is found beforehand.
  const bare = createProgram();
  const { operands, unknown } = bare.parseOptions(words);
  const flags = bare.opts<Flags>();
  if (operands.length + unknown.length > 0 || !(hasTerminal(flags) || flags.continue))
    return void (await createProgram().parseAsync(words, { from: "user" }));
  const id = flags.continue;
  await converse(flags, typeof id === "string" ? { kind: "stored", id } : { kind: id ? "latest" : "new" });
}

function reportFailure(error: unknown): ExitCode {
  const isCommander = error instanceof CommanderError;
  if (isCommander && error.exitCode === 0) return EXIT.completed;
  // A started session already reports the failure in its final event, which must stay the last line.
  if (process.argv.includes("--json") && !terminal.out.hasPrinted) {
    const message = messageOf(error).replace(/^error: /, "");
    terminal.out.json({ type: "error", time: new Date().toISOString(), status: "error", error: message });
  }
  if (isCommander) return EXIT.usage;
  terminal.err.say(`skein: ${messageOf(error)}`, "red");
  const isWrongCall = error instanceof UsageError || (error instanceof Error && WRONG_CALLS.has(error.name));
  return isWrongCall ? EXIT.usage : EXIT.failed;
}

try {
  await main(process.argv.slice(2));
} catch (error) {
  exitCode = reportFailure(error);
}
await Promise.all([terminal.out.drained(), terminal.err.drained()]);
// Idle connections would otherwise keep the process alive for seconds more.
process.exit(exitCode);
