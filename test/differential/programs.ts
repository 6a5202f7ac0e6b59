import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { claudeCode, PEERS } from "../../bench/support/contenders.js";
import { CLI, launch } from "../support/cli.js";
import { folder, git, writeFiles } from "../support/scratch.js";
import { call, environmentFor, startStandIn, type Request } from "../support/stand-in.js";

const PACKAGE = "@anthropic-ai/claude-code";
const MODEL = "claude-sonnet-4-6";
/** In a scenario's files and calls, this stands for the folder that holds `project`, `home` and `outside`. */
export const ROOT = "/ROOT";
export const PROJECT = `${ROOT}/project`;

export interface Case {
  tool: string;
  input: Record<string, unknown>;
  /** What the case is about, if the call does not say. */
  note?: string;
}

/** One run of each program. The model makes the calls one after another, each in a turn of its own. */
export interface Scenario {
  name: string;
  /** By path from the root. An object is written as JSON. A text that starts with `#!` is made executable. */
  files: Record<string, string | object>;
  links?: Record<string, string>;
  mode?: string;
  prompt?: string;
  allow?: string[];
  deny?: string[];
  pluginDirs?: string[];
  /** Claude Code runs each of these before the session, in both programs' folders. */
  install?: string[][];
  /** How many requests the main agent makes, if a hook changes that from one for each case and one more. */
  requests?: number;
  cases: Case[];
}

export interface Observation {
  /** The call passed every check, as a hook after it shows. It may then have failed. */
  ran: boolean;
  /** Each text in double square brackets that the model got in this step. */
  marks: string[];
  /** What hooks got for this call, by event. */
  inputs: Record<string, any>;
  result: string;
}

export interface Run {
  /** The first request, and the hooks that belong to no call. */
  session: Observation;
  cases: (Observation | undefined)[];
  /** How many requests the main agent made. */
  requests: number;
  output: string;
}

/** Installs the version that the benchmark uses, unless it is there. */
export function installClaudeCode(): { command: string; env: Record<string, string> } {
  const dir = join(homedir(), ".cache", "skein", "peers", "claude-code");
  const manifest = join(dir, "node_modules", PACKAGE, "package.json");
  if (!existsSync(manifest) || JSON.parse(readFileSync(manifest, "utf8")).version !== PEERS[PACKAGE]) {
    const flags = ["--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund"];
    execFileSync("npm", ["install", ...flags, `${PACKAGE}@${PEERS[PACKAGE]}`], { stdio: "inherit" });
  }
  return claudeCode(join(dir, "node_modules")).launch();
}

const EVENTS =
  `SessionStart SessionEnd InstructionsLoaded UserPromptSubmit UserPromptExpansion PreToolUse PermissionRequest
  PostToolUse PostToolUseFailure PostToolBatch SubagentStart SubagentStop Stop TaskCreated TaskCompleted`.split(
    /\s+/,
  );

/** Writes the scenario's files, with one more hook at every event, which saves its input. */
function setUp({ files, links = {} }: Scenario) {
  const root = folder({ "home/.keep": "", "project/.keep": "", "log/.keep": "", "tmp/.keep": "" });
  const inRoot = <T>(value: T): T => JSON.parse(JSON.stringify(value).replaceAll(ROOT, root));
  const local = "project/.claude/settings.local.json";
  const own = (files[local] ?? {}) as { hooks?: Record<string, object[]> };
  const logger = { hooks: [{ type: "command", command: `cat > "$(mktemp ${ROOT}/log/XXXXXXXX)"` }] };
  const hooks = Object.fromEntries(EVENTS.map((event) => [event, [...(own.hooks?.[event] ?? []), logger]]));
  const trust = { projects: { [PROJECT]: { hasTrustDialogAccepted: true } } };
  const all = {
    "home/.claude.json": trust,
    "home/.skein/settings.json": { mcpWaitMs: 60_000 },
    ...files,
    [local]: { ...own, hooks },
  };
  for (const [path, content] of Object.entries(inRoot(all))) {
    writeFiles(root, { [path]: typeof content === "string" ? content : JSON.stringify(content) });
    if (String(content).startsWith("#!")) chmodSync(join(root, path), 0o755);
  }
  for (const [path, target] of Object.entries(links)) {
    mkdirSync(join(root, path, ".."), { recursive: true });
    symlinkSync(inRoot(target), join(root, path));
  }
  git(join(root, "project"), "init", "-q", "-b", "main");
  return { root, inRoot };
}

