import { basename, dirname, join, sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { matchesWildcards } from "../../kernel/permissions/wildcards.js";
import type { McpServer } from "../../kernel/setup/setup.js";
import type { Environment } from "../../platform/environment.js";
import { oneLine } from "../../platform/text.js";
import {
  UnreadableFile,
  type ConfigReader,
  type ConfigSource,
  type KeyPath,
  type Scope,
} from "./config-reader.js";
import {
  argumentList,
  Fields,
  flag,
  isRecord,
  oneOf,
  table,
  text,
  texts,
  variables,
} from "./field-schemas.js";
import { parseJson } from "./json-file.js";
import { overriding } from "./markdown-file.js";

/** `~/.claude.json` holds much besides servers, and grows by itself. */
const STATE_FILE_BYTES = 32 * 1024 * 1024;

const oauthOptions = z.object({
  clientId: text.optional(),
  callbackPort: z.coerce.number().int().min(1).max(65535).optional(),
  scopes: texts.transform((scopes) => scopes.join(" ")).optional(),
  authServerMetadataUrl: z.url({ protocol: /^https$/, error: "expected an https:// address" }).optional(),
});

/** If two servers share a name, the later file wins. If `managed-mcp.json` exists, only that file is used. */
export async function loadServers(
  reader: ConfigReader,
  env: Environment,
  ofPlugins: Promise<McpServer[]>,
): Promise<McpServer[]> {
  const { project, above, userHome, claudeHome, managed } = reader.folders;
  const open = (file: string, scope: Scope, maxBytes = reader.maxBytes): Promise<Fields | undefined> =>
    reader.attempt(file, async () => {
      const found = await reader.files.read(file, maxBytes);
      return found && parseJson(file, found.text, scope, reader);
    });
  const serversIn = (fields: Fields | undefined): McpServer[] => {
    if (!fields) return [];
    return ["mcpServers", "servers"].flatMap((key) =>
      Object.entries(fields.optional(key, table) ?? {}).flatMap(
        ([name, value]) =>
          parseServer(name, value, fields.source, [...fields.at(key), name], reader, env) ?? [],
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
  const isManaged = administrator !== undefined || reader.problems.some(({ file }) => file === managedFile);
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
    ...(await ofPlugins),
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
  source: ConfigSource,
  at: KeyPath,
  reader: ConfigReader,
  env: Environment,
): McpServer | undefined {
  try {
    if (!isRecord(value)) source.refuse('It needs a "command" or a "url".', at);
    const fields = new Fields(value, source, at);
    return fields.optional("disabled", flag) ? undefined : readServer(name, fields, at, reader, env);
  } catch (error) {
    if (!(error instanceof UnreadableFile)) throw error;
    const message = `The MCP server ${name} is not used. ${error.problem.message}`;
    reader.problems.push({ ...error.problem, message, server: name });
    return undefined;
  }
}

function readServer(
  name: string,
  fields: Fields,
  at: KeyPath,
  reader: ConfigReader,
  env: Environment,
): McpServer | undefined {
  const { source } = fields;
  const { userHome } = reader.folders;
  const project = source.folder ?? reader.folders.project;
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
  const [oauth, helper] = [fields.strict("oauth", oauthOptions), fields.strict("headersHelper", text)];
  const timeoutMs = fields.optional("timeout", z.number().int().min(1000));
  fields.reportUnread(["description"]);
  const common = { name, file: source.file, ...(timeoutMs && { timeoutMs }) };

  if (command !== undefined && (type ?? "stdio") === "stdio") {
    const line = oneLine([command, ...given].join(" "), 2000);
    if (!source.admits(`the MCP server ${name}, which runs: ${line}`, at, name)) return undefined;
    const program = { command: expand(command), args: given.map(expand), env: expandAll(environment) };
    return { ...common, type: "stdio", ...program, cwd: reader.resolve(project, expand(cwd ?? ".")) };
  }
  if (url === undefined || type === "stdio") {
    return source.refuse('It needs a "command", or a "url" with the type http or sse.', at);
  }
  const runs = helper ? `, which runs: ${oneLine(helper, 2000)}` : "";
  if (!source.admits(`the MCP server ${name}, at ${oneLine(url)}${runs}`, at, name)) return undefined;
  const address = z.url({ protocol: /^https?$/ }).safeParse(expand(url)).data;
  if (address === undefined)
    return source.refuse("Its url must start with http:// or https://.", fields.at("url"));
  // The HTTP client's errors for these two would quote the secret.
  if (/^[^/]*\/\/[^/?#]*@/.test(address))
    return source.refuse('Its url cannot hold a name or password. Give them in "headers".', fields.at("url"));
  const sent = expandAll(headers);
  for (const [header, value] of Object.entries(sent)) {
    if (/[^\t\x20-\xff]/.test(value.trim()))
      source.refuse(
        `Its ${header} header has a line break or a character that cannot be sent.`,
        fields.at("headers"),
      );
  }
  // The user's own helper must not run a script of the same relative path in whichever project is open.
  const helperFolder = source.scope === "project" ? project : reader.folders.claudeHome;
  return {
    ...common,
    type: type === "sse" ? type : "http",
    url: address,
    headers: sent,
    ...(helper && { headersHelper: { command: helper, cwd: helperFolder } }),
    ...(oauth && { oauth }),
  };
}

const policyEntry = z.union(
  [
    z.strictObject({ serverName: text }),
    z.strictObject({ serverUrl: text }),
    z.strictObject({ serverCommand: argumentList }),
  ],
  'expected one of "serverName", "serverUrl" and "serverCommand"',
);
type PolicyEntry = z.infer<typeof policyEntry>;

/** What one settings file says about which MCP servers may run. */
export interface ServerLists {
  file: string;
  scope: Scope;
  denied: PolicyEntry[];
  /** Absent: the file sets no such list. An empty one allows nothing. */
  allowed?: PolicyEntry[];
  managedOnly: boolean;
}

/** An invalid list rejects the whole file, because ignoring it would start the servers that it forbids. */
export function parseServerLists(fields: Fields): ServerLists {
  const { source } = fields;
  const allowed = fields.strict("allowedMcpServers", z.array(policyEntry));
  // The lists of all files merge, so a project's could widen the user's.
  const isAdmitted = allowed && source.admits("the list allowedMcpServers", fields.at("allowedMcpServers"));
  return {
    file: source.file,
    scope: source.scope,
    denied: fields.strict("deniedMcpServers", z.array(policyEntry)) ?? [],
    allowed: isAdmitted ? allowed : undefined,
    managedOnly: source.scope === "managed" && fields.strict("allowManagedMcpServersOnly", flag) === true,
  };
}

/** Returns why a server is blocked, if it is. `env` expands the lists' variables and excludes project settings. */
export function whyBlocked(server: McpServer, lists: ServerLists[], env: Environment): string | undefined {
  const matches = (one: PolicyEntry): boolean => matchesServer(one, server, env);
  const denying = lists.find(({ denied }) => denied.some(matches));
  if (denying) return `deniedMcpServers in ${denying.file} names it`;

  const managedOnly = lists.some((list) => list.managedOnly);
  const allowing = lists.filter(({ allowed, scope }) => allowed && (!managedOnly || scope === "managed"));
  const entries = allowing.flatMap(({ allowed = [] }) => allowed);
  // Names are easy to fake, so they count only if no command (for stdio) or URL (for the rest) is listed.
  const exact = entries.filter((one) => (server.type === "stdio" ? "serverCommand" : "serverUrl") in one);
  if (allowing.length === 0 || (exact.length > 0 ? exact : entries).some(matches)) return undefined;
  return `allowedMcpServers in ${allowing.map(({ file }) => file).join(" and ")} leaves it out`;
}

function matchesServer(one: PolicyEntry, server: McpServer, env: Environment): boolean {
  const expand = (written: string): string =>
    written.replace(
      /\$\{(\w+)(?::-([^{}]*))?\}/g,
      (whole, name: string, fallback?: string) => env[name] || (fallback ?? whole),
    );
  if ("serverName" in one) return one.serverName === server.name;
  if ("serverUrl" in one) return server.type !== "stdio" && matchesUrl(expand(one.serverUrl), server.url);
  return (
    server.type === "stdio" &&
    isDeepStrictEqual(one.serverCommand.map(expand), [server.command, ...server.args])
  );
}

/** The parts are matched one by one, so that a wildcard in the host cannot be satisfied by the path. */
export function matchesUrl(pattern: string, address: string): boolean {
  const url = new URL(address);
  const [, scheme = "*", host = "", port, path = "/*"] =
    /^(?:([^/]*):\/\/)?(\[[^\]]*\]|[^/:]*)(?::([^/]*))?(\/.*)?$/s.exec(pattern) ?? [];
  const plain = (name: string): string => name.toLowerCase().replace(/\.$/, "");
  const usualPort = url.protocol === "https:" ? "443" : "80";
  return (
    matchesWildcards(plain(scheme), url.protocol.slice(0, -1)) &&
    matchesWildcards(plain(host), plain(url.hostname)) &&
    matchesWildcards(port ?? (host.endsWith("*") ? "*" : usualPort), url.port || usualPort) &&
    [url.pathname, url.pathname + url.search].some((rest) => matchesWildcards(path, rest))
  );
}
