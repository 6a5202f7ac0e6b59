import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { onPath } from "../../scripts/editor.js";
import { checkPermission } from "../../src/app/check-permission.js";
import { landBranches, undoLanding } from "../../src/app/landing.js";
import { landingProject } from "../support/landing.js";
import { folder, git, writeFiles } from "../support/scratch.js";

const run = (file: string, ...args: string[]) =>
  execFileSync(file, args, { encoding: "utf8", stdio: "pipe" }).trim();

describe("on a file system that ignores case", () => {
  let top: string;
  let device: string | undefined;

  before(function () {
    top = folder({ probe: "" });
    if (existsSync(join(top, "PROBE"))) return;
    if (process.getuid?.() !== 0 || !onPath("mkfs.exfat") || !onPath("mount.exfat-fuse")) {
      console.warn("SKIPPED: on Linux this needs root, exfatprogs and exfat-fuse");
      return this.skip();
    }
    const image = join(folder({ image: "" }), "image");
    truncateSync(image, 64 * 1024 * 1024);
    run("mkfs.exfat", image);
    device = run("losetup", "--find", "--show", image);
    top = folder();
    execFileSync("mount.exfat-fuse", [device, top], { stdio: "ignore" });
  });
  after(() => {
    if (!device) return;
    run("umount", top);
    run("losetup", "--detach", device);
  });

  function project(name: string, files: Record<string, string>) {
    const dir = join(top, name);
    writeFiles(dir, files);
    git(dir, "init", "-q", "-b", "main");
    git(dir, "add", "-A");
    git(dir, "commit", "-q", "-m", "First");
    return dir;
  }

  it("a rename that changes only letter case lands, and is taken back", async () => {
    const dir = project("rename", { "src/button.ts": "button\n" });
    const { options, branch } = await landingProject(dir);
    const branches = [await branch("rename", (path) => git(path, "mv", "src/button.ts", "src/Button.ts"))];

    const outcome = await landBranches(options, { branches, check: "ls src | grep -x Button.ts" });
    assert.equal(outcome.status, "landed", JSON.stringify(outcome));
    assert.deepEqual(readdirSync(join(dir, "src")), ["Button.ts"]);
    assert.equal(readFileSync(join(dir, "src/Button.ts"), "utf8"), "button\n");
    await undoLanding(options);
    assert.deepEqual(readdirSync(join(dir, "src")), ["button.ts"]);
  });

  it("Read(.env) denies .ENV", async () => {
    const options = {
      cwd: project("rule", { ".env": "KEY=1" }),
      env: { HOME: folder() },
      deny: ["Read(.env)"],
    };
    assert.equal((await checkPermission(options, "Read", ".ENV")).decision, "deny");
    assert.equal((await checkPermission(options, "Bash", "cat .ENV")).decision, "deny");
  });
});
