// `npm run bench [-- NAME… OPTIONS]`: runs each bench/NAME.bench.js. docs/performance.md has the method.
import { mkdtemp, readdir, realpath, rm } from "node:fs/promises";
import { availableParallelism, cpus, tmpdir, totalmem } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { installDependencies, root } from "./project.js";

const SUFFIX = ".bench.js";
const names = (await readdir(join(root, "bench")))
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length));

function numbers(flag, text, least = 1) {
  const list = text?.split(",").map(Number);
  if (list?.some((n) => !Number.isInteger(n) || n < least))
    throw new Error(`--${flag} takes whole numbers from ${least} up, not "${text}".`);
  return list;
}

function readArguments() {
  const [flag, text] = [{ type: "boolean" }, { type: "string" }];
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      quick: flag,
      "no-peers": flag,
      "peers-dir": text,
      rounds: text,
      agents: text,
      "reply-ms": text,
      "cap-s": text,
    },
  });
  const unknown = positionals.find((name) => !names.includes(name));
  if (unknown) throw new Error(`There is no benchmark "${unknown}". There are: ${names.join(", ")}.`);
  return {
    chosen: positionals.length > 0 ? positionals : names,
    quick: values.quick ?? false,
    peers: !values["no-peers"] && (!values.quick || values["peers-dir"] !== undefined),
    peersDir: values["peers-dir"],
    rounds: numbers("rounds", values.rounds)?.[0] ?? (values.quick ? 1 : 3),
    agents: numbers("agents", values.agents),
    replyMs: numbers("reply-ms", values["reply-ms"], 0),
    capMs: (numbers("cap-s", values["cap-s"])?.[0] ?? 120) * 1000,
  };
}

let options;
try {
  options = readArguments();
} catch (error) {
  console.error(error.message);
  process.exit(2);
}

await installDependencies();
await (await import("./build.js")).buildInto();
const machine = `${availableParallelism()} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GB`;
console.log(`${machine}, ${process.platform}, Node ${process.version}.`);
console.log(`Medians of ${options.rounds} interleaved rounds, with the least and the most in brackets.`);
if (options.quick) console.log("These sizes only show that the benchmarks run.");

for (const name of options.chosen) {
  console.log(`\n## ${name}`);
  const dir = await realpath(await mkdtemp(join(tmpdir(), "skein-bench-")));
  try {
    const { run } = await import(pathToFileURL(join(root, "bench", name + SUFFIX)));
    await run({ ...options, dir });
  } catch (error) {
    console.error(`${name} failed: ${error.stack}`);
    process.exitCode = 1;
  } finally {
    await rm(dir, { recursive: true, force: true, maxRetries: 3 });
  }
}
