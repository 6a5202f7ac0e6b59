// The licences of other people's code in the bundles.
import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { readJson, root } from "./project.js";

export const PACKAGE_FOLDER = /^.*node_modules\/(?:@[^/]+\/)?[^/]+/;
const LEGAL_FILE = /^(licen[cs]e|copying|notice|third-?party-?notices)/i;

/** For a package that names its licence but leaves out the text. The MIT licence must name its holder. */
async function missingText(license, author) {
  const holder = (author?.name ?? author)?.replace(/ *[<(].*/, "") ?? "its authors";
  if (license !== "MIT")
    return `Copyright ${holder}. This file has the text of ${license} under other packages.`;
  return (await readFile(join(root, "LICENSE"), "utf8")).replace(/^Copyright .*/m, `Copyright (c) ${holder}`);
}

async function noticeOf(dir) {
  const { name, version, author, license = "see below" } = readJson(dir, "package.json");
  const files = (await readdir(dir)).filter((file) => LEGAL_FILE.test(file)).sort();
  const texts = await Promise.all(files.map((file) => readFile(join(dir, file), "utf8")));
  if (texts.length === 0) texts.push(await missingText(license, author));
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
