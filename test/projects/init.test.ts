import assert from "node:assert/strict";
import { CLI, launch } from "../support/cli.js";
import { git } from "../support/scratch.js";
import { realProject, type ProjectName } from "./recipes.js";

const CHECKS: Partial<Record<ProjectName, RegExp>> = {
  vite: /^npm run build && .*npm run test$/,
  pnpm: /^pnpm (-r )?run build && pnpm .*test/,
  python: /^uv run python -m unittest discover -s tests$/,
  rust: /^cargo test$/,
};

describe("skein init on a real project", function () {
  this.timeout(600_000);

  for (const [name, check] of Object.entries(CHECKS)) {
    it(`finds a check that passes in a worktree: ${name}`, async () => {
      const { cwd, env } = await realProject(name as ProjectName);
      const offline = { ...env, UV_OFFLINE: "1", CARGO_NET_OFFLINE: "true" };
      const { json } = await launch(process.execPath, [CLI, "init", "--json"], { cwd, env: offline }).ended;
      assert.equal(json[0].status, "ready", JSON.stringify(json[0]));
      assert.match(json[0].checkCommand, check);
      assert.equal(git(cwd, "status", "--porcelain"), "?? .skein/");
    });
  }
});
