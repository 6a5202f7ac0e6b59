import { createHash } from "node:crypto";
import { mkdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { unlessMissing } from "../../platform/errors.js";
import { lock } from "../../platform/storage/lock.js";

const BOM = "\uFEFF";

/** Replaces a file's text atomically, in turn with other Skein processes. A missing file's text is empty. */
export async function editFile(
  file: string,
  skeinHome: string,
  edit: (text: string) => string,
): Promise<void> {
  const release = await lock(
    join(skeinHome, "locks", createHash("sha256").update(file).digest("hex").slice(0, 16)),
  );
  try {
    const old = (await unlessMissing(readFile(file, "utf8"))) ?? "";
    const mark = old.startsWith(BOM) ? BOM : "";
    const text = mark + edit(old.slice(mark.length));
    if (text === old) return;
    await mkdir(dirname(file), { recursive: true });
    await writeFileAtomic(file, text);
  } finally {
    await release();
  }
}
