import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { user } from "../support/cli.js";
import { repository } from "../support/scratch.js";
import { assertNoRejections, call, standIn } from "../support/stand-in.js";

/**
 * Other people's workflows are not part of the project. `SKEIN_PUBLIC_WORKFLOWS` names a folder that has them, and
 * a `cases.json` that lists these. Paths are relative to that folder.
 */
interface Case {
  /** The workflow's name. */
  name: string;
  /** A folder whose `.claude` is copied into the project, or a plugin's folder. */
  project?: string;
  plugin?: string;
  args?: unknown;
  /** Strings for the fields of a schema that have a `pattern`. */
  examples?: string[];
  /** A regular expression that the result matches only if the script ran to its end. */
  result: string;
}

/** A value that fits a JSON Schema. Each list has two items, and `seed` makes its strings differ. */
function valueFitting(schema: any, seed: string, examples: string[]): unknown {
  if ("const" in schema) return schema.const;
  if (schema.enum) return schema.enum[0];
  if (schema.anyOf ?? schema.oneOf) return valueFitting((schema.anyOf ?? schema.oneOf)[0], seed, examples);
  const type = [schema.type ?? (schema.properties ? "object" : "string")].flat()[0];
  if (type === "boolean") return !/refut/i.test(seed);
  if (type === "integer" || type === "number") return schema.minimum ?? 1;
  if (type === "array") {
    const length = Math.min(Math.max(schema.minItems ?? 0, 2), schema.maxItems ?? Infinity);
    return Array.from({ length }, (_, index) =>
      valueFitting(schema.items ?? {}, `${seed}${index}`, examples),
    );
  }
  if (schema.pattern) return examples.find((text) => new RegExp(schema.pattern).test(text));
  if (type !== "object") return seed.slice(-(schema.maxLength ?? 60));
  const fields = Object.entries(schema.properties ?? {});
  return Object.fromEntries(
    fields.map(([name, field]) => [name, valueFitting(field, `${seed}-${name}`, examples)]),
  );
}

const home = process.env.SKEIN_PUBLIC_WORKFLOWS ?? "";
const cases: Case[] = home ? JSON.parse(readFileSync(join(home, "cases.json"), "utf8")) : [];

describe("workflows that were written for Claude Code", () => {
  if (!home) it.skip("SKEIN_PUBLIC_WORKFLOWS is not set");

  for (const { name, project, plugin, args, examples = [], result } of cases)
    it(`${name}, from ${project ?? plugin}, runs unchanged to its result`, async function () {
      this.timeout(180_000);
      const api = await standIn((request) => {
        const tool = request.body.tools?.find((one) => one.name === "StructuredOutput");
        if (!tool?.description?.includes("must call")) return "A report.";
        return call("StructuredOutput", valueFitting(tool.input_schema, `v${api.requests.length}`, examples));
      });
      const cwd = repository();
      if (project) cpSync(join(home, project, ".claude"), join(cwd, ".claude"), { recursive: true });
      const flags = [
        ...(plugin ? ["--plugin-dir", join(home, plugin)] : []),
        ...(args === undefined ? [] : ["--args", JSON.stringify(args)]),
      ];
      const { json } = await user(api, cwd).skein(
        "workflow",
        name,
        "--trust",
        "--json",
        "--max-cost",
        "500",
        ...flags,
      );

      const end = json.at(-1);
      console.log(`      ${api.requests.length} requests: ${end.result.slice(0, 200).replace(/\s+/g, " ")}`);
      assert.deepEqual([end.status, end.failedAgents], ["completed", undefined], end.result);
      assert.deepEqual(
        json.filter(({ text }) => text?.startsWith("A step threw")),
        [],
      );
      assertNoRejections(api);
      assert.ok(api.requests.length > 0);
      assert.match(end.result, new RegExp(result));
    });
});
