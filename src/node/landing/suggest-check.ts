import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { checkFor } from "../../core/landing/project-commands.js";
import { unlessMissing } from "../missing.js";

const manifest = z.object({ scripts: z.record(z.string(), z.string()) });

/** A check for the project in `cwd`, from its own scripts. `top` is the top of its checkout. */
export async function checkFromScripts(cwd: string, top: string): Promise<string | undefined> {
  const read = async (name: string): Promise<string> =>
    new TextDecoder().decode(await unlessMissing(readFile(join(cwd, name))));
  const [names, namesAtTop, json, makefile] = await Promise.all([
    readdir(cwd),
    readdir(top),
    read("package.json"),
    read("Makefile"),
  ]);
  return checkFor({ names, namesAtTop, scripts: scriptsIn(json), makefile });
}

function scriptsIn(json: string): Record<string, string> {
  try {
    return manifest.parse(JSON.parse(json)).scripts;
  } catch {
    return {};
  }
}
