import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import type { Environment } from "../../platform/environment.js";
import { matchesWildcards } from "../../kernel/permissions/wildcards.js";
import { argumentList, flag, text, type Fields } from "./fields.js";
import type { Scope } from "./reading.js";
import type { McpServer } from "../../kernel/setup/setup.js";

const entry = z.union(
  [
    z.strictObject({ serverName: text }),
    z.strictObject({ serverUrl: text }),
    z.strictObject({ serverCommand: argumentList }),
  ],
  'expected one of "serverName", "serverUrl" and "serverCommand"',
);
type Entry = z.infer<typeof entry>;

/** What one settings file says about which MCP servers may run. */
export interface ServerLists {
  file: string;
  scope: Scope;
  denied: Entry[];
  /** Absent: the file sets no such list. An empty one allows nothing. */
  allowed?: Entry[];
  managedOnly: boolean;
}

/** A list that cannot be read refuses its file, because to skip it would start the servers that it forbids. */
export function parseServerLists(fields: Fields): ServerLists {
  const { source } = fields;
  const allowed = fields.strict("allowedMcpServers", z.array(entry));
  // The lists of all files merge, so a project's could widen the user's.
  const isAdmitted = allowed && source.admits("the list allowedMcpServers", fields.at("allowedMcpServers"));
  return {
    file: source.file,
    scope: source.scope,
    denied: fields.strict("deniedMcpServers", z.array(entry)) ?? [],
    allowed: isAdmitted ? allowed : undefined,
    managedOnly: source.scope === "managed" && fields.strict("allowManagedMcpServersOnly", flag) === true,
  };
}

/** Why a server may not run, if it may not. `env` fills in the lists' variables, and no project's file has changed it. */
export function whyBlocked(server: McpServer, lists: ServerLists[], env: Environment): string | undefined {
  const matches = (one: Entry): boolean => matchesServer(one, server, env);
  const denying = lists.find(({ denied }) => denied.some(matches));
  if (denying) return `deniedMcpServers in ${denying.file} names it`;

  const managedOnly = lists.some((list) => list.managedOnly);
  const allowing = lists.filter(({ allowed, scope }) => allowed && (!managedOnly || scope === "managed"));
  const entries = allowing.flatMap(({ allowed = [] }) => allowed);
  // Anyone can give a server any name, so names count only where nothing better is listed for its kind.
  const exact = entries.filter((one) => (server.type === "stdio" ? "serverCommand" : "serverUrl") in one);
  if (allowing.length === 0 || (exact.length > 0 ? exact : entries).some(matches)) return undefined;
  return `allowedMcpServers in ${allowing.map(({ file }) => file).join(" and ")} leaves it out`;
}

function matchesServer(one: Entry, server: McpServer, env: Environment): boolean {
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
function matchesUrl(pattern: string, address: string): boolean {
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
