import assert from "node:assert/strict";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { user } from "../../support/cli.js";
import { resultsOf, spawn } from "../../support/dispatching.js";
import { ECHO_SERVER } from "../../support/echo-server.js";
import { folder, writeFiles } from "../../support/scratch.js";
import { byPrompt, call, standIn } from "../../support/stand-in.js";

describe("--plugin-dir", () => {
  it("puts a plugin's command, agent, hook, server, program and workflow to work, from a path with a space", async () => {
    const command = 'cat "${CLAUDE_PLUGIN_ROOT}/note" > "$CLAUDE_PLUGIN_DATA/copy"';
    const root = join(folder(), "my kit");
    writeFiles(root, {
      ".claude-plugin/plugin.json": '{"name": "kit"}',
      "commands/go.md": "---\nallowed-tools: Bash(kit-tool) mcp__plugin_kit_db__echo\n---\nStart $0",
      "agents/helper.md": "---\nname: helper\ndescription: Helps\n---\nHelp.",
      "hooks/hooks.json": JSON.stringify({
        hooks: { SessionStart: [{ hooks: [{ type: "command", command }] }] },
      }),
      ".mcp.json": JSON.stringify({
        db: { command: process.execPath, args: ["${CLAUDE_PLUGIN_ROOT}/server.cjs"] },
      }),
      "workflows/sum.js": 'export const meta = { name: "sum", description: "Adds" };\nreturn 1 + 1;',
      "bin/kit-tool": "#!/bin/sh\necho from-bin",
      "server.cjs": ECHO_SERVER,
      note: "from-hook",
    });
    chmodSync(join(root, "bin/kit-tool"), 0o755);
    const api = await standIn(
      byPrompt({
        "Start now": [call("Agent", spawn("Try both", { subagent_type: "kit:helper" })), resultsOf],
        "Try both": [
          [call("Bash", { command: "kit-tool" }), call("mcp__plugin_kit_db__echo", { text: "from-server" })],
          resultsOf,
        ],
      }),
    );
    const { skein, home } = user(api, folder());
    writeFiles(home, { ".skein/settings.json": '{"mcpWaitMs": 40000}' });
    const run = await skein("run", "/kit:go now", "--plugin-dir", root, "--json");
    assert.match(run.json.at(-1).result, /^from-bin\nfrom-server/);
    assert.equal(readFileSync(join(home, ".skein/plugins/kit-inline/copy"), "utf8"), "from-hook");
    assert.equal(existsSync(join(home, ".claude")), false);
    assert.equal(
      (await skein("workflow", "kit:sum", "--plugin-dir", root, "--json")).json.at(-1).result,
      "2",
    );
    assert.match((await skein("plugins", "--plugin-dir", root)).stdout, /^kit@inline +1 +1 +- +1 +1 +1$/m);
  });
});
