/** Reads a folder of dependencies once, and says how to make its likeness in any number of worktrees. */
import type { Dirent } from "node:fs";
import { readdir, readFile, readlink } from "node:fs/promises";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import * as z from "zod";
import { isInside } from "../../core/toolkit/place.js";
import { unlessMissing } from "../missing.js";
import { eachOf } from "./copy.js";

export interface Step {
  /** From the dependency folder. */
  path: string;
  /** A `package` may be borrowed by a link; a `script` is a file that may name the checkout. */
  kind: "folder" | "link" | "script" | "package" | "copy";
}

type Sorter = (entry: Dirent, parent: string) => Step["kind"];

const CACHE = /^\.(cache|tmp|temp|vite.*|astro|nx|turbo)$|^__pycache__$/;
/** Where pnpm, Bun, Deno and Yarn keep each package together with links to those that it needs. */
const STORE = /^\.(pnpm|bun|deno|store)$/;

export function planNodeModules(folder: string): Promise<Step[]> {
  return plan(folder, ({ name }, parent) => {
    if (STORE.test(parent) && name !== "node_modules") return "package";
    if (name === ".bin" || name === "node_modules" || name.startsWith("@") || STORE.test(name))
      return "folder";
    return name.startsWith(".") ? "copy" : "package";
  });
}

export function planVirtualEnvironment(folder: string): Promise<Step[]> {
  return plan(folder, ({ name }, parent) => {
    if (basename(parent) === "site-packages") return "package";
    return /^(bin|scripts|lib|lib64|python[\d.]+t?|site-packages)$/i.test(name) ? "folder" : "package";
  });
}

/** Parents come before what they hold. */
async function plan(folder: string, sortFolder: Sorter, parent = ""): Promise<Step[]> {
  const steps: Step[] = [];
  for (const entry of await entriesOf(join(folder, parent))) {
    const path = join(parent, entry.name);
    if (CACHE.test(entry.name)) continue;
    if (entry.isSymbolicLink()) steps.push({ path, kind: "link" });
    else if (entry.isFile()) steps.push({ path, kind: "script" });
    else if (entry.isDirectory()) {
      const kind = sortFolder(entry, parent);
      steps.push({ path, kind });
      if (kind === "folder") steps.push(...(await plan(folder, sortFolder, path)));
    }
  }
  return steps;
}

async function entriesOf(folder: string): Promise<Dirent[]> {
  return (await unlessMissing(readdir(folder, { withFileTypes: true }))) ?? [];
}

/**
 * Node resolves a package's imports from where it really is. So a borrowed package that needs one of the
 * project's own, however indirectly, would load the user's copy of that. Such packages are copied instead.
 */
export async function copyDependents(
  checkout: string,
  plans: { source: string; steps: Step[] }[],
): Promise<void> {
  const all = plans.flatMap(({ source, steps }) =>
    steps.map((step) => ({ step, path: join(source, step.path) })),
  );
  const own = new Set<string>();
  await eachOf(
    all.filter(({ step }) => step.kind === "link" && !step.path.includes(".bin")),
    async ({ path }) => {
      const target = resolve(dirname(path), await readlink(path));
      if (isInside(checkout, target) && !relative(checkout, target).split(sep).includes("node_modules"))
        own.add(nameOf(path));
    },
  );
  if (own.size === 0) return;

  const packages: { step: Step; provides: string[]; needs: string[] }[] = [];
  await eachOf(
    all.filter(({ step }) => step.kind === "package"),
    async ({ step, path }) => {
      packages.push({
        step,
        ...(await (STORE.test(basename(dirname(path))) ? readStoreEntry : readPackage)(path)),
      });
    },
  );
  // A Set's iterator also visits what is added on the way.
  for (const name of own)
    for (const { step, provides } of packages.filter(({ needs }) => needs.includes(name))) {
      step.kind = "copy";
      for (const provided of provides) own.add(provided);
    }
}

function nameOf(path: string): string {
  const scope = basename(dirname(path));
  return scope.startsWith("@") ? `${scope}/${basename(path)}` : basename(path);
}

const versions = z.record(z.string(), z.unknown()).optional();
const manifest = z.object({
  dependencies: versions,
  peerDependencies: versions,
  optionalDependencies: versions,
});

async function readPackage(path: string): Promise<{ provides: string[]; needs: string[] }> {
  const lists = await readFile(join(path, "package.json"), "utf8")
    .then((text) => Object.values(manifest.parse(JSON.parse(text))))
    .catch(() => []);
  return { provides: [nameOf(path)], needs: lists.flatMap((list) => Object.keys(list ?? {})) };
}

async function readStoreEntry(path: string): Promise<{ provides: string[]; needs: string[] }> {
  const steps = await planNodeModules(join(path, "node_modules"));
  const named = (kind: Step["kind"]): string[] =>
    steps.filter((step) => step.kind === kind).map((step) => nameOf(step.path));
  return { provides: named("package"), needs: named("link") };
}
