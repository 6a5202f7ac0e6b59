import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { CLI, user } from "../../support/cli.js";
import { folder, git, projectRoot, repository, writeFiles } from "../../support/scratch.js";
import { byPrompt, call, standIn, steps } from "../../support/stand-in.js";

describe("the CLI's other commands", () => {
  it("gives help and its version without the engine", async () => {
    const sources = new Map([[CLI, readFileSync(CLI, "utf8")]]);
    for (const [file, source] of sources) {
      for (const [, path] of source.matchAll(/(?:import|from)\s*"(\.[^"]+\.js)"/g)) {
        const imported = join(file, "..", path);
        if (!sources.has(imported)) sources.set(imported, readFileSync(imported, "utf8"));
      }
    }
    const loadedAtOnce = [...sources.values()].join("");
    assert.ok(sources.size > 1 && loadedAtOnce.length < 200_000, `${loadedAtOnce.length} bytes`);
    const { version } = JSON.parse(readFileSync(join(projectRoot, "package.json"), "utf8"));
    assert.equal((await user().skein("--version")).stdout, `${version}\n`);
    assert.match((await user().skein("land", "--help")).stdout, /--check <command>[^]*--cwd <dir>/);
  });

  it("says what the gate would decide, and why", async () => {
    const me = user();
    const check = async (...args: string[]) => (await me.skein("check", ...args, "--json")).json[0];
    const [read, ask, deny] = await Promise.all([
      check("Read", "README.md"),
      check("Bash", "npm publish"),
      check("Bash", "cd build && rm -r out", "--deny", "Bash(rm *)"),
    ]);
    assert.deepEqual([read.decision, ask.decision, deny.decision], ["allow", "ask", "deny"]);
    assert.deepEqual(Object.keys(deny), ["decision", "reason"]);
    assert.match(deny.reason, /Bash\(rm \*\)/);
    assert.equal((await me.skein("check", "Bsh", "ls")).code, 2);
  });

  it("lets a project's allow rule count only while the folder is trusted", async () => {
    const me = user(
      undefined,
      repository({ ".claude/settings.json": '{"permissions": {"allow": ["Bash(make)"]}}' }),
    );
    const decision = async (...flags: string[]) =>
      (await me.skein("check", "Bash", "make", ...flags)).stdout.split(":")[0];
    assert.deepEqual(await Promise.all([decision(), decision("--trust")]), ["ask", "allow"]);
    assert.match((await me.skein("trust")).stdout, /Bash\(make\)/);
    assert.equal(await decision(), "allow");
    await me.skein("trust", "--revoke");
    assert.equal(await decision(), "ask");
  });

  it("lists definitions, and files that have problems", async () => {
    const me = user(
      undefined,
      folder({
        ".claude/agents/a.md":
          "---\nname: reviewer\ndescription: Reviews\ntools: Read, Grep\nmodel: haiku\n---\nReview.",
        ".claude/agents/b.md": "---\nname: nameless-purpose\n---\nNo description.",
      }),
    );
    const [{ agents, problems }] = (await me.skein("agents", "--json")).json;
    const { source, file, tools, model } = agents.find(({ name }) => name === "reviewer");
    assert.deepEqual(
      [source, file, tools.sort(), model],
      ["project", join(me.cwd, ".claude/agents/a.md"), ["Grep", "Read"], "haiku"],
    );
    assert.equal(agents.find(({ name }) => name === "general-purpose").tools, "*");
    assert.ok(problems.some(({ file, message }) => file.endsWith("b.md") && message.includes("description")));
    assert.match((await me.skein("agents")).stdout, /reviewer +project +haiku[^]*Problems\n.*b\.md/);
  });

  it("finds nothing wrong with a working set-up, and names each fault of a broken one", async () => {
    const api = await standIn(steps("Hello."), { apiKey: "right-key", models: false });
    const broken = user({ url: api.url, apiKey: "wrong-key" });
    broken.env.PATH = folder();
    const misread = user(api, folder({ ".claude/settings.json": "{ nope" }));
    const users = [user(api), broken, user(), misread];
    const [good, bad, keyless, unreadable] = await Promise.all(
      users.map((me) => me.skein("doctor", "--json")),
    );
    const named = ({ json }, wanted) =>
      json[0].checks.filter(({ status }) => status === wanted).map(({ name }) => name);
    assert.deepEqual([good.code, named(good, "problem")], [0, []], good.stdout);
    assert.deepEqual([bad.code, named(bad, "problem")[0], named(bad, "warning")[0]], [1, "endpoint", "git"]);
    assert.deepEqual([named(keyless, "problem"), named(unreadable, "problem")], [["key"], ["configuration"]]);
    assert.doesNotMatch(good.stdout + bad.stdout, /right-key|wrong-key/);
  });

  describe("after two agents have worked in worktrees", () => {
    let me: ReturnType<typeof user>;
    let sessionId: string;
    let branches: string[];

    before(async () => {
      const writer = (name: string) =>
        call("Agent", {
          description: name,
          prompt: `Write ${name}`,
          subagent_type: "general-purpose",
          isolation: "worktree",
        });
      const write = (name: string) => [
        call("Read", { file_path: "README.md" }),
        call("Write", { file_path: `${name}.txt`, content: `${name}\n` }),
        "Written.",
      ];
      const script = {
        Split: [[writer("one"), writer("two")], "Both wrote."],
        "Write one": write("one"),
        "Write two": write("two"),
      };
      me = user(await standIn(byPrompt(script)));
      const { json } = await me.skein("run", "Split the work", "--json");
      sessionId = json[0].sessionId;
      branches = json
        .flatMap((event) => (event.type === "agent.ended" && event.worktree?.branch) || [])
        .sort();
    });

    it("lists the session and the worktrees", async () => {
      assert.match(
        (await me.skein("sessions")).stdout,
        new RegExp(`${sessionId} .* completed .* Split the work`),
      );
      assert.match((await me.skein("worktrees")).stdout, new RegExp(`${branches[0]} +kept +1 file \\+1 -0`));
    });

    it("audits the session, and the week", async () => {
      const { stdout } = await me.skein("audit", sessionId);
      assert.match(stdout, / {2}one +general-purpose +foreground +\$0\.\d+ +\d+%[^]*README.md \(2 times\)/);
      const [week] = (await me.skein("audit", "--since", "7d", "--json")).json;
      assert.deepEqual(
        [week.sessions.length, week.byPath.find(({ name }) => name === "foreground").agents],
        [1, 2],
      );
    });

    it("prunes no session that has unlanded work", async () => {
      const [{ removed, kept }] = (await me.skein("sessions", "prune", "--json")).json;
      assert.deepEqual([removed, kept.map(({ id }) => id)], [[], [sessionId]]);
    });

    it("discards a worktree, and restores it", async () => {
      await me.skein("worktrees", "discard", branches[0]);
      assert.equal(git(me.cwd, "branch", "--list", branches[0]), "");
      const [{ path }] = (await me.skein("worktrees", "restore", branches[0], "--json")).json;
      assert.equal(readFileSync(join(path, "one.txt"), "utf8"), "one\n");
    });

    it("exits with 1 on a failed check or a conflict, and changes nothing", async () => {
      const failed = await me.skein("land", ...branches, "--check", "test ! -e two.txt");
      assert.deepEqual([failed.code, git(me.cwd, "status", "--porcelain")], [1, ""]);
      assert.ok(failed.stdout.includes(`fails with ${branches[1]}`), failed.stdout);
      writeFiles(me.cwd, { "one.txt": "mine\n" });
      const conflict = await me.skein("land", ...branches, "--json");
      assert.deepEqual(
        [conflict.code, conflict.json[0].status, existsSync(join(me.cwd, "two.txt"))],
        [1, "conflict", false],
      );
      rmSync(join(me.cwd, "one.txt"));
      assert.equal((await me.skein("land", "skein/unknown")).code, 2);
    });

    it("lands both, and takes them back", async () => {
      const landed = await me.skein("land", ...branches, "--check", "test -e README.md");
      assert.deepEqual(
        [landed.code, git(me.cwd, "status", "--porcelain")],
        [0, "?? one.txt\n?? two.txt"],
        landed.stdout,
      );
      assert.deepEqual([(await me.skein("undo")).code, git(me.cwd, "status", "--porcelain")], [0, ""]);
    });
  });
});
