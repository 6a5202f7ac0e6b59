import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { Git } from "../../src/platform/git/git.js";
import { fromShellPath, ignoresCase } from "../../src/platform/paths.js";
import { startGroup } from "../../src/platform/process/process-group.js";
import { runCommand } from "../../src/platform/process/run-command.js";
import { bashPlaces, openShell, programPlaces } from "../../src/platform/process/shells.js";
import { openSeatbelt } from "../../src/platform/sandbox/seatbelt.js";
import { linuxAdvice } from "../../src/platform/sandbox/start.js";
import { retryWhileHeld } from "../../src/platform/storage/files.js";
import { isRunning } from "../support/processes.js";
import { folder, git, repository, until, writeFiles } from "../support/scratch.js";

const env = { PATH: process.env.PATH };

describe("in desktop VS Code", () => {
  it("ELECTRON_RUN_AS_NODE reaches no command, server or program that git starts", async () => {
    const inEditor = { ...env, ELECTRON_RUN_AS_NODE: "1" };
    const [cwd, command] = [repository(), "echo ${ELECTRON_RUN_AS_NODE-unset}"];
    const server = await startGroup({ file: "sh", args: ["-c", command], cwd, env: inEditor });
    assert.deepEqual(
      await Promise.all([
        text(server.stdout),
        runCommand({ command, cwd, env: inEditor }).then(({ stdout }) => stdout),
        new Git(cwd, inEditor).text(["-c", `alias.flag=!${command}`, "flag"]),
      ]),
      ["unset\n", "unset\n", "unset"],
    );
  });
});

