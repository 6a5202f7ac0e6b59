import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";
import fc from "fast-check";
import { gateDisk } from "../../../src/features/permissions/lookups.js";
import { filesMatching } from "../../../src/features/shell/sandbox-files.js";
import { decide, type ResolvedCall } from "../../../src/kernel/permissions/decide.js";
import { compilePath, namesOneFolder, patternFor } from "../../../src/kernel/permissions/path-pattern.js";
import { parseRule } from "../../../src/kernel/permissions/rules.js";
import { readWord } from "../../../src/kernel/permissions/shell/words.js";
import {
  escapeWildcards,
  matchesCommand,
  matchesWildcards,
} from "../../../src/kernel/permissions/wildcards.js";
import { emptySetup } from "../../../src/kernel/setup/setup.js";
import { UsageError } from "../../../src/platform/errors.js";
import { isInside } from "../../../src/platform/paths.js";
import { quoteWord } from "../../../src/platform/text.js";
import { COORDINATOR, type PermissionMode } from "../../../src/protocol/agent.js";
import { permissionFixture, type Member } from "../../support/permissions.js";
import { repository, writeFiles } from "../../support/scratch.js";

const seeded = (numRuns: number) => ({ seed: 20261225, numRuns });
const textOf = (letters: string, more = {}) =>
  fc.string({ unit: fc.constantFrom(...letters), maxLength: 8, ...more });
const STRICTNESS = { allow: 0, ask: 1, deny: 2 };

