import assert from "node:assert/strict";
import { join } from "node:path";
import type { PermissionMode } from "../../../src/protocol/agent.js";
import { permissionFixture, type Terms } from "../../support/permissions.js";
import { git, writeFiles } from "../../support/scratch.js";

describe("the gate's decision", () => {
  const { project, home, outside, skeinHome, worktrees, inWorktree, decisionFor } = permissionFixture();
  const [own, others] = worktrees;
  const isolated = { agent: inWorktree(own) };
  const sandboxed = { ...isolated, sandbox: "inside" } as const;
  type More = Parameters<typeof decisionFor>[3];
  const on = (line: string, terms?: Terms, more?: More) =>
    decisionFor(line.split(" ")[0]!, line.replace(/^\S+ ?/, ""), terms, more);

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
    await expect({ ask: ["Bash git status"], deny: ["Bash git push"] }, { ...terms, ...bypass });
  });

  it("gives the same reasons whatever words a command holds", async () => {
    for (const word of ["the rule is", "the word is"]) {
      const { reason, rule } = await on(`Bash echo ${word} && make`, { allow: ["Bash(make)"] });
      assert.match(reason, /^The allow rule Bash\(make\)[^`]* matches\.$/);
      assert.equal(rule?.text, "Bash(make)");
    }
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

  it("lets a worktree agent use its own stash, and asks before the user's is changed", async () => {
    const lines = ["git stash", "git stash pop", "git -C src stash drop"].map((line) => `Bash ${line}`);
    await expect({ allow: lines }, {}, sandboxed);
    await expect({ ask: lines, allow: ["Bash git stash list", "Bash git stash show"] });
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

  it("restricts a pattern of one folder at any depth, and grants it only at the top", async () => {
    await expect(
      {
        deny: ["Read secrets/key", "Read pkg/secrets/k", "Grep pkg/secrets"],
        allow: ["Read pkg/secrets.ts"],
      },
      { deny: ["Read(secrets/**)"] },
    );
    await expect({ allow: ["Read pkg/a/secrets/k"] }, { deny: ["Read(a/secrets/**)", "Read(/secrets/**)"] });
    await expect({ deny: [`Read ${outside}/file`] }, { deny: ["Read(to-outside/**)"] });
    await expect({ allow: ["Edit src/a.ts"], ask: ["Edit pkg/src/a.ts"] }, { allow: ["Edit(src/**)"] });
  });

  it("lets nothing write a file that a Read rule denies", async () => {
    const deny = ["Write .env", "Edit .env", "Write src/new/.env", "Bash echo A=1 >> .env", "Edit to-env"];
    await expect({ deny, allow: ["Edit src/a.ts"] }, { ...bypass, deny: ["Read(.env)"] });
    await expect({ allow: ["Edit .env"] }, { permissionMode: "acceptEdits", ask: ["Read(.env)"] });
  });

  it("matches a field of the input by a deny or ask rule, and never by an allow rule", async () => {
    const cases: [string, string, object, string][] = [
      ["Agent(model:opus)", "Agent Plan", { model: "opus" }, "deny"],
      ["Agent(model:opus)", "Agent Plan", { model: "claude-opus-4-5" }, "allow"],
      ["Agent(model : *opus*)", "Agent Plan", { model: "claude-opus-4-5" }, "deny"],
      ["Agent(model:*)", "Agent Plan", {}, "allow"],
      ["Bash(run_in_background:true)", "Bash ls", { run_in_background: true }, "deny"],
      ["Bash(command:*)", "Bash ls", { command: "ls" }, "allow"],
      ["mcp__db__query(table:users)", "mcp__db__query", { table: "users" }, "deny"],
      ["mcp__db__query(table:users)", "mcp__db__query", { table: "logs" }, "allow"],
    ];
    for (const [rule, line, fields, expected] of cases)
      assert.equal((await on(line, { ...bypass, deny: [rule] }, { fields })).decision, expected, rule);
    const fields = { table: "logs" };
    await expect({ ask: ["mcp__db__query"] }, { allow: ["mcp__db__query(table:logs)"] }, { fields });
  });

  it("lets a wildcard grant only one server's tools, and only a leading one span a host's dots", async () => {
    await expect(
      { ask: ["mcp__db__query", "Land", "WebSearch"] },
      { allow: ["mcp__*", "*", "mcp__d*", "L*"] },
    );
    await expect({ allow: ["mcp__db__get_a"], ask: ["mcp__db__drop"] }, { allow: ["mcp__db__get_*"] });
    await expect({ deny: ["mcp__db__query"] }, { deny: ["mcp__*"] });
    const urls = (...hosts: string[]) => hosts.map((host) => `WebFetch https://${host}/`);
    await expect(
      { allow: urls("docs.test", "a.b.c.example"), ask: urls("docs.evil.test", "c.example") },
      { allow: ["WebFetch(domain:docs.*)", "WebFetch(domain:*.c.example)"] },
    );
  });

  const commands = (...lines: string[]) => lines.map((line) => `Bash ${line}`);

  it("holds a rule against all that is in a folder which a command names", async () => {
    writeFiles(project, {
      "data/keep.db": "",
      "app/config/.env": "",
      "backup/data/keep.db": "",
      "shipped/.claude/settings.json": "",
      "node_modules/pkg/.env": "",
    });
    await expect(
      {
        deny: commands(
          ...["rm -rf data", "rm -r d*", "mv data old", "chmod -R 0 data", "git rm -r data", "rm -rf app"],
          ...["cp -r backup/data .", "cp -r backup/. .", "rsync -a backup/ ."],
          ...[
            "cp -r app copy",
            "mv app moved",
            "tar czf a.tgz app",
            "tar -C app -cf - .",
            "zip -r a.zip app",
          ],
        ),
        ask: commands(
          ...["grep -r KEY app", 'grep -R "$KEY" app', "diff -r app src", "find data -delete"],
          ...["tar czf a.tgz --exclude=x app", "find app -exec cat {} +", "cp -r shipped/. ."],
          ...["name=env; cat app/.$name", "ls | xargs cat", 'tr a b < "$FILE"', "cd $DIR && cat notes"],
        ),
        allow: commands(
          ...[
            "rm -rf src",
            "cp -r data copy",
            "cp -r backup src",
            "grep -r KEY src",
            "tar -C src -cf a.tar .",
          ],
          ...["rm -rf node_modules", "ls | xargs wc -l", 'cat src/a > "$OUT"', 'cp src/a "$OUT"'],
        ),
      },
      { allow: ["Bash"], deny: ["Edit(data/keep.db)", "Read(.env)"] },
    );
    const { reason } = await on("Bash rm -rf app", { deny: ["Read(.e*)"] });
    assert.ok(reason.endsWith(`a file in ${project}/app.`), reason);
  });

  it("asks before git prints a hidden file, wherever in the repository that is", async () => {
    const { project, decisionFor, inWorktree, worktrees } = permissionFixture();
    const inWorktreeSandbox = { agent: inWorktree(worktrees[0]), sandbox: "inside" } as const;
    const decisions = async (lines: string[], more = {}) => {
      const all = lines.map((line) =>
        decisionFor("Bash", line, { allow: ["Bash(git *)"], deny: ["Read(./.env)"] }, more),
      );
      return (await Promise.all(all)).map(({ decision }) => decision).join(" ");
    };
    const history = [
      "git show",
      "git log --all -p",
      "git diff HEAD~1",
      "git cat-file -p 1a2b3c4",
      "git -C src show",
    ];
    const harmless = [
      "git log",
      "git show --stat",
      "git diff --stat HEAD~1",
      "git log -p -- src",
      "git show HEAD:src/a.ts",
    ];
    const every = (decision: string) => Array(5).fill(decision).join(" ");
    const commit = (...add: string[]) => {
      git(project, "add", ...add);
      git(project, "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "Change");
    };
    git(project, "init");
    writeFiles(project, { ".gitignore": ".env\n" });
    writeFiles(worktrees[0], { ".git": "" });
    commit(".");
    assert.equal(await decisions(history), every("allow"));
    assert.equal(await decisions(history, inWorktreeSandbox), every("allow"));

    commit("-f", ".env");
    assert.equal(await decisions(["git diff", "git add -A && git diff --cached"]), "allow ask");
    writeFiles(project, { ".env": "KEY=2" });
    assert.equal(await decisions(["git diff", "git status -vv", "git diff -- src"]), "ask ask allow");

    git(project, "rm", "-f", ".env");
    commit(".");
    for (const more of [{}, inWorktreeSandbox]) {
      assert.equal(await decisions(history, more), every("ask"));
      assert.equal(await decisions(harmless, more), every("allow"));
      const others = ["cd src && git show HEAD~1:.env", "git grep KEY HEAD~1", "git archive HEAD~1"];
      assert.equal(await decisions(others, more), "deny ask ask");
    }
  });

  it("gives a sandboxed child its parent's answer for a read outside the project", async () => {
    const ask = commands(
      `cat ${outside}/file`,
      `cp ${outside}/file .`,
      `A=1 cat ${home}/notes`,
      "wc < to-outside/file",
    );
    await expect({ ask });
    await expect(
      { ask, allow: commands(`cd ${outside} && make`, `make > ${outside}/log; cat ${outside}/log`) },
      {},
      sandboxed,
    );
    await expect({ allow: ask.slice(0, 2) }, { allow: [`Read(/${outside}/**)`] }, sandboxed);
  });

  it("frees plain file commands inside the project in acceptEdits, and no others", async () => {
    const allow = commands(
      ...["mkdir -p a/b", "touch src/b.ts", "mv src/a.ts src/b.ts", "cp -r src lib", "rm -rf src", "rmdir a"],
      ...[
        "sed -i s/a/b/ src/a.ts",
        "LANG=C timeout 5 touch a",
        "mkdir -p lib && mv src lib",
        "cd src && rm *.ts",
      ],
    );
    const ask = commands(
      ...[
        `touch ${outside}/a`,
        `mv src/a.ts ${outside}`,
        `cp ${outside}/file .`,
        "touch to-outside/a",
        "rm $FILE",
      ],
      ...["touch .claude/a", "touch .npmrc", "./touch a", "PATH=. touch a", "cp -s src/a.ts b", "rm to-env"],
      ...["sed -i 's/a/b/e' src/a.ts", "sed -i 'w /tmp/a' src/a.ts", "mv src lib && touch lib/link/a"],
    );
    await expect({ allow, ask }, { permissionMode: "acceptEdits" });
    await expect({ ask: allow });
  });

  it("lets no rule or mode approve the removal of a critical folder", async () => {
    const ask = commands(
      ...["rm -rf /", "rm -rf /usr", "rm -rf ~", "rm -rf .", "rmdir ..", "rm -rf *", 'rm -rf "$DIR"/*'],
      'echo "$(rm -rf $HOME)"',
    );
    const allow = commands("rm -rf src/*", "rm *.log", 'rm -rf "$DIR"/build');
    for (const terms of [bypass, { allow: ["Bash"] }]) await expect({ ask, allow }, terms);
  });

  it("takes an exact rule for a command that runs or deletes whatever it is given", async () => {
    await expect(
      { ask: commands("find src -delete", "watch ls", "ionice ls"), allow: commands("flock a ls") },
      { allow: ["Bash(find *)", "Bash(watch *)", "Bash(ionice *)", "Bash(flock a ls)"] },
    );
  });

  it("offers a broader rule where people usually want one", async () => {
    const offered = {
      "Edit src/a.ts": "all edits in the project: Edit(./**)",
      "Bash pytest tests/a.py": "pytest with any arguments: Bash(pytest *)",
      "Bash go test ./a && rm a.o": "go test with any arguments: Bash(go test *),Bash(rm a.o)",
      "Bash npx vitest run a":
        "npx vitest with any arguments and vitest with any arguments: Bash(npx vitest *),Bash(vitest *)",
      mcp__db__query: "all tools of the MCP server db: mcp__db",
    };
    for (const [line, expected] of Object.entries(offered)) {
      const { broader } = await (await on(line)).offer();
      assert.equal(`${broader?.label}: ${String(broader?.rules)}`, expected);
    }
    const others = commands("rm a", "git push origin", "node a.js", "curl a.example", "npm test");
    for (const line of [...others, `Edit ${outside}/file`, "Edit .mcp.json", `Read ${home}/notes`])
      assert.equal((await (await on(line)).offer()).broader, undefined, line);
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
