/** A server's resources: two tools for agents, and `@SERVER:URI` for the user. */
import * as z from "zod";
import type { Access } from "../../kernel/tools/access.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import type { Message } from "../../protocol/agent.js";
import type { AgentNode } from "../../protocol/tree.js";
import type { Connection } from "./connection.js";
import { toolResultOf, withContent, type Content } from "./result.js";
import { serverKey } from "./tool-listing.js";

/** Rules and tool lists treat a server's resources as its tool of this name. */
export const RESOURCES = "resources";

async function read(connection: Connection, uri: string, signal?: AbortSignal): Promise<Content[]> {
  const { contents } = await connection.ask((client, limit) => client.readResource(uri, limit), signal);
  return contents.map((resource) => ({ type: "resource", resource }));
}

export function resourceTools(connectionFor: (agent: AgentNode, server: string) => Connection): HostTool[] {
  const server = z.string().describe("The server's name.");
  const common = {
    availability: { withExternalTools: true },
    repeatable: true,
    access: (input: { server: string }): Access[] => [
      { kind: "mcp", server: serverKey(input.server), tool: RESOURCES, readOnly: true },
    ],
    dryRun: (input: { server: string }, { agent }: { agent: AgentNode }) =>
      connectionFor(agent, input.server),
  };
  return [
    defineHostTool({
      ...common,
      name: "ListMcpResourcesTool",
      description:
        "List the resources of an MCP server, such as documents or records, and its URI templates.",
      input: z.object({ server }),
      subject: (input) => input.server,
      async run(input, { agent, signal }) {
        const connection = connectionFor(agent, input.server);
        const found = await connection.ask((client, limit) => client.listResources(limit), signal);
        const text = found.map((one) => JSON.stringify(one)).join("\n") || "It has no resources.";
        return { text, view: { count: found.length } };
      },
    }),
    defineHostTool<{ server: string; uri: string }>({
      ...common,
      name: "ReadMcpResourceTool",
      description: "Read one resource of an MCP server.",
      input: z.object({ server, uri: z.string() }),
      subject: (input) => `${input.server}:${input.uri}`,
      preview: (input) => input.uri,
      run: async (input, { agent, signal }) =>
        toolResultOf({ content: await read(connectionFor(agent, input.server), input.uri, signal) }),
    }),
  ];
}

/** Drops the sentence's own punctuation from the end of a word, but no bracket that the word has opened. */
function withoutPunctuation(word: string): string {
  const count = (bracket: string): number => word.split(bracket).length;
  const isOutside = word.endsWith(")") ? count(")") > count("(") : /[.,;:!?"'`\]]$/.test(word);
  return isOutside ? withoutPunctuation(word.slice(0, -1)) : word;
}

export async function withMentionedResources(message: Message, connections: Connection[]): Promise<Message> {
  const words = message.text.match(/(?<=^|[\s(["'`])@\S{1,2000}/g) ?? [];
  let result = message;
  for (const mention of new Set(words.map(withoutPunctuation))) {
    // A plugin's server has colons in its name, so each colon that a URI follows may end the name.
    for (const { index } of mention.matchAll(/:(?=[a-z][a-z\d+.-]*:.)/gi)) {
      const key = serverKey(mention.slice(1, index));
      const connection = connections.find(({ server }) => serverKey(server.name) === key);
      if (!connection) continue;
      const content = await read(connection, mention.slice(index + 1));
      result = withContent(result, `The user mentioned ${mention}.`, content);
      break;
    }
  }
  return result;
}
