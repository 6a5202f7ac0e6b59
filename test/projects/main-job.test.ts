import assert from "node:assert/strict";
import { appendFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { useWindow } from "../frontends/vscode/browser/support/window.js";
import { launch, user } from "../support/cli.js";
import { fork, notificationsIn, resultsOf, spawn } from "../support/dispatching.js";
import { needsSandbox } from "../support/sandbox.js";
import { folder, git, projectRoot, until, writeFiles } from "../support/scratch.js";
import {
  assertNoRejections,
  byPrompt,
  call,
  calls,
  standIn,
  type Request,
  type Step,
} from "../support/stand-in.js";
import { bash, ignoredFiles, LONG_MS, write } from "./job.js";
import { realProject, sh } from "./recipes.js";

const TASK = "Add three pages to the site";
const PAGES = ["about", "blog", "contact"];
const CHECK = "npm run build";

// Each page imports a file that the user has not committed.
const page = (name: string) =>
  `import { site } from "../site";\n\nexport default function Page() {\n  return <p>{site}: ${name}</p>;\n}\n`;

function coordinate(request: Request) {
  const made = (tool: string, type?: string) =>
    request.calls.find(({ name, input }) => name === tool && input.subagent_type === type);
  if (!made("Agent", "Explore")) return call("Agent", spawn("List the routes", { subagent_type: "Explore" }));
  if (!made("Agent"))
    return calls(
      "Agent",
      PAGES.map((name) => fork(`Write ${name}`, { isolation: "worktree" })),
    );
  const branches = notificationsIn(request).flatMap((text) => /skein\/write-[\w-]+/.exec(text) ?? []);
  if (branches.length < PAGES.length) return "The forks are at work.";
  const verdict = made("Agent", "verification");
  if (!verdict) return call("Agent", spawn("Build the site", { subagent_type: "verification", branches }));
  // A build may outlast the wait for a foreground agent.
  if (![verdict.text, ...notificationsIn(request)].some((text) => text.includes("Verdict: PASS")))
    return "The verifier has not passed it yet.";
  return made("Land")?.text ?? call("Land", { branches });
}

const roles: Record<string, Step[]> = {
  [TASK]: [(_own, request) => coordinate(request)],
  "List the routes": [call("Glob", { pattern: "app/**/page.tsx" }), resultsOf],
  ...Object.fromEntries(
    PAGES.map((name) => [
      `Write ${name}`,
      [[write({ [`app/${name}/page.tsx`]: page(name) }), bash("npx tsc --noEmit")], "Written."],
    ]),
  ),
  "Build the site": [
    bash(CHECK),
    ({ results: [build] }) => {
      const passed = !build!.isError && PAGES.every((name) => build!.text.includes(`/${name}`));
      const checks = [{ command: CHECK, passed, finding: "Looked for the three routes" }];
      return call("StructuredOutput", { verdict: passed ? "PASS" : "FAIL", checks });
    },
    "Built.",
  ],
};

/** A Next.js project with staged, unstaged and untracked work, and the assertions for after the job. */
async function projectInUse() {
  const { cwd, env, read } = await realProject("next");
  writeFiles(cwd, { "app/site.ts": 'export const site = "Shop";\n', "NOTES.md": "Staged.\n" });
  git(cwd, "add", "NOTES.md");
  appendFileSync(join(cwd, "app/page.tsx"), "// Not finished.\n");
  const state = async () => [
    ...["app/site.ts", "app/page.tsx", "NOTES.md"].map(read),
    git(cwd, "ls-files", "--stage"),
    git(cwd, "rev-parse", "HEAD"),
    await ignoredFiles(cwd),
  ];
  const before = await state();
  const assertLanded = async (requests: Request[]) => {
    assert.deepEqual(
      requests.flatMap(({ results }) => results.filter(({ isError }) => isError)),
      [],
    );
    assert.match(requests.at(-1)!.results[0]!.text, /^Landed 3 files .* `npm run build` passed/);
    assert.deepEqual(
      PAGES.map((name) => read(`app/${name}/page.tsx`)),
      PAGES.map(page),
    );
    assert.deepEqual(await state(), before);
    assert.equal(git(cwd, "branch", "--list", "skein/*"), "");
  };
  return { cwd, env, assertLanded };
}

/** The landing's check runs outside the sandbox, so it needs an allow rule. */
function saveSettings({ HOME, SKEIN_HOME }: Record<string, string | undefined>) {
  writeFiles(SKEIN_HOME!, {
    "settings.json": JSON.stringify({ checkCommand: CHECK, permissionMode: "acceptEdits" }),
  });
  writeFiles(HOME!, {
    ".claude/settings.json": JSON.stringify({ permissions: { allow: [`Bash(${CHECK})`] } }),
  });
}

describe("the main job on Next.js", () => {
  before(function () {
    needsSandbox(this);
    process.env.NEXT_TELEMETRY_DISABLED = "1";
  });

  it("runs from a package that is built on a fresh clone", async function () {
    this.timeout(LONG_MS * 2);
    const { cwd, env, assertLanded } = await projectInUse();
    const [clone, prefix] = [folder(), folder()];
    git(clone, "clone", "-q", projectRoot, ".");
    await sh("npm pack", clone, env);
    const tarball = readdirSync(clone).find((name) => name.endsWith(".tgz"));
    await sh(`npm install --global --prefix ${prefix} ./${tarball}`, clone, env);

    const api = await standIn(byPrompt(roles));
    const all = { ...user(api, cwd).env, ...env };
    saveSettings(all);
    const run = await launch(join(prefix, "bin/skein"), ["run", TASK], { cwd, env: all }).ended;
    assert.equal(run.code, 0, run.stderr);
    assertNoRejections(api);
    await assertLanded(api.requests);
  });

  describe("in the editor", function () {
    const window = useWindow(this);

    it("runs from the palette", async function () {
      this.timeout(LONG_MS * 2);
      const { cwd, assertLanded } = await projectInUse();
      const { api, env } = window.editor;
      saveSettings(env);
      window.script(roles);
      await window.open(cwd);
      await window.setKey();
      await window.dispatch(TASK);
      await until(() => api.requests.at(-1)?.results[0]?.name === "Land", "the landing", LONG_MS);
      await window.seesEnd("Landed 3 files");
      await window.picture("next");
      assertNoRejections(api);
      await assertLanded(api.requests);
    });
  });
});
