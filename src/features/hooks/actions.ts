import * as z from "zod";
import { textOf } from "../../kernel/model/messages.js";
import type { SessionCore } from "../../kernel/session/feature.js";
import type { Consult } from "../../kernel/session/model-requests.js";
import type { CommandAction, Hook, HttpAction, McpAction, PromptAction } from "../../kernel/setup/hooks.js";
import { fillPlaceholders, pluginEnvironment, pluginPlaceholders } from "../../kernel/setup/plugin.js";
import { timeLimit } from "../../platform/async.js";
import { withoutKeys, type Environment } from "../../platform/environment.js";
import { messageOf } from "../../platform/errors.js";
import { createFetch } from "../../platform/network/fetch.js";
import { runCommand, type CommandOptions } from "../../platform/process/run-command.js";
import { oneLine, quoteWord, shorten } from "../../platform/text.js";
import type { AgentNode } from "../../protocol/tree.js";
import { apiName, isRecord } from "../config/index.js";
import { collectUpTo } from "../files/index.js";
import judge from "./judge.md";
import { nameOf, outcomeOf, parseJson, type HookOutcome } from "./outcome.js";

const RESPONSE_BYTES = 1024 * 1024;
const PROMPT_INPUT_BYTES = 100_000;

export interface ActionContext extends Pick<SessionCore, "setup" | "env" | "cwd" | "pool" | "models"> {
  consult: Consult;
}

/** One run of one hook. */
export interface HookRun {
  hook: Hook;
  input: Record<string, unknown>;
  agent: AgentNode | undefined;
  cwd: string;
  /** The variables that this event adds. */
  env: Environment;
  /** The end of the agent's conversation, as text. */
  conversation: string;
}

/** Runs a hook of any type. A hook that fails or runs out of time decides nothing, and its outcome says why. */
export async function runHook(run: HookRun, context: ActionContext, stop: AbortSignal): Promise<HookOutcome> {
  const { hook } = run;
  const limit = timeLimit(hook.timeoutMs);
  try {
    return await act(run, context, AbortSignal.any([stop, limit.signal]));
  } catch (error) {
    const why = limit.signal.aborted
      ? `was stopped after ${hook.timeoutMs / 1000} s. Raise its timeout in ${hook.file}.`
      : `could not run: ${messageOf(error)}`;
    return { fault: `${nameOf(hook)} ${why}` };
  } finally {
    limit.cancel();
  }
}

async function act(run: HookRun, context: ActionContext, signal: AbortSignal): Promise<HookOutcome> {
  const { action } = run.hook;
  switch (action.type) {
    case "command":
      return runProgram(action, run, context, signal);
    case "http":
      return post(action, run, context, signal);
    case "mcp_tool":
      return callTool(action, run, context, signal);
    case "prompt":
      return askModel(action, run, context, signal);
    case "ask":
      return { decision: "ask", reason: `${nameOf(run.hook)} guards this call, and Skein cannot run it.` };
  }
}

async function runProgram(
  action: CommandAction,
  { hook, input, cwd, env }: HookRun,
  context: ActionContext,
  signal: AbortSignal,
): Promise<HookOutcome> {
  const project = { CLAUDE_PROJECT_DIR: hook.folder ?? context.cwd };
  const exit = await runCommand({
    ...commandOf(action, { ...project, ...pluginPlaceholders(hook.plugin, "program") }),
    cwd,
    stdin: `${JSON.stringify(input)}\n`,
    signal,
    env: { ...context.env, ...env, ...project, ...(hook.plugin && pluginEnvironment(hook.plugin)) },
    provider: context.setup.current.settings.provider,
    keepLeftovers: true,
  });
  if (!action.background) return outcomeOf(hook, exit);
  // What a background hook was about has already happened, so only exit code 2 is an objection.
  const { context: added, message, fault } = outcomeOf(hook, exit);
  const objects = exit.exitCode === 2 && action.background === "rewake";
  const reason = [action.rewakeMessage, exit.stderr.trim() || exit.stdout.trim()].filter(Boolean).join("\n");
  const text = [added, message].filter(Boolean).join("\n\n") || undefined;
  return { ...(objects && { decision: "deny", reason }), context: text, fault };
}

/** With `args`, every word is quoted, so the shell only starts the program and interprets nothing. */
export function commandOf(
  { command, args, shell }: CommandAction,
  values: Record<string, string>,
): Pick<CommandOptions, "command" | "dialect"> {
  if (args) {
    const words = [command, ...args].map((word) => quoteWord(fillPlaceholders(word, values)));
    return { command: `exec -- ${words.join(" ")}` };
  }
  // A shell reads a path from its variable, unless the path is so plain that no quoting can change its meaning.
  const written = Object.entries(values).flatMap(([name, value]): [string, string][] => {
    if (shell === "powershell") return [[name, `\${env:${name}}`]];
    return /^[\w./@+-]+$/.test(value) ? [[name, value]] : [];
  });
  return { command: fillPlaceholders(command, Object.fromEntries(written)), dialect: shell };
}

