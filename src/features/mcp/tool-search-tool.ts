import * as z from "zod";
import type { Listing } from "./listing.js";
import { searchTools } from "./search.js";
import { head } from "../../platform/text.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import type { AgentNode } from "../../protocol/tree.js";

export type Catalogue = (
  agent: AgentNode,
  signal: AbortSignal,
) => Promise<{ tools: Listing[]; faults: string[] }>;

export function toolSearchTool(catalogue: Catalogue): HostTool {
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
      const { tools, faults } = await catalogue(agent, signal);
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
