import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { permissionFixture, type Terms } from "../../support/permissions.js";

describe("an allow rule", () => {
  const { project, outside, decisionFor } = permissionFixture();
  symlinkSync("src", join(project, "to-src"));
  const decision = async (tool: string, input: string, terms: Terms) =>
    (await decisionFor(tool, input, terms)).decision;

  it("with a wildcard covers a command's changes in the project, but not those outside it", async () => {
    const allow = ["Bash(rm *)", "Bash(cp *)"];
    for (const command of [`rm ${outside}/file`, `cp src/a.ts ${outside}/copy`, "rm to-outside/file"]) {
      const asked = await decisionFor("Bash", command, { allow });
      assert.match(`${asked.decision}: ${asked.reason}`, /^ask: .*outside the project/, command);
      assert.equal(
        await decision("Bash", command, { allow: [...allow, ...(await asked.suggest())] }),
        "allow",
      );
      assert.equal(await decision("Bash", command, { allow: [...allow, `Edit(/${outside}/**)`] }), "allow");
    }
    assert.equal(await decision("Bash", `cp ${outside}/file src/copy`, { allow }), "ask");
    assert.equal(await decision("Bash", "rm src/a.ts", { allow }), "allow");
  });

  it("for a folder does not cover a write through a link to it", async () => {
    const asked = await decisionFor("Write", "to-src/new", { allow: ["Edit(src/**)"] });
    assert.deepEqual(
      [asked.decision, await asked.suggest()],
      ["ask", ["Edit(./src/new)", "Edit(./to-src/new)"]],
    );
    assert.equal(
      await decision("Write", "to-src/new", { allow: ["Edit(src/**)", "Edit(to-src/**)"] }),
      "allow",
    );
  });

  it("is needed for a move through a link, even in acceptEdits", async () => {
    const decisions = ["mv src/a.ts to-src/b.ts", "mv src/a.ts src/b.ts"].map((command) =>
      decision("Bash", command, { permissionMode: "acceptEdits" }),
    );
    assert.deepEqual(await Promise.all(decisions), ["ask", "allow"]);
  });
});
