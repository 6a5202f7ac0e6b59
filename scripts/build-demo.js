// The demo runs the real TypeScript compiler, and an installed package has no node_modules to take it from.
import { copyFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const require = createRequire(import.meta.url);

/** Puts the compiler, with only the libraries that the sample project names, in `dist`/demo-typescript. */
export async function buildDemo(dist) {
  const from = dirname(require.resolve("typescript/package.json"));
  const to = join(dist, "demo-typescript");
  await mkdir(join(to, "lib"), { recursive: true });

  const files = ["LICENSE.txt", "ThirdPartyNoticeText.txt", "lib/tsc.js", "lib/_tsc.js"];
  const libraries = new Set(["es2020"]);
  for (const name of libraries) {
    files.push(`lib/lib.${name}.d.ts`);
    const text = await readFile(join(from, files.at(-1)), "utf8");
    for (const [, referenced] of text.matchAll(/<reference lib="([^"]+)"/g)) libraries.add(referenced);
  }
  await Promise.all(files.map((file) => copyFile(join(from, file), join(to, file))));
  const { name, version, license } = require("typescript/package.json");
  await writeFile(join(to, "package.json"), JSON.stringify({ name, version, license }));
}
