// `npm test [-- SUITE…]`: installs, builds, and runs test suites. docs/contributing.md describes them.
import { existsSync } from "node:fs";
import { mkdtemp, readdir, rm } from "node:fs/promises";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { findChromium, findCodeServer, findDesktop } from "./editor.js";
import { exitCodeOf, installDependencies, readJson, root } from "./project.js";

const USUAL = ["unit", "integration", "editor"];
const SUITES = [...USUAL, "slow", "editor-slow", "projects", "peers", "differential"];
const chosen = process.argv.length > 2 ? process.argv.slice(2) : USUAL;
if (chosen.some((suite) => !SUITES.includes(suite))) {
  console.error(`The suites are: ${SUITES.join(", ")}. For one file, use: npx mocha FILE`);
  process.exit(2);
}

/** A test file's name and folder say which suite it belongs to. */
function suiteOf(file) {
  if (file.startsWith("projects/")) return "projects";
  if (file.startsWith("peers/")) return "peers";
  if (file.startsWith("windows/")) return "windows";
  if (file.startsWith("differential/")) return "differential";
  if (file.startsWith("install/")) return "install";
  const isSlow = file.endsWith(".slow.test.ts");
  if (file.includes("/browser/")) return isSlow ? "editor-slow" : "editor";
  if (isSlow) return "slow";
  return file.endsWith(".integration.test.ts") ? "integration" : "unit";
}

async function testFiles(suites) {
  const all = (await readdir(join(root, "test"), { recursive: true })).map((file) =>
    file.replaceAll("\\", "/"),
  );
  const tests = all.filter((file) => file.endsWith(".test.ts")).sort();
  return suites
    .flatMap((suite) => tests.filter((file) => suiteOf(file) === suite))
    .map((file) => `test/${file}`);
}

async function mocha(suites, jobs) {
  const files = await testFiles(suites);
  if (files.length === 0) return { passed: 0, failed: 0, skipped: [] };
  const dir = await mkdtemp(join(tmpdir(), "skein-tally-"));
  const tallyFile = join(dir, "tally.json");
  const code = await exitCodeOf(process.execPath, [
    "node_modules/mocha/bin/mocha.js",
    ...["--reporter", "./scripts/test-reporter.cjs", "--reporter-option", `tally=${tallyFile}`],
    ...["--exit", "--slow", "10000"],
    ...(jobs > 1 ? ["--parallel", "--jobs", String(jobs)] : ["--forbid-only"]),
    ...files,
  ]);
  const tally = existsSync(tallyFile) ? readJson(tallyFile) : { passed: 0, failed: 0, skipped: [] };
  await rm(dir, { recursive: true });
  // A run that crashed has failed, whatever it had counted.
  return code === 0 ? tally : { ...tally, failed: Math.max(tally.failed, 1) };
}

async function editorTests(suites) {
  if (!((await findCodeServer()) && findChromium()) && !findDesktop()) {
    const reason =
      "ALL EDITOR TESTS: they need code-server (micromamba installs it) and Chromium, or desktop VS Code";
    return { passed: 0, failed: process.env.CI === "true" ? 1 : 0, skipped: [reason] };
  }
  // Each job has an editor and a browser of its own, and they all install one .vsix.
  const dir = await mkdtemp(join(tmpdir(), "skein-editor-"));
  try {
    const { packageExtension } = await import("./package.js");
    process.env.SKEIN_VSIX ??= await packageExtension(join(dir, "skein.vsix"));
    return await mocha(suites, Math.min(availableParallelism(), 3));
  } finally {
    await rm(dir, { recursive: true });
  }
}

await installDependencies();
await (await import("./build.js")).buildInto();

// Each file has its own folders and ports, and often waits, so more run side by side than there are cores.
// The editor needs the machine to itself.
const chosenOf = (...suites) => suites.filter((suite) => chosen.includes(suite));
const tallies = [
  await mocha(chosenOf("slow", "integration", "unit"), Math.min(availableParallelism() + 1, 5)),
];
tallies.push(await mocha(chosenOf("projects", "peers", "differential"), 1));
const inEditor = chosenOf("editor", "editor-slow");
if (inEditor.length > 0) tallies.push(await editorTests(inEditor));

const sum = (field) => tallies.reduce((total, tally) => total + tally[field], 0);
const skipped = tallies.flatMap((tally) => tally.skipped);
if (skipped.length > 0) {
  const rule = "!".repeat(78);
  console.log([rule, ...skipped.map((title) => `SKIPPED: ${title}`), rule].join("\n"));
}
console.log(
  `${sum("passed")} passed, ${sum("failed")} failed${skipped.length ? `, ${skipped.length} skipped` : ""}`,
);
process.exitCode = sum("failed") > 0 || sum("passed") === 0 ? 1 : 0;