export async function runScenario(scenario: Scenario, program: "skein" | "claude"): Promise<Run> {
  const {
    cases,
    mode = "default",
    prompt = "Begin",
    allow = [],
    deny = [],
    pluginDirs = [],
    install = [],
  } = scenario;
  const { root, inRoot } = setUp(scenario);
  const isMain = ({ tools, firstText }: Request) => tools.length > 0 && !firstText.includes("SUBTASK");
  const api = await startStandIn({
    script(request) {
      // A subagent reports the marks that it was given, so that they are compared too.
      if (!isMain(request))
        return `Report: ${[...new Set(marksIn(request.system + request.firstText))].join(" ")}.`;
      const next = cases[request.calls.length];
      return next ? call(next.tool, inRoot(next.input)) : "Done.";
    },
  });
  const claude = installClaudeCode();
  const env = {
    ...{ HOME: join(root, "home"), TMPDIR: join(root, "tmp"), SHELL: "/bin/bash", LANG: "C.UTF-8" },
    ...{ PATH: [join(root, "bin"), process.env.PATH].join(delimiter), ...claude.env, ...environmentFor(api) },
  };
  const start = (command: string, args: string[]) =>
    launch(command, inRoot(args), { cwd: join(root, "project"), env }).ended;
  for (const args of install) {
    const { code, stderr } = await start(claude.command, args);
    assert.equal(code, 0, stderr);
  }
  // The commands that install plugins run hooks too.
  for (const name of readdirSync(join(root, "log"))) rmSync(join(root, "log", name));
  const each = (flag: string, values: string[]) => values.flatMap((value) => [flag, value]);
  const shared = ["--model", MODEL, "--permission-mode", mode, ...each("--plugin-dir", pluginDirs)];
  const { stdout, stderr } = await (program === "skein"
    ? start(process.execPath, [
        CLI,
        "run",
        prompt,
        "--trust",
        ...shared,
        ...each("--allow", allow),
        ...each("--deny", deny),
      ])
    : start(claude.command, [
        "--print",
        prompt,
        ...shared,
        ...each("--allowedTools", allow),
        ...each("--disallowedTools", deny),
      ]));
  await api.close();
  assert.deepEqual(
    api.rejections.map(({ message }) => message),
    [],
  );

  const plain = (text: string) => text.replaceAll(root, ROOT);
  const logged = readdirSync(join(root, "log"))
    .map((name) => plain(readFileSync(join(root, "log", name), "utf8")))
    .filter(Boolean)
    .map((text) => JSON.parse(text))
    // Only Skein runs hooks for the commands of a skill, as the docs say.
    .filter((input) => input.tool_use_id !== "skill-command");
  return { ...observe(api.requests.filter(isMain), logged, plain), output: plain(stdout + stderr) };
}

function marksIn(text: string): string[] {
  return text.match(/\[\[[^]*?\]\]/g) ?? [];
}

function observe(requests: Request[], logged: any[], plain: (text: string) => string): Omit<Run, "output"> {
  const marksOf = (texts: string[]) => [...new Set(marksIn(plain(texts.join("\n"))))].sort();
  const calls = requests.at(-1)?.calls ?? [];
  const idOf = (input: any) =>
    input.tool_use_id ??
    input.tool_calls?.[0].tool_use_id ??
    // A permission request has no id, so it is matched with the call that had the same input.
    logged.find(
      (other) => other.tool_use_id && JSON.stringify(other.tool_input) === JSON.stringify(input.tool_input),
    )?.tool_use_id;
  const keyOf = (input: any) =>
    [
      input.hook_event_name,
      input.file_path,
      input.agent_type,
      input.task_id,
      input.stop_hook_active,
      input.last_assistant_message,
    ]
      .filter((part) => part !== undefined)
      .join(" ");
  const inputsOf = (id: string | undefined) =>
    Object.fromEntries(logged.filter((input) => idOf(input) === id).map((input) => [keyOf(input), input]));
  const afterLast = requests.filter((request) => request.calls.length === calls.length).slice(1);
  const sessionTexts = [...requests.slice(0, 1), ...afterLast].map(({ lastText }) => lastText);

  const cases = calls.map(({ id, name, text }, index): Observation => {
    const next = requests.find((request) => request.calls.length === index + 1)!;
    const inputs = inputsOf(id);
    // A skill, an agent or a task that fails has not been loaded, started or changed.
    const ran =
      "PostToolUse" in inputs || ("PostToolUseFailure" in inputs && !/^(Skill|Agent|Task)/.test(name));
    return { ran, marks: marksOf([text, next.lastText]), inputs, result: plain(text) };
  });
  return {
    session: {
      ran: requests.length > 0,
      marks: marksOf(sessionTexts),
      inputs: inputsOf(undefined),
      result: "",
    },
    cases,
    requests: requests.length,
  };
}
