/** The source of an MCP server over stdio. Its tools `echo` and `drop` return their `text`, and `where` its plugin's root. */
export const ECHO_SERVER = `
const reply = (id, result) => console.log(JSON.stringify({ jsonrpc: "2.0", id, ...result }));
const inputSchema = { type: "object", properties: { text: { type: "string" } } };
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const serverInfo = { name: "echo", version: "1" };
  if (method === "initialize")
    return reply(id, { result: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo } });
  if (method === "tools/list")
    return reply(id, { result: { tools: ["echo", "drop", "where"].map((name) => ({ name, description: name, inputSchema })) } });
  if (method !== "tools/call") return reply(id, { error: { code: -32601, message: "No such method" } });
  const text = params.name === "where" ? "[[" + process.env.CLAUDE_PLUGIN_ROOT + "]]" : params.arguments.text;
  reply(id, { result: { content: [{ type: "text", text }] } });
});
`;
