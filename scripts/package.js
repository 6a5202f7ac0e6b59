// Builds the .vsix for this platform. It works in a temporary folder, and leaves dist/ alone.
import { existsSync } from "node:fs";
import { cp, mkdir, mkdtemp, realpath, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { buildInto } from "./build.js";
import { installDependencies, isMain, readJson, root, runtimePackages } from "./project.js";

const MAX_BYTES = 10_000_000;
const target = `${process.platform}-${process.arch === "arm" ? "armhf" : process.arch}`;

/** What no running program loads: types, source maps, sources, and helpers for other systems. */
function isUnused(file) {
  const path = file.replaceAll("\\", "/");
  const otherArch = process.arch === "x64" ? "arm64" : "x64";
  return (
    /\.(map|[cm]?ts)$|\/node_modules$|\/node-forge\/(dist|flash)$/.test(path) ||
    new RegExp(`/vendor/[^/]+/${otherArch}$`).test(path) ||
    (path.endsWith("/vendor/srt-win") && process.platform !== "win32") ||
    (path.endsWith("/vendor/seccomp") && process.platform !== "linux")
  );
}

async function stage(dir) {
  const { scripts, dependencies, devDependencies, files, ...manifest } = readJson(root, "package.json");
  await writeFile(join(dir, "package.json"), JSON.stringify(manifest, null, 2));
  await buildInto(join(dir, "dist"));
  for (const name of [".vscodeignore", "README.md", "LICENSE", ...files.filter((name) => name !== "dist")]) {
    if (existsSync(join(root, name))) await cp(join(root, name), join(dir, name), { recursive: true });
  }
  // Beside the bundles, where Node finds them and vsce takes them for plain files.
  for (const folder of runtimePackages()) {
    const from = await realpath(join(root, folder));
    await cp(from, join(dir, "dist", folder), { recursive: true, filter: (file) => !isUnused(file) });
  }
  return manifest;
}

/** Returns the path of the .vsix. */
export async function packageExtension(outFile) {
  const dir = await mkdtemp(join(tmpdir(), "skein-vsix-"));
  try {
    const { name, version, repository } = await stage(dir);
    const packagePath = resolve(outFile ?? join(root, `${name}-${target}-${version}.vsix`));
    await mkdir(dirname(packagePath), { recursive: true });
    const { createVSIX } = await import("@vscode/vsce");
    await createVSIX({
      cwd: dir,
      packagePath,
      target,
      dependencies: false,
      allowMissingRepository: true,
      rewriteRelativeLinks: repository !== undefined,
    });
    const { size } = await stat(packagePath);
    if (size > MAX_BYTES) throw new Error(`${packagePath} has ${size} bytes. Keep it under ${MAX_BYTES}.`);
    return packagePath;
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
}

if (isMain(import.meta.url)) {
  await installDependencies();
  await packageExtension(process.argv[2]);
}
