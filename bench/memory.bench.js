// Whether memory stays flat as agents come and go, and bounded on very large inputs.
import { execFileSync } from "node:child_process";
import { mkdir, mkdtemp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { root } from "../scripts/project.js";
import { printTable } from "./support/figures.js";
import { measure } from "./support/measure.js";

const { call, calls, startStandIn } = await import("../dist/stand-in.js");
const WAVE = 100;
const spawn = (prompt, more) => ({ description: prompt, prompt, subagent_type: "general-purpose", ...more });

async function withStandIn(dir, script, work) {
  const api = await startStandIn({ script, keepRequests: false });
  const HOME = await mkdtemp(join(dir, "home-"));
  try {
    const result = await work({
      PATH: process.env.PATH,
      HOME,
      ANTHROPIC_BASE_URL: api.url,
      ANTHROPIC_API_KEY: api.apiKey,
    });
    if (api.rejections.length > 0) throw new Error(api.rejections[0].message);
    return result;
  } finally {
    await api.close();
  }
}

async function churn(dir, agents, capMs) {
  const script = ({ tools, turns, results }) => {
    if (!tools.includes("Agent")) return turns === 0 ? call("Read", { file_path: "a.txt" }) : "Read it.";
    return results.length > 0
      ? "Done."
      : calls(
          "Agent",
          Array.from({ length: WAVE }, () => spawn("Read a.txt")),
        );
  };
  const cwd = await mkdtemp(join(dir, "churn-"));
  await writeFile(join(cwd, "a.txt"), "a line\n".repeat(200));
  const table = join(dir, "churn.json");
  const args = [
    "--expose-gc",
    fileURLToPath(new URL("support/churn.js", import.meta.url)),
    String(agents / WAVE),
    table,
  ];
  await withStandIn(dir, script, (env) => measure({ command: process.execPath, args, cwd, env }, 5 * capMs));
  const rows = JSON.parse(await readFile(table, "utf8"));
  if (rows.at(-1)["agents ended"] !== agents) throw new Error("Not every agent completed.");
  printTable(rows.filter((_, index) => index === 0 || (index + 1) % 5 === 0 || index === rows.length - 1));
}

async function largeRepository(dir, files) {
  const cwd = await mkdtemp(join(dir, "repository-"));
  for (let folder = 0; folder < files / 100; folder++) {
    await mkdir(join(cwd, `d${folder}`));
    await Promise.all(
      Array.from({ length: 100 }, (_, n) =>
        writeFile(join(cwd, `d${folder}`, `${n}.txt`), `needle ${folder} ${n}\n`),
      ),
    );
  }
  const git = (...args) =>
    execFileSync(
      "git",
      ["-c", "user.name=Bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0", ...args],
      { cwd },
    );
  for (const args of [
    ["init", "-q"],
    ["add", "-A"],
    ["commit", "-q", "-m", "First"],
  ])
    git(...args);
  return cwd;
}

/** One run of the CLI in which a subagent makes these calls. `proof` must be in what they return. */
async function oneJob(dir, cwd, { reply, isolation, proof }, capMs) {
  let seen = "";
  const script = ({ tools, turns, results }) => {
    if (tools.includes("Agent")) return turns === 0 ? call("Agent", spawn("Work", { isolation })) : "Done.";
    seen = results.map(({ text }) => text).join();
    return turns === 0 ? reply : "Worked.";
  };
  const args = [join(root, "dist", "cli.js"), "run", "Begin", "--permission-mode", "bypassPermissions"];
  const { wallMs, peakMb } = await withStandIn(dir, script, (env) =>
    measure({ command: process.execPath, args, cwd, env }, capMs),
  );
  if (!proof.test(seen)) throw new Error(`The work was not done: ${seen.slice(-300)}`);
  return { "wall ms": wallMs.toFixed(0), "peak MB": peakMb.toFixed(0) };
}

export async function run({ dir, quick, capMs }) {
  await churn(dir, quick ? 200 : 2000, capMs);

  const [files, bytes] = quick ? [1000, 1e7] : [100_000, 1e9];
  const small = await largeRepository(dir, 100);
  const print = (count) => ({
    reply: call("Bash", { command: `yes 'a line of output' | head -c ${count}; echo the end` }),
    proof: /the end/,
  });
  const search = {
    reply: [
      call("Glob", { pattern: "**/*.txt" }),
      call("Grep", { pattern: "needle", output_mode: "content" }),
    ],
    isolation: "worktree",
    proof: /\.txt[^]*needle/,
  };
  printTable([
    { job: "a command prints 1,000 bytes", ...(await oneJob(dir, small, print(1000), capMs)) },
    {
      job: `a command prints ${bytes.toLocaleString("en-US")} bytes`,
      ...(await oneJob(dir, small, print(bytes), capMs)),
    },
    { job: "a worktree of 100 files, all searched", ...(await oneJob(dir, small, search, capMs)) },
    {
      job: `a worktree of ${files.toLocaleString("en-US")} files, all searched`,
      ...(await oneJob(dir, await largeRepository(dir, files), search, capMs)),
    },
  ]);
}
