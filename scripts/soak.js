// `npm run soak -- --seeds 1..1000 --jobs 4`: random sessions under random faults. See docs/soak.md.
import { rmSync } from "node:fs";
import { cp, mkdtemp, realpath, symlink } from "node:fs/promises";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { installDependencies, isMain, root } from "./project.js";

const USAGE = "Usage: npm run soak -- [--seeds 1..100,250] [--jobs N] [--dist FOLDER] [--providers]";
const MOST_SEEDS = 1_000_000;

/** Puts the engine and the soak in `dir`, where no later edit or build reaches them. It builds unless given `dist`. */
export async function freeze(dir, dist) {
  const { build } = await import("esbuild");
  if (dist) await cp(dist, join(dir, "dist"), { recursive: true });
  else await (await import("./build.js")).buildInto(join(dir, "dist"));
  await cp(join(root, "package.json"), join(dir, "package.json"));
  await symlink(await realpath(join(root, "node_modules")), join(dir, "node_modules"));
  await build({
    absWorkingDir: root,
    entryPoints: ["main", "host", "preload"].map((name) => `test/soak/${name}.ts`),
    outdir: join(dir, "soak"),
    bundle: true,
    platform: "node",
    format: "esm",
    logLevel: "warning",
  });
  await cp(join(root, "test/fixtures/mcp/small.mjs"), join(dir, "soak/mcp-server.mjs"));
  return import(pathToFileURL(join(dir, "soak/main.js")).href);
}

function seedsIn(list) {
  return list.split(",").flatMap((part) => {
    const [, first, last = first] = /^(\d+)(?:\.\.(\d+))?$/.exec(part) ?? [];
    const length = last - first + 1;
    if (!(length > 0 && length <= MOST_SEEDS)) throw new Error(`"${part}" is no seed or range of seeds.`);
    return Array.from({ length }, (_, at) => Number(first) + at);
  });
}

function readArguments() {
  try {
    const options = {
      seeds: { type: "string" },
      jobs: { type: "string" },
      dist: { type: "string" },
      providers: { type: "boolean" },
    };
    const {
      seeds = "1..100",
      jobs = 2 * availableParallelism(),
      dist,
      providers,
    } = parseArgs({ options }).values;
    if (!/^[1-9]\d*$/.test(jobs)) throw new Error("--jobs takes a number above 0.");
    if (process.platform !== "linux") throw new Error("The soak reads /proc, so it runs on Linux only.");
    return { seeds: seedsIn(seeds), jobs: Number(jobs), dist, providers };
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`);
    process.exit(2);
  }
}

if (isMain(import.meta.url)) {
  const { seeds, jobs, dist, providers } = readArguments();
  await installDependencies();
  const dir = await mkdtemp(join(tmpdir(), "skein-frozen-"));
  process.once("exit", () => rmSync(dir, { recursive: true }));
  process.once("SIGINT", () => process.exit(130));
  const { soak } = await freeze(dir, dist);
  process.exitCode = (await soak(seeds, jobs, console.log, providers)).length > 0 ? 1 : 0;
}
