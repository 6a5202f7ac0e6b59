import { createHash } from "node:crypto";
import { head } from "../../platform/text.js";
import { apiName, isRecord } from "../config/index.js";

/** A tool as its server lists it. */
export interface RemoteTool {
  name: string;
  description?: string;
  inputSchema?: unknown;
  /** True if the input schema is not valid JSON Schema 2020-12. */
  hasOddSchema?: boolean;
  annotations?: { readOnlyHint: boolean };
  alwaysAsks?: boolean;
}

/** A server's tool, under a name that the API accepts. */
export interface McpTool {
  /** `mcp__SERVER__TOOL`, built from `server` and `tool`. */
  name: string;
  server: string;
  tool: string;
  /** The server's own name for the tool. */
  remoteName: string;
  description: string;
  schema: Record<string, unknown>;
  /** Whether the API accepts the schema. If not, the tool stays out of tool lists, or every request would fail. */
  isListable: boolean;
  /** The server says that the tool changes nothing. */
  readOnly: boolean;
  /** The server says that a person must approve each call. */
  alwaysAsks?: boolean;
}

const MAX_NAME = 128;
const PROPERTY_NAME = /^[\w.-]{1,64}$/;
const MAX_SERVER_NAME = 60;
const MAX_DESCRIPTION_BYTES = 4096;

function shortened(name: string, original: string, length: number): string {
  return `${name.slice(0, length - 9)}_${createHash("sha256").update(original).digest("hex").slice(0, 8)}`;
}

/** A server's name as it appears in tool names and permission rules. */
export function serverKey(name: string): string {
  return name.length > MAX_SERVER_NAME ? shortened(apiName(name), name, MAX_SERVER_NAME) : apiName(name);
}

/** Converts a server's tools and sorts them. Their names do not depend on the order in which they were listed. */
export function toMcpTools(serverName: string, remote: RemoteTool[]): McpTool[] {
  const server = serverKey(serverName);
  const room = MAX_NAME - `mcp__${server}__`.length;
  const tools = [...new Map(remote.map((tool) => [tool.name, tool])).values()];
  const uses = new Map<string, number>();
  for (const { name } of tools) uses.set(apiName(name), (uses.get(apiName(name)) ?? 0) + 1);
  const listings = tools.map(({ name, description, inputSchema, hasOddSchema, annotations, alwaysAsks }) => {
    const clean = apiName(name);
    const fits = clean.length <= room && (clean === name || uses.get(clean) === 1);
    const tool = fits ? clean : shortened(clean, name, room);
    const schema = objectSchema(inputSchema);
    return {
      name: `mcp__${server}__${tool}`,
      server,
      tool,
      remoteName: name,
      description: head(
        description?.trim() || `The tool ${name} of the MCP server ${serverName}.`,
        MAX_DESCRIPTION_BYTES,
      ),
      schema,
      isListable: !hasOddSchema && Object.keys(schema.properties).every((key) => PROPERTY_NAME.test(key)),
      readOnly: annotations?.readOnlyHint ?? false,
      alwaysAsks,
    };
  });
  return listings.sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** The API requires an object schema at the top level, so alternatives are merged. The server still checks input. */
export function objectSchema(schema: unknown): Record<string, unknown> & { properties: object } {
  const root = isRecord(schema) ? schema : {};
  const flatten = (part: unknown, depth: number): { properties: object; required: string[] } => {
    if (!isRecord(part) || depth > 4) return { properties: {}, required: [] };
    const parts = (list: unknown): ReturnType<typeof flatten>[] =>
      Array.isArray(list) ? list.map((item) => flatten(item, depth + 1)) : [];
    const all = [...parts(part.allOf), ...parts([pointedAt(root, part.$ref)])];
    const some = [...parts(part.anyOf), ...parts(part.oneOf)];
    const own = isRecord(part.properties) ? part.properties : {};
    const properties = new Map<string, unknown[]>();
    for (const [name, value] of some.flatMap((one) => Object.entries(one.properties))) {
      properties.set(name, [...(properties.get(name) ?? []), value]);
    }
    const alternatives = [...properties].map(
      ([name, anyOf]) => [name, anyOf.length === 1 ? anyOf[0] : { anyOf }] as const,
    );
    const required = Array.isArray(part.required)
      ? part.required.filter((name) => typeof name === "string")
      : [];
    return {
      properties: Object.fromEntries([
        ...alternatives,
        ...all.flatMap((one) => Object.entries(one.properties)),
        ...Object.entries(own),
      ]),
      required: [...new Set([...required, ...all.flatMap((one) => one.required)])],
    };
  };
  const { $schema, $ref, allOf, anyOf, oneOf, required: written, ...rest } = root;
  const { properties, required } = flatten(root, 0);
  return { ...rest, type: "object", properties, ...(required.length > 0 && { required }) };
}

function pointedAt(root: unknown, ref: unknown): unknown {
  if (typeof ref !== "string" || !ref.startsWith("#/")) return undefined;
  return ref
    .split("/")
    .slice(1)
    .reduce((node, key) => (isRecord(node) ? node[key] : undefined), root);
}