describe("a random tree of agents", () => {
  const { project, outside, worktrees, checker, inWorktree, treeOf, examine } = permissionFixture();
  const harmless = [
    "Read src/a.ts",
    "Read to-env",
    "Read to-outside/file",
    "Grep .",
    "Bash ls",
    "Bash cat .env",
    "Bash cat to-outside/file",
    "WebFetch https://a.example/",
    "Agent Explore",
  ];
  const changing = [
    ...["src/a.ts", ".claude/settings.json", "to-outside/file", join(project, "src/a.ts")].map(
      (path) => `Edit ${path}`,
    ),
    ...[
      "npm test",
      "rm -r src",
      "rm -rf .",
      "mv src lib",
      "cp to-outside/file a",
      "ls > src/list",
      "git stash",
      "$CMD",
      "ls &&",
    ].map((command) => `Bash ${command}`),
    "PowerShell Remove-Item src",
    "mcp__db__drop all",
    "Land all",
    "EnterWorktree one",
  ];
  const mode = fc.constantFrom<PermissionMode>(
    "default",
    "acceptEdits",
    "plan",
    "dontAsk",
    "bypassPermissions",
  );
  const rule = fc.constantFrom(
    ..."Bash Edit Read PowerShell WebFetch Land mcp__db mcp__* Agent(Explore) Read(.env) Edit(src/**) Edit(.claude/**)".split(
      " ",
    ),
    ...[
      "Bash(npm test)",
      "Bash(rm *)",
      "Bash(git *)",
      "Bash(ls:*)",
      "WebFetch(domain:*.example)",
      `Edit(/${outside}/**)`,
    ],
  );
  const terms = fc.record({
    permissionMode: mode,
    allow: fc.array(rule, { maxLength: 6 }),
    ask: fc.array(rule, { maxLength: 2 }),
    deny: fc.array(rule, { maxLength: 2 }),
  });
  const definition = fc.record({
    permissionMode: fc.option(mode, { nil: undefined, freq: 2 }),
    readOnly: fc.nat(5).map((n) => n === 0),
    worktree: fc.option(fc.constantFrom(...worktrees), { nil: undefined, freq: 2 }),
    parent: fc.nat(),
  });
  const family = fc.array(definition, { minLength: 1, maxLength: 5 }).map((definitions) => {
    const members: Member[] = [{ agentId: COORDINATOR, parentId: null, cwd: project }];
    for (const { parent, worktree, ...own } of definitions) {
      const { agentId: parentId, cwd } = members[parent % members.length]!;
      members.push({
        agentId: `agent-${members.length}`,
        parentId,
        ...own,
        ...(worktree ? inWorktree(worktree) : { cwd }),
      });
    }
    return members;
  });

  const calls = new Map<string, (ResolvedCall & { line: string })[]>();
  before(async () => {
    for (const cwd of [project, ...worktrees]) {
      const examined = [...harmless, ...changing].map(async (line) => {
        const [tool, ...input] = line.split(" ");
        const call = { ...(await examine(tool!, input.join(" "), cwd)), line };
        const sandboxes = tool === "Bash" && cwd !== project ? (["inside", "leaving"] as const) : [];
        const advised = { ...call, advice: { decision: "allow", reason: "" } } as const;
        return [call, advised, ...sandboxes.map((sandbox) => ({ ...call, sandbox }))];
      });
      calls.set(cwd, (await Promise.all(examined)).flat());
    }
  });

  it("never allows a child what its parent, standing in the same place, would not be", async () => {
    const seen = new Set<string>();
    const property = fc.asyncProperty(terms, family, async (terms, members) => {
      for (const child of members.slice(1)) {
        const cwd = child.cwd!;
        const moved = members.map((one) =>
          one.agentId === child.parentId && cwd !== project ? { ...one, ...inWorktree(cwd) } : one,
        );
        const own = await checker.rightsOf(treeOf(terms, members), emptySetup, child.agentId);
        const parents = await checker.rightsOf(treeOf(terms, moved), emptySetup, child.parentId!);
        // The parent's own worktree stays one of the session's, though it has moved.
        parents.roots.worktrees = own.roots.worktrees;
        for (const call of calls.get(cwd)!) {
          const [ours, theirs] = [decide(call, own).decision, decide(call, parents).decision];
          assert.ok(
            STRICTNESS[ours] >= STRICTNESS[theirs],
            `${child.agentId}, ${call.line}: ${ours}, but ${theirs}`,
          );
          seen.add(`${theirs}-${ours}`);
        }
      }
    });
    await fc.assert(property, seeded(150));
    assert.deepEqual([...seen].sort(), [
      "allow-allow",
      "allow-ask",
      "allow-deny",
      "ask-ask",
      "ask-deny",
      "deny-deny",
    ]);
  });

  it("changes nothing below a planning or read-only agent, and never asks below dontAsk", async () => {
    const property = fc.asyncProperty(terms, family, async (terms, members) => {
      const lineOf = (id: string | null): Member[] =>
        members.filter((one) => one.agentId === id).flatMap((one) => [one, ...lineOf(one.parentId)]);
      const { agentId, cwd } = members.at(-1)!;
      const modes = [terms, ...lineOf(agentId)].map((one) => one.permissionMode);
      const isFrozen = modes.includes("plan") || lineOf(agentId).some((one) => one.readOnly);
      const rights = await checker.rightsOf(treeOf(terms, members), emptySetup, agentId);
      for (const call of calls.get(cwd!)!) {
        const { decision } = decide(call, rights);
        if (isFrozen && changing.includes(call.line)) assert.equal(decision, "deny", call.line);
        if (modes.includes("dontAsk")) assert.notEqual(decision, "ask", call.line);
      }
    });
    await fc.assert(property, seeded(150));
  });

  it("allows no more for another deny or ask rule, and no less for another allow rule", async () => {
    const effect = fc.constantFrom("allow" as const, "ask" as const, "deny" as const);
    const property = fc.asyncProperty(terms, family, effect, rule, async (terms, members, effect, added) => {
      const { agentId, cwd } = members.at(-1)!;
      const before = await checker.rightsOf(treeOf(terms, members), emptySetup, agentId);
      const after = await checker.rightsOf(
        treeOf({ ...terms, [effect]: [added, ...terms[effect]] }, members),
        emptySetup,
        agentId,
      );
      for (const call of calls.get(cwd!)!) {
        const change = STRICTNESS[decide(call, after).decision] - STRICTNESS[decide(call, before).decision];
        assert.ok(effect === "allow" ? change <= 0 : change >= 0, call.line);
      }
    });
    await fc.assert(property, seeded(150));
  });

  it("offers only rules that let the call pass, and that lift no denial and no ask rule", async () => {
    let offers = 0;
    const property = fc.asyncProperty(terms, fc.nat(), async (terms, pick) => {
      const members = [{ agentId: COORDINATOR, parentId: null }];
      const standingWith = (added: string[]) =>
        checker.rightsOf(
          treeOf({ ...terms, allow: [...terms.allow, ...added] }, members),
          emptySetup,
          COORDINATOR,
        );
      const [all, before] = [calls.get(project)!, await standingWith([])];
      const asking = all.filter((call) => decide(call, before).decision === "ask");
      fc.pre(asking.length > 0);
      const call = asking[pick % asking.length]!;
      const { rules, broader } = await checker.suggest(call, before, await checker.decide(call, before));
      for (const offered of [rules, broader?.rules ?? []].filter((some) => some.length > 0)) {
        const after = await standingWith(offered);
        assert.equal((await checker.decide(call, after)).decision, "allow", call.line);
        for (const other of all) {
          const { decision, rule } = decide(other, before);
          if (rule && rule.effect !== "allow")
            assert.equal(decide(other, after).decision, decision, other.line);
        }
        offers++;
      }
    });
    await fc.assert(property, seeded(100));
    assert.ok(offers > 20);
  });
});

