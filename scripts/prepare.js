// npm runs this after an install in the project, before it packs, and twice during an install from a git URL.
import { cp, mkdir, realpath, unlink } from "node:fs/promises";
import { join } from "node:path";
import { buildInto } from "./build.js";
import { installDependencies, readJson, root, runtimePackages } from "./project.js";

const { env } = process;

/**
 * To install from git, npm runs a second npm in a temporary clone, and passes `--global` on to it by mistake.
 * That one replaces the folder being installed, dependencies included, with a link to the clone, which is then
 * deleted. This puts a real folder back, with the dependencies, for the first npm to unpack Skein into.
 */
async function replaceGlobalLink() {
  const lib = process.platform === "win32" ? "" : "lib";
  const { name } = readJson(root, "package.json");
  const installed = join(env.npm_config_global_prefix, lib, "node_modules", name);
  if ((await realpath(installed).catch(() => undefined)) !== (await realpath(root))) return;
  await unlink(installed);
  await mkdir(installed);
  for (const folder of runtimePackages())
    await cp(join(root, folder), join(installed, folder), { recursive: true });
}

const isOwnInstall = join(env.npm_config_local_prefix ?? root, "/") === root;

await installDependencies();
// npm sets this variable for the install in its temporary clone. It then runs the script again to pack that clone.
if (env._PACOTE_NO_PREPARE_ && isOwnInstall) await replaceGlobalLink();
else {
  await buildInto();
  // Only the package's users need the API's declarations, and they take ten times as long as the bundles.
  if (!isOwnInstall || ["pack", "publish"].includes(env.npm_command))
    await (await import("./build-types.js")).buildTypes();
}
