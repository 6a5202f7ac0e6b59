// How to start each contender on the job, with its limits raised, and what it calls its tools.
import { mkdir, mkdtemp, readFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { root, run } from "../../scripts/project.js";
import { MODEL, TASK } from "./job.js";

export const PEERS = { "opencode-ai": "1.19.5", "@anthropic-ai/claude-code": "2.1.358" };
const NO_LIMIT = 1000;
const dialect = {
  agent: "Agent",
  agentInput: { subagent_type: "general-purpose" },
  read: "Read",
  path: "file_path",
};

const newHome = (dir) => mkdtemp(join(dir, "home-"));

export async function skein(dir, { nodeArgs = [], env = {} } = {}) {
  const home = await newHome(dir);
  await mkdir(join(home, ".skein"));
  const settings = { model: MODEL, maxCostUsd: NO_LIMIT, maxConcurrent: NO_LIMIT, maxAgents: NO_LIMIT };
  await writeFile(join(home, ".skein", "settings.json"), JSON.stringify(settings));
  const args = [...nodeArgs, join(root, "dist", "cli.js"), "run", TASK];
  return { name: "Skein", home, dialect, launch: () => ({ command: process.execPath, args, env }) };
}

/** `firstRequests` gives the first request of each agent in a run of Skein on the same job. */
export async function floor(dir, firstRequests) {
  const home = await newHome(dir);
  const [outfile, requests] = [join(home, "floor.mjs"), join(home, "requests.json")];
  // Bundled as Skein is, so that it does not pay for loading the SDK file by file.
  const entryPoints = [fileURLToPath(new URL("floor.js", import.meta.url))];
  await build({ entryPoints, outfile, bundle: true, platform: "node", format: "esm", logLevel: "warning" });
  async function launch() {
    await writeFile(requests, JSON.stringify(firstRequests()));
    return { command: process.execPath, args: [outfile, requests] };
  }
  return { name: "floor", home, dialect, launch };
}

function opencode(modules) {
  const launch = (url) => ({
    command: join(modules, `opencode-${process.platform}-${process.arch}`, "bin", "opencode"),
    args: ["run", "--pure", "--title", "Ledger", TASK],
    env: {
      OPENCODE_DISABLE_AUTOUPDATE: "1",
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
      OPENCODE_CONFIG_CONTENT: JSON.stringify({
        model: `anthropic/${MODEL}`,
        autoupdate: false,
        share: "disabled",
        enabled_providers: ["anthropic"],
        provider: { anthropic: { options: { baseURL: `${url}/v1` } } },
      }),
    },
  });
  return {
    launch,
    dialect: { agent: "task", agentInput: { subagent_type: "general" }, read: "read", path: "filePath" },
  };
}

export function claudeCode(modules) {
  const launch = () => ({
    command: join(modules, "@anthropic-ai", `claude-code-${process.platform}-${process.arch}`, "claude"),
    args: ["--print", TASK, "--model", MODEL, "--permission-mode", "dontAsk", "--allowedTools", "Agent,Read"],
    env: {
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      DISABLE_AUTOUPDATER: "1",
      DISABLE_TELEMETRY: "1",
      CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS: String(NO_LIMIT),
      CLAUDE_CODE_MAX_SUBAGENTS_PER_SESSION: String(NO_LIMIT),
      CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY: String(NO_LIMIT),
    },
  });
  return { launch, dialect: { ...dialect, agentInput: { ...dialect.agentInput, run_in_background: false } } };
}

/** Installs the peers in `peersDir`, unless they are there. They are never dependencies. */
export async function peers(dir, peersDir = join(dir, "peers")) {
  const modules = resolve(peersDir, "node_modules");
  const versionOf = async (name) =>
    JSON.parse(await readFile(join(modules, name, "package.json"), "utf8")).version;
  const versions = () => Promise.all(Object.keys(PEERS).map(versionOf));
  const [first, second] = await versions().catch(async () => {
    const packages = Object.entries(PEERS).map(([name, version]) => `${name}@${version}`);
    await mkdir(peersDir, { recursive: true });
    await run("npm", [
      "install",
      "--prefix",
      resolve(peersDir),
      "--ignore-scripts",
      "--no-audit",
      "--no-fund",
      ...packages,
    ]);
    return versions();
  });
  return [
    { name: `opencode ${first}`, isPeer: true, home: await newHome(dir), ...opencode(modules) },
    { name: `Claude Code ${second}`, isPeer: true, home: await newHome(dir), ...claudeCode(modules) },
  ];
}
