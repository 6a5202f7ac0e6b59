// Moments at which the soak has found that a fault did harm.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { listSessions } from "../../src/engine/index.js";
import { user } from "../support/cli.js";
import { resultsOf, spawn } from "../support/dispatching.js";
import { folder } from "../support/scratch.js";
import { byPrompt, call, standIn } from "../support/stand-in.js";

/** For `NODE_OPTIONS`: each thread runs `action` instead of moving an edit's draft into place. */
function insteadOfRenaming(action: string) {
  const module = `import fs from "node:fs"; import { syncBuiltinESMExports } from "node:module";
    const { rename } = fs.promises;
    fs.promises.rename = (from, to) => (to.endsWith("a.txt") ? ${action} : rename(from, to));
    syncBuiltinESMExports();`;
  return `--import=${pathToFileURL(join(folder({ "fault.mjs": module }), "fault.mjs"))}`;
}

describe("an edit that is cut off", () => {
  const script = byPrompt({
    Begin: [call("Agent", spawn("Write")), resultsOf],
    Write: [call("Write", { file_path: "a.txt", content: "a" }), resultsOf],
  });

  it("leaves no draft once its process's session is resumed", async () => {
    const me = user(await standIn(script), folder());
    me.env.NODE_OPTIONS = insteadOfRenaming('process.kill(process.pid, "SIGKILL")');
    await me.skein("run", "Begin", "--allow", "Edit");
    assert.match(readdirSync(me.cwd).join(), /\.tmp$/);
    const { stdout } = await me.skein("resume", (await listSessions(me))[0]!.id);
    assert.match(stdout, /Outcome unknown/);
    assert.deepEqual(readdirSync(me.cwd), []);
  });

  it("leaves no draft when its thread dies", async () => {
    const me = user(await standIn(script), folder());
    me.env.NODE_OPTIONS = insteadOfRenaming("process.exit(1)");
    assert.match((await me.skein("run", "Begin", "--allow", "Edit")).stdout, /Outcome unknown/);
    assert.deepEqual(readdirSync(me.cwd), []);
  });
});