describe("any rule", () => {
  it("that denies reading a folder denies reading and writing in it, at any depth and in any worktree", async () => {
    const { decisionFor, inWorktree, worktrees } = permissionFixture();
    const property = fc.asyncProperty(
      fc.array(fc.constantFrom("pkg", "secrets", "secrets2", "my-secrets"), { maxLength: 4 }),
      fc.constantFrom("Read @", "Edit @", "Write @", "Bash cat @", "Bash echo a > @", "Bash touch @"),
      fc.constantFrom({}, { agent: inWorktree(worktrees[0]) }),
      async (folders, line, where) => {
        const [tool, ...input] = line.replace("@", [...folders, "k"].join("/")).split(" ");
        const terms = { allow: ["Bash", "Edit"], deny: ["Read(secrets/**)"] };
        const { decision } = await decisionFor(tool!, input.join(" "), terms, where);
        assert.equal(decision, folders.includes("secrets") ? "deny" : "allow");
      },
    );
    await fc.assert(property, seeded(200));
  });

  it("parses, or is refused with its own text", () => {
    const text = fc
      .tuple(fc.constantFrom("", "Bash", "read", "WebFetch", "Land", "mcp__a"), textOf("()*: a/\n\\"))
      .map((parts) => parts.join(""));
    const property = fc.property(text, (text) => {
      try {
        assert.notEqual(parseRule(text).pattern, "");
      } catch (error) {
        assert.ok(error instanceof UsageError && error.message.includes(`"${text}"`), String(error));
      }
    });
    fc.assert(property, seeded(1000));
  });

  it("keeps its pattern, whatever the case of its tool and the space around it", () => {
    const pattern = textOf("a ()*:\"'\\", { minLength: 1 }).filter(
      (text) => text === text.trim() && text !== "*",
    );
    const property = fc.property(
      fc.mixedCase(fc.constant("bash")),
      pattern,
      textOf(" \t"),
      (tool, pattern, gap) => {
        assert.deepEqual(parseRule(`${gap}${tool}${gap}(${gap}${pattern}${gap})${gap}`), {
          tool: "Bash",
          pattern,
        });
      },
    );
    fc.assert(property, seeded(500));
  });

  it("matches wildcards as a regular expression would", () => {
    const property = fc.property(textOf("ab *"), textOf("ab \n"), (pattern, text) => {
      assert.equal(
        matchesWildcards(pattern, text),
        new RegExp(`^${pattern.replaceAll("*", ".*")}$`, "s").test(text),
      );
    });
    fc.assert(property, seeded(3000));
  });

  it("for a prefix matches whole words, in either spelling", () => {
    const property = fc.property(
      textOf("ab", { minLength: 1, maxLength: 2 }),
      textOf("ab "),
      (program, command) => {
        const expected = command.split(" ")[0] === program;
        assert.deepEqual(
          [matchesCommand(`${program} *`, command), matchesCommand(`${program}:*`, command)],
          [expected, expected],
        );
      },
    );
    fc.assert(property, seeded(1000));
  });

  it("made for one command matches no other", () => {
    const command = textOf("a*:\\", { maxLength: 3 });
    const property = fc.property(command, command, (own, other) => {
      assert.equal(matchesCommand(escapeWildcards(own), other), own === other);
      assert.ok(matchesCommand(escapeWildcards(own), own));
    });
    fc.assert(property, seeded(2000));
  });

  it("made for one file matches no other", async () => {
    const { project, home } = permissionFixture();
    const name = textOf("a*?[]!# \\", { minLength: 1, maxLength: 3 });
    const property = fc.asyncProperty(
      name,
      name,
      fc.constantFrom(project, home),
      async (own, other, folder) => {
        const { pattern } = parseRule(`Edit(${patternFor(join(folder, own), project)})`);
        const { matches } = await compilePath(
          pattern!,
          { cwd: project, base: project, home },
          false,
          gateDisk,
        );
        assert.deepEqual([matches(join(folder, own)), matches(join(folder, other))], [true, own === other]);
      },
    );
    await fc.assert(property, seeded(500));
  });

  it("for a path matches the files that git would ignore, and the sandbox hides just those", async () => {
    const names = ["a", "b", "a.ts", ".b"];
    const files = ["", "a/", "b/", "a/b/", "b/a/b/"].flatMap((dir) =>
      ["a.ts", ".b"].map((name) => dir + name),
    );
    const cwd = repository(Object.fromEntries(files.map((file) => [file, ""])));
    const segments = fc.array(fc.constantFrom(...names, "*", "**", "*.ts", "?", "[ab]"), {
      minLength: 1,
      maxLength: 3,
    });
    const property = fc.asyncProperty(fc.constantFrom("", "/"), segments, async (start, segments) => {
      const pattern = start + segments.join("/");
      // Unlike git's, `x/**` covers x itself, so that a search of the folder is covered too.
      fc.pre(!/(a\.ts|\.b)\/\*\*$/.test(pattern));
      // A restriction on one folder holds at any depth.
      writeFiles(cwd, { ".gitignore": namesOneFolder(pattern) ? `**/${pattern}` : pattern });
      const { stdout } = spawnSync(
        "git",
        ["-c", "core.excludesFile=", "check-ignore", "--no-index", ...files],
        { cwd, encoding: "utf8" },
      );
      const compiled = await compilePath(pattern, { cwd, base: cwd, home: cwd }, true, gateDisk);
      const { matches } = compiled;
      assert.deepEqual(
        files.filter((file) => matches(join(cwd, file))),
        stdout.split("\n").filter(Boolean),
      );
      const roots = { project: cwd, checkout: cwd, additional: [], worktrees: [], skeinHome: "" };
      const hidden = await filesMatching([compiled], roots, cwd);
      for (const path of files.map((file) => join(cwd, file))) {
        assert.equal(
          hidden.some((one) => isInside(one, path)),
          matches(path),
          path,
        );
      }
    });
    await fc.assert(property, seeded(100));
  });
});

