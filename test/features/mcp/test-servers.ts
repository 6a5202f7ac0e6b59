import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { projectRoot, until } from "../../support/scratch.js";

const EVERYTHING = join(projectRoot, "node_modules/@modelcontextprotocol/server-everything/dist/index.js");
const fixture = (name: string) => join(projectRoot, "test/fixtures/mcp", name);

export const everythingOverStdio = { command: process.execPath, args: [EVERYTHING, "stdio"] };

export function smallServer(env: Record<string, string> = {}) {
  return { command: process.execPath, args: [fixture("small.mjs")], env };
}

/** The pids that small servers have added to their `PIDS` file. */
export function pidsIn(file: string) {
  return existsSync(file) ? readFileSync(file, "utf8").trim().split("\n").map(Number) : [];
}

/** The reference server on a loopback port. */
export async function everythingOver(transport: "streamableHttp" | "sse", port = 0) {
  const args = ["--import", pathToFileURL(fixture("loopback.mjs")).href, EVERYTHING, transport];
  const child = spawn(process.execPath, args, {
    env: { PORT: String(port) },
    stdio: ["ignore", "pipe", "ignore"],
  });
  const exited = once(child, "exit");
  let output = "";
  child.stdout.on("data", (chunk) => (output += chunk));
  const chosen = Number(await until(() => /PORT (\d+)\n/.exec(output)?.[1], "the server listens"));
  return {
    port: chosen,
    url: `http://127.0.0.1:${chosen}/${transport === "sse" ? "sse" : "mcp"}`,
    async stop() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}
