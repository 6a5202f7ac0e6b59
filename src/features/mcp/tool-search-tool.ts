import * as z from "zod";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import { head } from "../../platform/text.js";
import type { McpTool } from "./tool-listing.js";
import { McpServers } from "./servers.js";

export function toolSearchTool(servers: McpServers): HostTool {
  return defineHostTool({
    name: "ToolSearch",
    availability: { withExternalTools: true },
    description:
      "Find tools of the user's MCP servers that are not in your tool list. Returns each one's name, " +
      "description and input schema. Then call one with CallTool.",
    input: z.object({
      query: z.string().describe('Keywords, or "select:NAME,NAME" for exact names.'),
      max_results: z.number().int().min(1).max(25).optional(),
    }),
    access: () => [],
    subject: ({ query }) => query,
    repeatable: true,
    async run({ query, max_results = 5 }, { agent, signal }) {
      const { tools, faults } = await servers.searchable(agent, signal);
      const found = searchTools(tools, query, max_results);
      const lines = found.map(({ name, description, schema }) =>
        JSON.stringify({ name, description, input_schema: schema }),
      );
      const names = head(tools.map(({ name }) => name).join(", "), 4000);
      const none =
        tools.length === 0 ? "You have no MCP tools." : `No tool matches. Some that you have: ${names}`;
      return { text: [lines.join("\n") || none, ...faults].join("\n"), view: { count: found.length } };
    },
  });
}

/** A tool list cannot change during a conversation, so tools that come late or in bulk are called through this one. */
export const callTool = defineHostTool({
  name: "CallTool",
  availability: { withExternalTools: true },
  description: "Call a tool that you found with ToolSearch.",
  input: z.object({
    name: z.string().describe("The tool's name, as ToolSearch gave it."),
    input: z
      .record(z.string(), z.unknown())
      .optional()
      .describe("Its input, to the schema that ToolSearch gave."),
  }),
  access: () => [],
  subject: ({ name }) => name,
  forward: ({ name, input = {} }) => ({ tool: name, input }),
  run: () => ({
    text: "CallTool cannot call itself. Give the name of a tool that ToolSearch found.",
    isError: true,
  }),
});

function wordsOf(text: string): string[] {
  const spaced = text.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2").toLowerCase();
  return (spaced.match(/[\p{L}\p{N}]+/gu) ?? []).map((word) => word.replace(/(?<=...)s$/, ""));
}

/** Returns the best matches first. Rare words score higher, and so do matches in the name. */
export function searchTools(tools: McpTool[], query: string, limit: number): McpTool[] {
  const wanted = query
    .replace(/^\s*select:/, "")
    .split(",")
    .map((name) => name.trim());
  const exact = tools.filter(
    ({ name, tool }) => wanted.includes(name) || (query.includes("select:") && wanted.includes(tool)),
  );
  if (exact.length > 0) return exact;

  const entries = tools.map((tool) => ({
    tool,
    name: wordsOf(`${tool.server} ${tool.tool}`),
    description: wordsOf(tool.description),
    score: 0,
  }));
  for (const word of new Set(wordsOf(wanted.join(" ")))) {
    const has = (words: string[]): number =>
      Number(words.some((other) => other === word || (word.length > 3 && other.includes(word))));
    const weights = entries.map(({ name, description }) => 3 * has(name) + has(description));
    const rarity = Math.log(1 + tools.length / (weights.filter(Boolean).length || 1));
    for (const [index, entry] of entries.entries()) entry.score += rarity * (weights[index] ?? 0);
  }
  const ranked = entries.filter(({ score }) => score > 0).sort((a, b) => b.score - a.score);
  return ranked.slice(0, limit).map(({ tool }) => tool);
}
