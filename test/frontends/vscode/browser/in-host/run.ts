// The entry that the editor calls, inside its extension host.
import { rename, writeFile } from "node:fs/promises";
import { join } from "node:path";

export async function run() {
  const { default: Mocha } = await import("mocha");
  const mocha = new Mocha({ timeout: 60_000, reporter: "dot" }).addFile(join(__dirname, "suite.cjs"));
  const results = { passed: [] as string[], failed: [] as string[] };
  try {
    await new Promise((resolve) =>
      mocha
        .run(resolve)
        .on("pass", (test) => results.passed.push(test.title))
        .on("fail", (test, error) => results.failed.push(`${test.title}: ${error.stack}`)),
    );
  } catch (error) {
    results.failed.push(String(error));
  }
  // A browser has no exit code, so the results go by file.
  await writeFile(join(__dirname, "partial.json"), JSON.stringify(results));
  await rename(join(__dirname, "partial.json"), join(__dirname, "results.json"));
  if (results.failed.length > 0) throw new Error(results.failed.join("\n\n"));
}
