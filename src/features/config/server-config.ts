import { basename, dirname, join, sep } from "node:path";
import * as z from "zod";
import type { Environment } from "../../platform/environment.js";
import { oneLine } from "../../platform/text.js";
import { argumentList, Fields, flag, isRecord, oneOf, table, text, texts, variables } from "./fields.js";
import { parseJson } from "./json-file.js";
import { overriding } from "./markdown-file.js";
import { UnreadableFile, type KeyPath, type Reading, type Scope, type Source } from "./reading.js";
import type { McpServer } from "../../kernel/setup/setup.js";

/** `~/.claude.json` holds much besides servers, and grows by itself. */
const STATE_FILE_BYTES = 32 * 1024 * 1024;

/** Of two servers with one name, the later file's counts. An administrator's file, if any, is the only one. */
export async function loadServers(reading: Reading, env: Environment): Promise<McpServer[]> {
  const { project, above, userHome, claudeHome, managed } = reading.folders;
  const open = (file: string, scope: Scope, maxBytes = reading.maxBytes): Promise<Fields | undefined> =>
    reading.attempt(file, async () => {
      const found = await reading.files.read(file, maxBytes);
      return found && parseJson(file, found.text, scope, reading);
    });
  const serversIn = (fields: Fields | undefined): McpServer[] => {
    if (!fields) return [];
    return ["mcpServers", "servers"].flatMap((key) =>
      Object.entries(fields.optional(key, table) ?? {}).flatMap(
        ([name, value]) =>
          parseServer(name, value, fields.source, [...fields.at(key), name], reading, env) ?? [],
      ),
    );
  };

  const stateFolder = claudeHome === join(userHome, ".claude") ? dirname(claudeHome) : claudeHome;
  const managedFile = join(managed, "managed-mcp.json");
  const [administrator, user, editor, ...shared] = await Promise.all([
    open(managedFile, "managed"),
    open(join(stateFolder, ".claude.json"), "user", STATE_FILE_BYTES),
    open(join(project, ".vscode", "mcp.json"), "project"),
    ...[...above, project].map((folder) => open(join(folder, ".mcp.json"), "project")),
  ]);
  const isManaged = administrator !== undefined || reading.problems.some(({ file }) => file === managedFile);
  if (isManaged) return overriding(serversIn(administrator));
  const projects = user?.optional("projects", table) ?? {};
  const keys = [...above, project].map((folder) => folder.replaceAll(sep, "/"));
  const key = keys.findLast((one) => one in projects) ?? "";
  const here = projects[key];
  const local = user && isRecord(here) ? new Fields(here, user.source, ["projects", key]) : undefined;
  const without = (key: string, servers: McpServer[]): McpServer[] => {
    const off = local?.optional(key, texts) ?? [];
    return servers.filter(({ name }) => !off.includes(name));
  };
  const servers = [
    ...[user, editor].flatMap(serversIn),
    ...without("disabledMcpjsonServers", shared.flatMap(serversIn)),
    ...serversIn(local),
  ];
  for (const fields of [editor, ...shared])
    fields?.reportUnread(["$schema", "description", "inputs"], "warning");
  return overriding(without("disabledMcpServers", servers));
}

/** Undefined for a server that is turned off, withheld, or reported as wrong. */
export function parseServer(
  name: string,
  value: unknown,
  source: Source,
  at: KeyPath,
  reading: Reading,
  env: Environment,
): McpServer | undefined {
  try {
    if (!isRecord(value)) source.refuse('It needs a "command" or a "url".', at);
    const fields = new Fields(value, source, at);
    return fields.optional("disabled", flag) ? undefined : readServer(name, fields, at, reading, env);
  } catch (error) {
    if (!(error instanceof UnreadableFile)) throw error;
    const message = `The MCP server ${name} is not used. ${error.problem.message}`;
    reading.problems.push({ ...error.problem, message });
    return undefined;
  }
}

function readServer(
  name: string,
  fields: Fields,
  at: KeyPath,
  reading: Reading,
  env: Environment,
): McpServer | undefined {
  const { source } = fields;
  const { userHome } = reading.folders;
  const project = source.folder ?? reading.folders.project;
  const known = { ...env, CLAUDE_PROJECT_DIR: project, workspaceFolder: project, userHome };
  const values: Environment = { ...known, workspaceFolderBasename: basename(project), pathSeparator: sep };
  const expand = (written: string): string =>
    written.replace(/\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}/g, (_, variable: string, fallback?: string) => {
      const value = Object.hasOwn(values, variable) ? values[variable] : undefined;
      const missing = `\${${variable}} has no value. Set it in the environment, or write \${NAME:-default}.`;
      return (value || (fallback ?? value)) ?? source.refuse(missing, at);
    });
  const expandAll = (pairs: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(pairs).map(([key, written]) => [key, expand(written)]));

  const type = fields.strict("type", oneOf(["stdio", "http", "streamable-http", "sse"]));
  const [command, url] = [fields.strict("command", text), fields.strict("url", text)];
  const [given, environment] = [fields.strict("args", argumentList) ?? [], fields.strict("env", variables)];
  const [headers, cwd] = [fields.strict("headers", variables), fields.strict("cwd", text)];
  fields.reportUnread(["description"]);

  if (command !== undefined && (type ?? "stdio") === "stdio") {
    const line = oneLine([command, ...given].join(" "), 2000);
    if (!source.admits(`the MCP server ${name}, which runs: ${line}`, at)) return undefined;
    const program = { command: expand(command), args: given.map(expand), env: expandAll(environment) };
    return {
      name,
      file: source.file,
      type: "stdio",
      ...program,
      cwd: reading.resolve(project, expand(cwd ?? ".")),
    };
  }
  if (url === undefined || type === "stdio") {
    return source.refuse('It needs a "command", or a "url" with the type http or sse.', at);
  }
  if (!source.admits(`the MCP server ${name}, at ${oneLine(url)}`, at)) return undefined;
  const address = z.url({ protocol: /^https?$/ }).safeParse(expand(url)).data;
  if (address === undefined)
    return source.refuse("Its url must start with http:// or https://.", fields.at("url"));
  return {
    name,
    file: source.file,
    type: type === "sse" ? type : "http",
    url: address,
    headers: expandAll(headers),
  };
}
