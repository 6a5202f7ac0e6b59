/** Ways to replace a file that work on Windows too, where a virus scanner or an indexer holds new files for a moment. */
import { rename as renameOnce } from "node:fs/promises";
import type { Options } from "write-file-atomic";
import { sleep } from "../async.js";
import { codeOf } from "../errors.js";

const HELD = ["EPERM", "EACCES", "EBUSY"];
/** About five seconds in all. */
const PAUSES_MS = [10, 20, 40, 80, 160, 320, 640, 1280, 2560];

/** Tries again while another program holds the file. On other systems these errors do not pass, so it tries once. */
export async function retryWhileHeld<T>(work: () => Promise<T>, platform = process.platform): Promise<T> {
  for (const pause of platform === "win32" ? PAUSES_MS : []) {
    try {
      return await work();
    } catch (error) {
      if (!HELD.includes(codeOf(error) ?? "")) throw error;
      await sleep(pause);
    }
  }
  return work();
}

export function rename(from: string, to: string): Promise<void> {
  return retryWhileHeld(() => renameOnce(from, to));
}

export async function writeFileAtomic(file: string, text: string, options?: Options): Promise<void> {
  const { default: writeOnce } = await import("write-file-atomic");
  return retryWhileHeld(() => writeOnce(file, text, options));
}
