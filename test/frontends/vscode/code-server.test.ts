import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { startCodeServer } from "../../../scripts/editor.js";
import { folder, projectRoot, until } from "../../support/scratch.js";

describe("the code-server that a script starts", () => {
  const profileDir = folder({
    "code-server": `#!/usr/bin/env node
      const server = require("net").createServer((socket) => socket.destroy()).listen(0, "127.0.0.1", () =>
        console.log("listening on http://127.0.0.1:" + server.address().port + "/"));`,
  });
  const editor = { kind: "code-server", command: join(profileDir, "code-server"), env: {} };
  const isGone = (url: string) =>
    once(connect(Number(new URL(url).port), "127.0.0.1"), "connect").then(
      () => false,
      () => true,
    );

  before(function () {
    if (process.platform === "win32") this.skip();
    chmodSync(editor.command, 0o755);
  });

  it("ends when it is stopped", async () => {
    const { url, stop } = await startCodeServer(editor, { profileDir });
    await stop();
    await until(() => isGone(url));
  });

  it("ends when the script is killed", async () => {
    const code = `const { startCodeServer } = await import("./scripts/editor.js");
      console.log((await startCodeServer(${JSON.stringify(editor)}, ${JSON.stringify({ profileDir })})).url);`;
    const script = spawn(process.execPath, ["--input-type=module", "-e", code], { cwd: projectRoot });
    const [url] = await once(script.stdout, "data");
    script.kill("SIGKILL");
    await until(() => isGone(String(url)));
  });
});
