import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { spawn } from "../../support/dispatching.js";
import { smallServer } from "./test-servers.js";
import { folder } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { agentFile } from "../../support/setup.js";
import { byPrompt, call } from "../../support/stand-in.js";

describe("a folder's MCP servers", () => {
  const files = {
    ".mcp.json": JSON.stringify({ mcpServers: { db: smallServer({ PIDS: "served" }) } }),
    ...agentFile("helper", `mcpServers: ${JSON.stringify([{ own: smallServer({ PIDS: "own-server" }) }])}`),
  };
  const marks = ["served", "own-server"];

  for (const trust of [undefined, true]) {
    it(trust ? "all start if it is trusted" : "do not start if it is not trusted", async () => {
      const script = byPrompt({
        Begin: [call("Agent", spawn("Help me", { subagent_type: "helper" })), "Done."],
        "Help me": ["Helped."],
      });
      const story = await Story.run("Begin", script, { cwd: folder(files), trust });
      assert.deepEqual(
        marks.filter((name) => existsSync(join(story.cwd, name))),
        trust ? marks : [],
      );
    });
  }
});
