// The licences of other people's code in the bundles.
import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { readJson, root } from "./project.js";

export const PACKAGE_FOLDER = /^.*node_modules\/(?:@[^/]+\/)?[^/]+/;
const LEGAL_FILE = /^(licen[cs]e|copying|notice|third-?party-?notices)/i;

async function noticeOf(dir) {
  const { name, version, license = "see below" } = readJson(dir, "package.json");
  const files = (await readdir(dir)).filter((file) => LEGAL_FILE.test(file)).sort();
  const texts = await Promise.all(files.map((file) => readFile(join(dir, file), "utf8")));
  return [`${name} ${version} (${license})`, ...texts.map((text) => text.trim())].join("\n\n");
}

/** `sources` are the files that went into the bundles, relative to the project. */
export async function writeNotices(file, sources) {
  const folders = new Set(
    sources
      .filter((source) => !source.startsWith("("))
      .flatMap((source) => source.match(PACKAGE_FOLDER) ?? []),
  );
  const notices = await Promise.all([...folders].map((folder) => noticeOf(join(root, folder))));
  const heading = "Skein's bundles hold code from these packages, under these licences.";
  await writeFile(file, `${[heading, ...new Set(notices.sort())].join(`\n\n${"=".repeat(78)}\n`)}\n`);
}
