import assert from "node:assert/strict";
import { join } from "node:path";
import type { PermissionMode } from "../../src/protocol/agent.js";
import { courtroom, type Terms } from "../support/judging.js";

describe("the gate's decision", () => {
  const { project, home, outside, skeinHome, worktrees, inWorktree, ruling } = courtroom();
  const [own, others] = worktrees;
  const isolated = { agent: inWorktree(own) };
  const sandboxed = { ...isolated, sandbox: "inside" } as const;
  type More = Parameters<typeof ruling>[3];
  const on = (line: string, terms?: Terms, more?: More) =>
    ruling(line.split(" ")[0]!, line.replace(/^\S+ ?/, ""), terms, more);

  /** Each call is a tool's name, a space and its input. */
  async function expect(
    wanted: Partial<Record<"allow" | "ask" | "deny", string[]>>,
    terms?: Terms,
    more?: More,
  ) {
    for (const [expected, lines] of Object.entries(wanted)) {
      for (const line of lines) {
        const { decision, reason } = await on(line, terms, more);
        assert.equal(decision, expected, `${line}: ${decision}. ${reason}`);
      }
    }
  }
  const bypass = { permissionMode: "bypassPermissions" } as const;

  describe("follows the mode", () => {
    const lines = [
      "Read src/a.ts",
      `Read ${outside}/file`,
      "Edit src/a.ts",
      `Edit ${outside}/file`,
      "Bash ls",
      "Bash make",
      "WebFetch https://a.example",
    ];
    const rows: Record<PermissionMode, string> = {
      default: "allow ask ask ask allow ask ask",
      acceptEdits: "allow ask allow ask allow ask ask",
      plan: "allow ask deny deny allow deny ask",
      dontAsk: "allow deny deny deny allow deny deny",
      bypassPermissions: "allow allow allow allow allow allow allow",
    };
    for (const [permissionMode, row] of Object.entries(rows)) {
      it(permissionMode, async () => {
        const rulings = await Promise.all(lines.map((line) => on(line, { permissionMode } as Terms)));
        assert.equal(rulings.map(({ decision }) => decision).join(" "), row);
      });
    }
  });

  it("puts deny before ask, and ask before allow", async () => {
    const terms = { allow: ["Bash"], ask: ["Bash(git *)"], deny: ["Bash(git push *)"] };
    await expect({ allow: ["Bash make"], ask: ["Bash git status"], deny: ["Bash git push"] }, terms);
    await expect({ allow: ["Bash git status"], deny: ["Bash git push"] }, { ...terms, ...bypass });
  });

  it("anchors a path rule as it is written", async () => {
    const deny = [`Read(/${outside}/**)`, "Read(~/notes)", "Read(/top)", "Read(./here)", "Read(*.pem)"];
    await expect(
      {
        deny: [`Read ${outside}/a/b`, `Read ${home}/notes`, "Read top", "Grep here/a", "Glob src/deep/a.pem"],
        allow: ["Read notes", "Read src/top", "Read src/here", "Read a.pem.txt"],
      },
      { deny },
    );
    await expect(
      {
        deny: ["Write src/b.ts", "NotebookEdit src/n.ipynb", "Bash ls > src/list"],
        allow: ["Read src/a.ts"],
      },
      { deny: ["Edit(src/**)"] },
    );
  });

  it("matches hosts, MCP tools and agent types", async () => {
    await expect(
      {
        allow: ["WebFetch https://A.example./x", "mcp__db__query", "mcp__web__get", "Agent Plan"],
        ask: [
          "WebFetch https://a.example.b.example",
          "WebFetch https://a.example@b.example",
          "mcp__dbx__query",
          "mcp__web__put",
        ],
        deny: ["mcp__db__drop", "Agent Explore"],
      },
      {
        allow: ["WebFetch(domain:a.example)", "mcp__db", "mcp__web__get"],
        deny: ["mcp__db__drop", "Task(explore)"],
      },
    );
  });

  it("holds a restriction however an accent is stored, or a server's name is written", async () => {
    const [joined, apart] = ["caf\u00e9", "cafe\u0301"];
    const lines = [joined, apart].flatMap((name) => [`Read ${name}/a`, `Read src/${name}.key`]);
    for (const name of [joined, apart])
      await expect({ deny: lines }, { deny: [`Read(./${name}/**)`, `Read(${name}.*)`] });
    await expect({ deny: ["mcp__a_example__get"] }, { deny: ["mcp__a.example"] });
  });

  it("lets a malformed rule in a file grant nothing, and restrict its whole tool", async () => {
    const rule = (effect: "allow" | "deny") => ({
      setup: { rules: [{ effect, text: "Bash(make", source: "file", base: project }] },
    });
    await expect({ ask: ["Bash make"] }, {}, rule("allow"));
    await expect({ deny: ["Bash ls"] }, {}, rule("deny"));
  });

  it("drops a session's allow rules where only managed ones may grant", async () => {
    await expect(
      { ask: ["Bash make"], deny: ["Bash ls"] },
      { allow: ["Bash"], deny: ["Bash(ls)"] },
      { setup: { managedRulesOnly: true } },
    );
  });

  it("always asks before a write to git's files, or to what configures Skein or the editor", async () => {
    const paths = [
      ".git/config",
      "sub/.git/hooks/pre-commit",
      ".GIT/config",
      ".claude/settings.json",
      ".claude/agents/a.md",
      ".skein/settings.json",
      ".mcp.json",
      ".vscode/tasks.json",
      "a.code-workspace",
      "to-claude/settings.json",
      ".claude/agent-memory/../settings.json",
    ];
    const ask = [...paths, join(skeinHome, "settings.json")].flatMap((path) => [
      `Write ${path}`,
      `Bash echo x > ${path}`,
    ]);
    const allow = [
      "Write .gitignore",
      "Write .github/ci.yml",
      "Write .claude/agent-memory/a/MEMORY.md",
      "Read .git/config",
    ];
    for (const terms of [bypass, { allow: ["Edit", "Bash"] }]) await expect({ ask, allow }, terms);
    await expect({ ask, allow }, {}, sandboxed);
    assert.deepEqual(await (await on("Write .mcp.json")).suggest(), []);
  });

  it("judges a path by where its links lead", async () => {
    const leaving = [
      "Read to-outside/file",
      "Edit to-outside/new/file",
      "Write dangling",
      "Bash cat to-outside/file",
    ];
    await expect({ ask: leaving, allow: ["Write loop"] }, { permissionMode: "acceptEdits" });
    await expect({ ask: leaving }, { allow: ["Edit(./**)", "Edit(./to-outside/**)"] });
    await expect({ ask: leaving }, {}, isolated);
    await expect({ deny: ["Read to-env", "Bash cat to-env"] }, { ...bypass, deny: ["Read(./.env)"] });
    await expect({ deny: [`Read ${outside}/file`] }, { ...bypass, deny: ["Read(./to-outside/**)"] });
  });

  it("holds a path rule against the same file in every worktree", async () => {
    const terms = { deny: ["Read(./.env)", `Edit(/${project}/secrets/**)`], ask: ["Edit(/src/**)"] };
    const deny = [project, own, others].flatMap((top) => [
      `Read ${top}/.env`,
      `Edit ${top}/secrets/key`,
      `Bash cat ${top}/.env`,
    ]);
    await expect({ deny }, terms, isolated);
    await expect({ deny: [`Read ${others}/.env`] }, terms);
    await expect({ deny, ask: ["Edit src/a.ts"], allow: ["Edit lib/a.ts"] }, terms, sandboxed);
  });

  it("frees edits and sandboxed commands in an agent's own worktree, and nowhere else", async () => {
    const foreign = [`Edit ${project}/src/a.ts`, `Edit ${others}/src/a.ts`];
    await expect(
      { allow: ["Edit src/a.ts"], ask: ["Bash make", ...foreign] },
      { permissionMode: "acceptEdits" },
      isolated,
    );
    await expect({ deny: foreign }, bypass, isolated);
    await expect(
      { ask: [`Bash make -C ${project}`, `Bash cd ${project} && make`] },
      { allow: ["Bash"] },
      isolated,
    );
    await expect(
      { allow: ["Bash make"], ask: ["Bash git push", "Bash ls &&"], deny: ["Bash rm x"] },
      { ask: ["Bash(git push *)"], deny: ["Bash(rm *)"] },
      sandboxed,
    );
    for (const permissionMode of ["plan", "dontAsk"] as const)
      await expect({ deny: ["Edit src/a.ts", "Bash make"] }, { permissionMode }, sandboxed);
  });

  it("lets a command leave the sandbox only by a rule that names it", async () => {
    await expect(
      { allow: ["Bash npm ci"], ask: ["Bash make", "Bash ls"] },
      { allow: ["Bash", "Bash(npm ci)"] },
      { ...isolated, sandbox: "leaving" },
    );
  });

  it("stops a worktree agent from changing the shared stash, in any mode", async () => {
    const deny = [
      "git stash",
      "git stash pop",
      "git stash -u",
      "git -C src stash drop",
      "ls && git stash push a",
    ].map((line) => `Bash ${line}`);
    await expect({ deny, allow: ["Bash git stash list", "Bash git stash show"] }, bypass, sandboxed);
    await expect({ allow: deny }, bypass);
  });

  it("gives a read-only agent a shell that only reads, whatever the rules and its worktree allow", async () => {
    const deny = [
      "Edit src/a.ts",
      "Bash make",
      "Bash ls > list",
      "Bash sed -i s/a/b/ src/a.ts",
      "Bash echo $(touch a)",
      "Bash ls &&",
      "PowerShell dir",
    ];
    const allow = ["Bash git log | head", "Bash ls 2>/dev/null"];
    await expect(
      { deny, allow },
      { ...bypass, allow: ["Bash", "Edit", "PowerShell"] },
      { agent: { readOnly: true } },
    );
    await expect({ deny, allow }, {}, { ...sandboxed, agent: { ...isolated.agent, readOnly: true } });
  });

  it("asks for PowerShell unless its own rule matches the whole command, and binds it by Bash's deny rules", async () => {
    const lines = (...commands: string[]) => commands.map((command) => `PowerShell ${command}`);
    await expect(
      {
        allow: lines("Get-ChildItem src", "a; b"),
        ask: lines(
          "ls",
          "npm test",
          "Get-ChildItem; Stop-Computer",
          "Get-ChildItem $(make)",
          "Get-ChildItem > list",
          "a; b; c",
        ),
        deny: lines(
          "rm x",
          "Get-ChildItem | Remove-Item -Recurse",
          "DEL x",
          "git.exe push",
          "if ($a) { git push }",
        ),
      },
      {
        allow: ["Bash", "PowerShell(Get-ChildItem *)", "PowerShell(a; b)"],
        deny: ["Bash(rm *)", "Bash(git push *)"],
      },
    );
  });

  it("suggests the narrowest rule that covers a call", async () => {
    const suggested = {
      "Bash rm build/a.o": ["Bash(rm build/a.o)"],
      "Bash rm build/*.o": ["Bash(rm build/\\*.o)"],
      "Bash ls && npm test -- a && make": ["Bash(npm test *)", "Bash(make)"],
      "Bash make > log": ["Bash(make)", "Edit(./log)"],
      "Write app/[id]/page.ts": ["Edit(./app/\\[id\\]/page.ts)"],
      [`Read ${outside}/file`]: [`Read(/${outside}/file)`],
      "WebFetch https://a.example/page": ["WebFetch(domain:a.example)"],
      mcp__db__query: ["mcp__db__query"],
      "Bash a; b; c; d; e; f": [],
    };
    for (const [line, rules] of Object.entries(suggested))
      assert.deepEqual((await (await on(line)).suggest()).sort(), rules.sort(), line);
    assert.deepEqual(await (await on("Bash make", { ask: ["Bash(make)"] })).suggest(), []);
  });
});
