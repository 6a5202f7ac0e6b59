import assert from "node:assert/strict";
import { runInNewContext } from "node:vm";
import fc from "fast-check";
import { describeScript } from "../../../src/features/workflows/catalog.js";
import { compile } from "../../../src/features/workflows/engine/compile.js";
import { argsIn } from "../../../src/features/workflows/index.js";
import { workflow } from "../../support/workflows.js";

describe("reading a workflow", () => {
  it("takes its meta from the text, however that is written", async () => {
    const script = `#!/usr/bin/env node\n// export const meta = no\nexport const meta={"name":\`My job\`,description:'a '+"b",
      phases:[{title:"One",detail:d()},"Two",7,{title:"One"}], ...more};return 1`;
    const expected = { name: "My-job", description: "a b", phases: ["One", "Two"], script, file: "x.js" };
    assert.deepEqual(await describeScript(script, "x.js"), expected);
    assert.equal((await describeScript("export const meta = {}", "dir/named.js")).name, "named");
  });

  it("refuses what cannot run, with the line", async () => {
    const refusals: [string, RegExp][] = [
      [workflow("const a = 1;\nif (a {"), /^x\.js:3:7: SyntaxError: Unexpected token$/],
      [workflow("\nimport fs from 'fs'"), /^x\.js:3: A workflow cannot import/],
      [workflow("await import('fs')"), /^x\.js:2: A workflow cannot import/],
      [workflow("export default async () => 1"), /^x\.js:2: A workflow exports only its meta/],
      ["return 1", /^x\.js:1: A workflow starts with: export const meta/],
      ["", /^x\.js:1: A workflow starts with/],
    ];
    for (const [script, message] of refusals)
      await assert.rejects(compile(script, "x.js"), { name: "UsageError", message });
  });

  it("changes neither what a script computes nor its lines", async () => {
    const { statement } = fc.letrec<{ statement: string }>((tie) => ({
      statement: fc.oneof(
        { maxDepth: 4 },
        fc.constantFrom(
          "out.push(n++)\n",
          "out.push(await(n++,n));",
          "await await n++\n",
          ";",
          "out.push(`${await n}`);",
        ),
        fc
          .tuple(tie("statement"), tie("statement"), fc.nat(6))
          .map(
            ([a, b, kind]) =>
              [
                `for(let i=0;i<2;i++)${a}`,
                `if(n%2)while(n++%3)if(n%5)${a}else break\nelse ${b}`,
                `do ${a}while(0)`,
                `for(const x of[1,2]){${a}${b}}`,
                `try{${a}throw(n)}catch(e){out.push(e);${b}}`,
                `{let k=0;while(k++<2)${a}${b}}`,
                `for await(const x of[n])${a}`,
              ][kind]!,
          ),
      ),
    }));
    const finite = statement.map((text) => text.replaceAll("while(n++%3)", "while(n++%3&&fuel-->0)"));
    await fc.assert(
      fc.asyncProperty(finite, async (text) => {
        const body = `const out=[];let n=0,fuel=20;${text};return out.join()`;
        const { code } = await compile(workflow(body), "x.js");
        const __skein = { turns: 0, inLoop() {}, at: (_: string, value: unknown) => value };
        assert.equal(
          await runInNewContext(code)({ __skein })(),
          await runInNewContext(`(async()=>{${body}})()`),
        );
        assert.equal(code.split("\n").length, workflow(body).split("\n").length + 1);
      }),
      { seed: 16, numRuns: 150 },
    );
  });

  it("takes a command's input as data only if it is a JSON object or array", () => {
    assert.deepEqual(["", "12", '{"a":1}', "[1]", "[urgent] fix it"].map(argsIn), [
      undefined,
      "12",
      { a: 1 },
      [1],
      "[urgent] fix it",
    ]);
    assert.throws(() => argsIn("{a: 1}"), /looks like JSON, but is not valid/);
  });
});