describe("for Windows", () => {
  it("Git LFS is given no hooks folder that it could create", async () => {
    const [cwd, home] = [repository(), folder()];
    git(cwd, "lfs", "install", "--local", "--skip-repo");
    writeFiles(cwd, { ".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "data" });
    const own = new Git(cwd, { ...env, HOME: home });
    await own.run(["add", "-A"]);
    assert.match(await own.text(["show", ":a.bin"]), /^version https:\/\/git-lfs/);
    // Unlike /dev/null, this path is a file on every system.
    assert.equal(await own.text(["config", "core.hooksPath"]), process.execPath);
    assert.deepEqual(readdirSync(cwd).sort(), [".git", ".gitattributes", "README.md", "a.bin"]);
  });

  it("a rename is tried again while another program holds the file, and for no other error", async () => {
    const failing =
      (...codes: string[]) =>
      async () => {
        if (codes.length > 0) throw Object.assign(new Error("No"), { code: codes.shift() });
        return "renamed";
      };
    assert.equal(await retryWhileHeld(failing("EPERM", "EBUSY", "EACCES"), "win32"), "renamed");
    await assert.rejects(retryWhileHeld(failing("ENOENT"), "win32"), { code: "ENOENT" });
    await assert.rejects(retryWhileHeld(failing("EPERM"), "linux"), { code: "EPERM" });
  });

  it("Git Bash's paths are read as drives", () => {
    const paths = ["/c/proj/.env", "/D", "/cygdrive/c/a", "/cat/a", "c/a"];
    assert.deepEqual(
      paths.map((path) => fromShellPath(path, "win32")),
      ["c:/proj/.env", "D:/", "c:/a", "/cat/a", "c/a"],
    );
    assert.equal(fromShellPath("/c/proj", "linux"), "/c/proj");
    assert.deepEqual((["win32", "darwin", "linux"] as const).map(ignoresCase), [true, true, false]);
  });

  it("Git Bash is looked for where the user names it, beside git, and where its installer puts it", () => {
    const windows = {
      CLAUDE_CODE_GIT_BASH_PATH: '"D:\\My Tools\\bash.exe" ',
      Path: ".;E:\\Git\\cmd;F:\\Git\\mingw64\\bin",
      LOCALAPPDATA: "C:\\Users\\me\\AppData\\Local",
    };
    assert.deepEqual(bashPlaces(windows, "win32"), [
      "D:\\My Tools\\bash.exe",
      "E:\\Git\\bin\\bash.exe",
      "F:\\Git\\bin\\bash.exe",
      "C:\\Program Files\\Git\\bin\\bash.exe",
      "C:\\Users\\me\\AppData\\Local\\Programs\\Git\\bin\\bash.exe",
    ]);
  });

  it("a program such as python is looked for with .exe, and never in the project", () => {
    assert.deepEqual(programPlaces({ Path: ".;C:\\Python312" }, "python", "win32"), [
      "C:\\Python312\\python.exe",
      "C:\\Python312\\python",
    ]);
  });

  it("a shell ends the children that its command left, and keeps the command's exit code", async () => {
    const shell = await openShell("bash", env, { input: false, merged: true, endsLeftovers: true });
    const group = await startGroup({ ...shell, cwd: folder(), env });
    try {
      group.stdin.end(shell.encode("trap '' EXIT; sleep 50 & echo $!; exit 7"));
      const pid = Number(String(await once(group.stdout, "data")));
      assert.equal(await group.exited, 7);
      await until(() => !isRunning(pid));
    } finally {
      await group.end();
    }
  });
});

describe("for macOS", () => {
  /** Runs a script as Seatbelt would be asked to, with a program in its place that only saves the profile. */
  async function inSeatbelt(script: string) {
    const [own, worktree, saved] = [folder(), folder(), folder()];
    const ignore = () => undefined;
    const handlers = { onProxyConnection: ignore, onForwardedConnection: ignore, onServer: ignore };
    const seatbelt = await openSeatbelt({ env, home: folder(), folder: own, ...handlers });
    const files = {
      allowWrite: [worktree],
      denyWrite: [],
      denyRead: [],
      allowRead: [],
      hidden: [],
      redacted: [],
    };
    const wrapped = await seatbelt.wrap({ script, cwd: worktree, files, forwarded: [] });
    await seatbelt.close();
    const recorder = `sh -c 'printf %s "$2" > ${saved}/profile; shift 2; exec "$@"' sh`;
    const command = wrapped.replace("/usr/bin/sandbox-exec", () => recorder);
    const { output } = await runCommand({ command, cwd: worktree, env: { ...env, ...seatbelt.variables } });
    return {
      output,
      worktree,
      temp: join(own, "tmp"),
      profile: readFileSync(join(saved, "profile"), "utf8"),
    };
  }

  it("the sandbox's rules start at the worktree, not at the host's folder", async () => {
    const before = process.cwd();
    const { profile, worktree } = await inSeatbelt("true");
    assert.ok(profile.includes(`(subpath "${worktree}/.git/hooks")`));
    assert.ok(!profile.includes(before));
    assert.equal(process.cwd(), before);
  });

  it("temporary files go to the folder that the sandbox may write, by any form of mktemp", async () => {
    // macOS's mktemp ignores TMPDIR only when it has no template, which the prefix in these names shows that it had.
    const { output, temp, profile, worktree } = await inSeatbelt(
      "echo $TMPDIR; mktemp -d -t build; mktemp own.XXXXXX",
    );
    const [variable, made, own] = output.trimEnd().split("\n");
    assert.equal(variable, temp);
    assert.ok(made!.startsWith(`${temp}/build.`) && existsSync(made!));
    assert.ok(existsSync(join(worktree, own!)));
    assert.ok(profile.includes(`(subpath "${temp}")`));
  });
});

describe("on Ubuntu 24.04", () => {
  it("the advice for a sandbox that cannot start names AppArmor's setting, if that is on", async () => {
    const advice = (value: string) =>
      linuxAdvice(folder({ "kernel/apparmor_restrict_unprivileged_userns": value }));
    assert.match(
      await advice("1\n"),
      /AppArmor.*echo kernel.apparmor_restrict_unprivileged_userns=0 \| sudo tee/,
    );
    assert.doesNotMatch(await advice("0\n"), /AppArmor/);
  });
});
