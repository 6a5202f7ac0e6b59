import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { bash } from "../../../support/asking.js";
import { resultsOf, spawn } from "../../../support/dispatching.js";
import { needsSandbox } from "../../../support/sandbox.js";
import { repository } from "../../../support/scratch.js";
import { call } from "../../../support/stand-in.js";
import { useWindow } from "./support/window.js";

describe("the sandbox, from the installed .vsix", function () {
  before(function () {
    needsSandbox(this);
  });
  const window = useWindow(this);

  it("runs a worktree agent's command with no modal, and keeps it from the main checkout", async () => {
    const dir = repository();
    let told = "";
    window.script({
      "Build it": [call("Agent", spawn("Run the build", { isolation: "worktree" })), "The build is over."],
      "Run the build": [
        bash(`touch made && ls made; node -e 'fs.writeFileSync("${dir}/made", "")'`),
        (own) => ((told = resultsOf(own)), "Done."),
      ],
    });
    await window.open(dir);
    await window.setKey();
    await window.dispatch("Build it");
    await window.sees("The build is over.");
    assert.match(told, /^made\n[^]*The sandbox may have blocked this/);
    assert.ok(!existsSync(join(dir, "made")));
  });
});