describe("any shell command", () => {
  it("that works through a folder is allowed just when no file in it is restricted", async () => {
    const { project, decisionFor } = permissionFixture();
    const files = ["a/k.db", "a/b/k.key", "a/b/c/x", "b/x", "c/a/x", "c/d/k.db"];
    writeFiles(project, Object.fromEntries(files.map((file) => [file, ""])));
    const seen = new Set<boolean>();
    const property = fc.asyncProperty(
      fc.constantFrom("*.db", "k.*", "b/**", "./a/b/c/x", "/c/*/k.db", "**/c/x", "a/*.key", "d"),
      fc.constantFrom("a", "a/b", "a/b/c", "b", "c", "c/a", "./c/d/"),
      fc.constantFrom(
        "cp -r @ new",
        "mv @ new",
        "tar cf new.tar @",
        "grep -r x @",
        "rm -r @",
        "zip -r new @",
      ),
      async (pattern, folder, command) => {
        const terms = { allow: ["Bash"], deny: [`Read(${pattern})`] };
        const inside = files.filter((file) => isInside(join(project, folder), join(project, file)));
        const reads = await Promise.all(inside.map((file) => decisionFor("Read", file, terms)));
        const isFree = reads.every(({ decision }) => decision === "allow");
        const { decision } = await decisionFor("Bash", command.replace("@", folder), terms);
        assert.equal(decision === "allow", isFree);
        seen.add(isFree);
      },
    );
    await fc.assert(property, seeded(200));
    assert.equal(seen.size, 2);
  });

  it("has its plain words read as Bash reads them", () => {
    const piece = fc.oneof(
      textOf("a-=:,%"),
      textOf("a '\"$`\\*\n").map(quoteWord),
      textOf("a '$\\*;\n").map((text) => `"${text.replace(/\\/g, "\\\\")}"`),
      fc.constantFrom(..." '\"$*;\\").map((letter) => `\\${letter}`),
    );
    const raws = fc.sample(
      fc.array(piece, { minLength: 1, maxLength: 3 }).map((pieces) => pieces.join("")),
      seeded(600),
    );
    const words = raws
      .filter(Boolean)
      .map((raw) => readWord(raw, "/home"))
      .filter(({ kind }) => kind === "plain");
    assert.ok(words.length > 300);
    const printed = execFileSync("bash", ["-c", `printf '%s\\0' ${words.map(({ raw }) => raw).join(" ")}`], {
      encoding: "utf8",
    });
    assert.deepEqual(
      words.map(({ value }) => value),
      printed.split("\0").slice(0, -1),
    );
  });

  it("is denied for a denied part, and not allowed for an unknown one, however deep it stands", async () => {
    const { decisionFor } = permissionFixture();
    const frames: ((inner: string) => string)[] = [
      ...["&&", "||", ";", "|", "|&", "&", "\n"].flatMap((joint) => [
        (inner) => `ls ${joint} ${inner}`,
        (inner) => `${inner} ${joint} ls`,
      ]),
      (inner) => `( ${inner} )`,
      (inner) => `{ ${inner}; }`,
      (inner) => `echo "$( ${inner} )"`,
      (inner) => `cat <( ${inner} )`,
      (inner) => `if true; then ${inner}; fi`,
      (inner) => `for f in a; do ${inner}; done`,
      (inner) => `timeout 5 bash -c ${quoteWord(inner)}`,
    ];
    const property = fc.asyncProperty(
      fc.array(fc.constantFrom(...frames), { maxLength: 4 }),
      async (around) => {
        const decisionOn = async (core: string) =>
          (
            await decisionFor(
              "Bash",
              around.reduce((inner, frame) => frame(inner), core),
              { deny: ["Bash(rm *)"] },
            )
          ).decision;
        assert.deepEqual(await Promise.all(["pwd", "make", "rm x"].map(decisionOn)), [
          "allow",
          "ask",
          "deny",
        ]);
      },
    );
    await fc.assert(property, seeded(150));
  });
});
