import type { ToolCall } from "../../kernel/session/feature.js";
import type { ToolResult } from "../../kernel/tools/tool.js";
import { locate, type Place } from "../../kernel/tools/working-folder.js";
import { findAgent, type AgentNode, type Tree } from "../../protocol/tree.js";
import { isRecord } from "../config/index.js";
import { loadUpTo } from "../files/index.js";

type Fields = Record<string, unknown>;

/** Paths are resolved into the agent's worktree, so that a formatter hook does not edit the user's checkout. */
export function toolInputOf({ tool, input }: Pick<ToolCall, "tool" | "input">, place: Place): unknown {
  if (!isRecord(input) || tool.startsWith("mcp__")) return input;
  const pairs = Object.entries(input).map(([key, value]) => [
    key,
    /^(file_|notebook_)?path$/.test(key) && typeof value === "string" ? locate(place, value) : value,
  ]);
  return { ...(tool === "Edit" && { replace_all: false }), ...(Object.fromEntries(pairs) as Fields) };
}

interface ResponseContext {
  tree: Tree;
  place: Place;
  maxBytes: number;
  signal: AbortSignal;
}

/** A result in the shape that Claude Code gives hooks for that tool. A tool of Skein's own gets the general fields. */
export async function toolResponseOf(
  call: ToolCall,
  result: ToolResult,
  context: ResponseContext,
): Promise<unknown> {
  const { text, view } = result;
  if (call.tool.startsWith("mcp__")) return [{ type: "text", text }];
  const general = { success: true, content: text, stdout: text, filePath: view?.path };
  const input = toolInputOf(call, context.place);
  return { ...general, ...(isRecord(input) && (await ownFields(call.tool, input, result, context))) };
}

async function ownFields(
  tool: string,
  input: Fields,
  { text, view, attachments }: ToolResult,
  { tree, maxBytes, signal }: ResponseContext,
): Promise<Fields | undefined> {
  const filePath = String(input.file_path);
  const load = async (): Promise<string | undefined> =>
    (await loadUpTo(filePath, maxBytes, signal).catch(() => undefined))?.toString();
  const child = view?.agentId === undefined ? undefined : findAgent(tree, view.agentId);
  switch (tool) {
    case "Bash":
    case "PowerShell":
      return {
        stdout: text === "(no output)" ? "" : text.trimEnd(),
        stderr: "",
        interrupted: false,
        isImage: false,
      };
    case "Read": {
      const lines = attachments ? undefined : (await load())?.split("\n");
      if (!lines) return { file: { filePath } };
      const startLine = Math.max(Number(input.offset) || 1, 1);
      const read = lines.slice(startLine - 1, startLine - 1 + (Number(input.limit) || lines.length));
      const file = {
        filePath,
        content: read.join("\n"),
        numLines: read.length,
        startLine,
        totalLines: lines.length,
      };
      return { type: "text", file };
    }
    case "Edit": {
      const { old_string: oldString, new_string: newString, replace_all: replaceAll } = input;
      return { oldString, newString, replaceAll, ...(await changeOf(await load(), view?.diff)) };
    }
    case "Write": {
      const change = await changeOf(await load(), view?.diff);
      const created = { type: "create", structuredPatch: [], originalFile: null };
      return {
        type: "update",
        content: input.content,
        ...change,
        ...(change.originalFile === "" && created),
      };
    }
    case "Agent":
      return child && agentFields(child);
    case "Skill":
      return {
        commandName: input.skill,
        ...(child && { status: "forked", agentId: child.agentId, result: child.end?.result }),
      };
    case "TaskCreate": {
      const task = tree.board.tasks.at(-1);
      return task && { task: { id: task.id, subject: task.subject, description: task.description } };
    }
    case "TaskUpdate":
      return { taskId: input.taskId };
    case "ExitPlanMode":
      return { plan: input.plan };
    default:
      return undefined;
  }
}

/** The file as it was before is found by undoing the edit's diff. It is left out if the diff was cut short. */
async function changeOf(after: string | undefined, diff = ""): Promise<Fields> {
  const { parsePatch, reversePatch, applyPatch } = await import("diff");
  try {
    const [patch] = parsePatch(diff);
    const before =
      patch?.index === undefined &&
      patch?.oldFileName &&
      after !== undefined &&
      applyPatch(after, reversePatch(patch));
    return {
      userModified: false,
      structuredPatch: patch?.hunks ?? [],
      originalFile: typeof before === "string" ? before : undefined,
    };
  } catch {
    return { userModified: false, structuredPatch: [] };
  }
}

function agentFields(child: AgentNode): Fields {
  const { agentId, agentType, brief: prompt, model: resolvedModel, end } = child;
  const common = { agentId, prompt, resolvedModel };
  if (!end) return { ...common, status: "async_launched", description: child.description };
  return {
    ...common,
    status: "completed",
    agentType,
    content: [{ type: "text", text: end.result }],
    totalTokens: child.contextTokens + child.usage.outputTokens,
    totalDurationMs: end.at - (child.startedAt ?? child.createdAt),
    totalToolUseCount: child.toolUses,
    usage: {
      input_tokens: child.usage.inputTokens,
      output_tokens: child.usage.outputTokens,
      cache_creation_input_tokens: child.usage.cacheWriteTokens,
      cache_read_input_tokens: child.usage.cacheReadTokens,
    },
  };
}

/** A failed command's exit code goes on the first line, where hooks look for it. */
export function errorOf({ text, view }: ToolResult): string {
  const [, output = "", code] = view?.exitCode ? (/^([^]*?)\n?(Exit code \d+)$/.exec(text) ?? []) : [];
  return code === undefined ? text : `${code}\n${output}`.trimEnd();
}

/** The text of a result that a hook has rewritten, in any of the shapes above. */
export function textOfOutput(output: unknown): string {
  if (typeof output === "string") return output;
  if (Array.isArray(output)) return output.map(textOfOutput).join("\n");
  if (!isRecord(output)) return JSON.stringify(output);
  // A hook may change one field and send the rest back, so the general fields, which repeat the text, come last.
  if (isRecord(output.file) && "content" in output.file) return textOfOutput(output.file.content);
  if ("stderr" in output && "stdout" in output)
    return [output.stdout, output.stderr].filter(Boolean).map(textOfOutput).join("\n");
  const field = output.text ?? output.content ?? output.stdout;
  return field === undefined ? JSON.stringify(output) : textOfOutput(field);
}
