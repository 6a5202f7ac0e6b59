import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const packageRoot = dirname(createRequire(import.meta.url).resolve("skein-agents/package.json"));

/** The path of a built file, wherever the package is installed. */
export function asset(name: string): string {
  return join(packageRoot, "dist", name);
}
