/** Runs a server's prompt as the user's command `/mcp__SERVER__PROMPT`. */
import type { Prompt } from "@modelcontextprotocol/client";
import { UsageError } from "../../platform/errors.js";
import type { Message } from "../../protocol/agent.js";
import { apiName } from "../config/index.js";
import type { Connection } from "./connection.js";
import { withContent } from "./result.js";
import { serverKey } from "./tool-listing.js";

export function commandOf(server: string, { name }: Prompt): string {
  return `mcp__${serverKey(server)}__${apiName(name)}`;
}

function argumentHintOf({ arguments: declared = [] }: Prompt): string {
  return declared.map(({ name, required }) => (required ? `<${name}>` : `[${name}]`)).join(" ");
}

const WORD = /^(?:"([^"]*)"|'([^']*)'|(\S+))/;
const ALL = /^(?:"([^"]*)"|'([^']*)'|(.*))$/s;

/** Matches words to the prompt's arguments in order. Quotes group words, and the last argument takes the rest as typed. */
function argumentsOf(prompt: Prompt, text: string): Record<string, string> {
  const declared = prompt.arguments ?? [];
  let rest = text.trim();
  const given = declared.map((_, at) => {
    const pattern = at < declared.length - 1 ? WORD : ALL;
    const [whole = "", double, single, plain = ""] = pattern.exec(rest) ?? [];
    rest = rest.slice(whole.length).trimStart();
    return double ?? single ?? plain;
  });
  const missing = declared.find(({ required }, at) => required && !given[at]);
  if (missing)
    throw new UsageError(
      `The prompt ${prompt.name} needs ${missing.name}. It takes: ${argumentHintOf(prompt)}`,
    );
  return Object.fromEntries(declared.flatMap(({ name }, at) => (given[at] ? [[name, given[at]]] : [])));
}

export async function withPrompt(message: Message, connections: Connection[]): Promise<Message> {
  const [, command, rest = ""] = /^\s*\/(mcp__\S+)(?:\s+(.*))?$/s.exec(message.text) ?? [];
  if (command === undefined) return message;
  const connection = connections.find(({ server }) => command.startsWith(`mcp__${serverKey(server.name)}__`));
  if (!connection)
    throw new UsageError(`There is no command /${command}. "skein mcp" lists the servers' prompts.`);
  await connection.ready();
  const commands = connection.prompts.map((prompt) => commandOf(connection.server.name, prompt));
  const prompt = connection.prompts.find((_, at) => commands[at] === command);
  if (!prompt) {
    const choices = commands.map((name) => `/${name}`).join(", ") || "none";
    throw new UsageError(`There is no command /${command}. The server's prompts: ${choices}.`);
  }
  const input = argumentsOf(prompt, rest);
  const { messages } = await connection.ask((client, signal) => client.getPrompt(prompt.name, input, signal));
  return withContent(
    message,
    `The user ran the prompt ${prompt.name} of the MCP server ${connection.server.name}. It says:`,
    messages.map(({ content }) => content),
  );
}