async function post(
  { url, headers, allowedEnvVars }: HttpAction,
  { hook, input }: HookRun,
  { setup, env }: ActionContext,
  signal: AbortSignal,
): Promise<HookOutcome> {
  const { proxy, certificates, provider } = setup.current.settings;
  const values = { ...withoutKeys(env, provider), ...(hook.plugin && pluginEnvironment(hook.plugin)) };
  const fill = (text: string): string =>
    text
      .replace(/\$\{(\w+)\}|\$(\w+)/g, (_, braced: string | undefined, bare: string) =>
        allowedEnvVars.includes(braced ?? bare) ? (values[braced ?? bare] ?? "") : "",
      )
      // The client's error for a line break in a header would quote the value.
      .replace(/[^\t\x20-\x7e]/g, "");
  const sent = new Headers(
    Object.entries(headers).map(([name, value]): [string, string] => [name, fill(value)]),
  );
  sent.set("content-type", "application/json");
  const send = await createFetch({ proxy, certificates, env });
  // A redirect could take the headers to an address that the settings do not allow.
  const response = await send(url, {
    method: "POST",
    headers: sent,
    body: JSON.stringify(input),
    redirect: "manual",
    signal,
  });
  const body = response.body ? await collectUpTo(response.body, RESPONSE_BYTES) : Buffer.alloc(0);
  if (!response.ok) throw new Error(`it answered with the status ${response.status}.`);
  if (!body) throw new Error("its answer is over 1 MB.");
  const stdout = new TextDecoder().decode(body).trim();
  if (stdout !== "" && !isRecord(parseJson(stdout))) throw new Error("its answer is not a JSON object.");
  return outcomeOf(hook, { exitCode: 0, stdout, stderr: "" });
}

async function callTool(
  action: McpAction,
  { hook, input, agent, cwd }: HookRun,
  { pool, setup }: ActionContext,
  signal: AbortSignal,
): Promise<HookOutcome> {
  const tool = pool.find(`mcp__${apiName(action.server)}__${apiName(action.tool)}`);
  if (tool?.runsOn !== "host" || !agent)
    throw new Error("that server is not connected, or has no such tool.");
  const { settings } = setup.current;
  const context = { agent, callId: "", place: { cwd }, settings, sandboxed: false, offset: 0, signal };
  const result = await tool.run(withFields(action.input, input), { ...context, yieldSlot: () => undefined });
  if (result.isError) throw new Error(oneLine(result.text, 500));
  return outcomeOf(hook, { exitCode: 0, stdout: result.text, stderr: "" });
}

/** Replaces each `${tool_input.file_path}` and the like, in the texts of a value, with that field of the input. */
function withFields(value: unknown, input: Record<string, unknown>): unknown {
  if (Array.isArray(value)) return value.map((item) => withFields(item, input));
  if (isRecord(value))
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withFields(item, input)]));
  if (typeof value !== "string") return value;
  return value.replace(/\$\{([\w.]+)\}/g, (_, path: string) => {
    const field = path.split(".").reduce<unknown>((at, key) => (isRecord(at) ? at[key] : undefined), input);
    return typeof field === "string" ? field : (JSON.stringify(field) ?? "");
  });
}

const verdict = z.object({
  ok: z.boolean(),
  reason: z.string().optional(),
  impossible: z.boolean().optional(),
});

async function askModel(
  action: PromptAction,
  { hook, input, agent, conversation }: HookRun,
  { consult, models }: ActionContext,
  signal: AbortSignal,
): Promise<HookOutcome> {
  if (!agent) throw new Error("no agent is at work.");
  const isStop = hook.event === "Stop" || hook.event === "SubagentStop";
  const json = shorten(JSON.stringify(input), PROMPT_INPUT_BYTES);
  const filled = action.prompt.replace(/\\\$|\$ARGUMENTS/g, (found) => (found === "\\$" ? "$" : json));
  const content = [
    isStop && `The end of the agent's conversation:\n\n${conversation}`,
    `The condition:\n\n${filled}`,
    !filled.includes(json) && json,
  ];
  const model = await models.resolve(action.model ?? "haiku", agent.model);
  const messages = [{ role: "user" as const, content: content.filter(Boolean).join("\n\n") }];
  const answer = await consult(agent, { model, system: judge.trim(), messages }, signal);
  const said = verdict.safeParse(parseJson(/\{[^]*\}/.exec(textOf(answer.content))?.[0] ?? "")).data;
  if (!said) throw new Error('the model did not answer with {"ok": true} or {"ok": false}.');
  if (said.ok || (isStop && said.impossible)) return {};
  const reason = said.reason || `${nameOf(hook)} gave no reason.`;
  const stopsAgent =
    !action.continueOnBlock && ["PreToolUse", "PostToolUse", "TeammateIdle"].includes(hook.event);
  return { decision: "deny", reason, halt: stopsAgent ? reason : undefined };
}
