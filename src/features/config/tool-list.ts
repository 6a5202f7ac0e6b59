import { TOOL_NAMES } from "../../kernel/permissions/rules.js";
import { spelledLike } from "./field-schemas.js";

/** Maps former tool names to their current names. */
export const OLD_NAMES = new Map([
  ["Task", "Agent"],
  ["MultiEdit", "Edit"],
]);

/** A server's or a tool's name as the API accepts it. */
export function apiName(name: string): string {
  return name.replace(/[^\w-]/g, "_");
}

function toolNamed(written: string): string | undefined {
  if (/^mcp__(\*|[\w.-]+?(__\*)?)$/.test(written)) {
    return written === "mcp__*" ? written : apiName(written.replace(/__\*$/, ""));
  }
  if (!/^[a-z_]+$/i.test(written)) return undefined;
  return spelledLike(TOOL_NAMES, written) ?? OLD_NAMES.get(spelledLike([...OLD_NAMES.keys()], written) ?? "");
}

/** The items of a list, or of text that was meant as one. Undefined if the value is neither. */
export function itemsOf(value: unknown): string[] | undefined {
  const parts: unknown[] = Array.isArray(value) ? value : [value ?? ""];
  if (!parts.every((part) => typeof part === "string")) return undefined;
  return parts
    .flatMap((part) => part.replace(/(^|\s)#.*/g, "").match(/(?:\([^()]*\)|[^,;\n])+/g) ?? [])
    .map((item) => item.replace(/^\s*[-*]\s+(?=\S)|^[\s["'`“‘]+|[\s\]"'`”’]+$/g, "").replace(/^["']/, ""))
    .filter((item) => item !== "");
}

interface ToolList {
  tools: "*" | string[];
  /** The items that name no tool. */
  dropped: string[];
}

/** An item that is not understood grants nothing, so the list is never wider than its author meant. */
export function allowedTools(value: unknown): ToolList {
  const items = itemsOf(value);
  if (!items) return { tools: [], dropped: [JSON.stringify(value)] };
  if (items.includes("*")) return { tools: "*", dropped: [] };
  // Spaces separate names only if every word is a tool's name, because "all except Bash" must not grant Bash.
  const names = items.flatMap((item) => (item.split(/\s+/).every(toolNamed) ? item.split(/\s+/) : [item]));
  const tools = [...new Set(names.flatMap((name) => toolNamed(name) ?? []))];
  return { tools, dropped: names.filter((name) => !toolNamed(name)) };
}

/** Removes each mentioned tool entirely: `Bash(rm *)` removes Bash. An unreadable list removes all tools. */
export function disallowedTools(value: unknown): ToolList {
  const items = itemsOf(value);
  if (!items) return { tools: "*", dropped: [JSON.stringify(value)] };
  if (items.includes("*")) return { tools: "*", dropped: [] };
  const mentioned = (item: string): string[] =>
    (item.replace(/\(.*\)/, "").match(/mcp__[\w.*-]+|\w+/g) ?? []).flatMap((word) => toolNamed(word) ?? []);
  const tools = [...new Set(items.flatMap(mentioned))];
  return { tools, dropped: items.filter((item) => mentioned(item).length === 0) };
}
