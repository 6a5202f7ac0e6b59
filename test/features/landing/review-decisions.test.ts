import assert from "node:assert/strict";
import fc from "fast-check";
import { addressOf } from "../../../src/features/landing/forges.js";
import { Git } from "../../../src/platform/git/git.js";
import { followLine } from "../../../src/platform/git/lines.js";
import { foldLanding, noLanding } from "../../../src/protocol/landing-fold.js";
import { commit } from "../../support/pull-requests.js";
import { git, repository } from "../../support/scratch.js";

describe("the address of a git remote", () => {
  it("is found in every form that git takes, without a password", () => {
    const cases = {
      "git@github.com:team/app.git": "https://github.com/team/app",
      "ssh://git@ssh.github.com:443/team/app.git": "https://github.com/team/app",
      "git@github.com-work:team/app": "https://github.com/team/app",
      "https://ada:secret@gitlab.com/group/sub/app.git/": "https://gitlab.com/group/sub/app",
      "http://code.test:3000/team/app": "http://code.test:3000/team/app",
      "ssh://git@Code.Test:2222/team/app.git": "https://code.test/team/app",
      "work:team/app.git": undefined,
      "/srv/git/app.git": undefined,
      "file:///srv/git/app.git": undefined,
      "C:\\git\\app.git": undefined,
    };
    for (const [url, page] of Object.entries(cases)) {
      const address = addressOf(url);
      assert.equal(address && `${address.origin}/${address.path}`, page, url);
    }
  });
});

describe("the check that the user chose", () => {
  it("is remembered after Land Anyway, and after the coordinator's landing", () => {
    const started = { type: "landing.started", time: "", landingId: "", branches: [], by: "user" } as const;
    const events = [{ check: "npm test" }, { anyway: true }, { by: "coordinator", check: "other" }];
    const state = events.reduce(
      (state, event) => foldLanding(state, { ...started, ...event } as any),
      noLanding,
    );
    assert.equal(state.check, "npm test");
  });
});

describe("following a line", () => {
  it("finds each line that survives random edits and a rename, and knows those that do not", async () => {
    const original = Array.from({ length: 8 }, (_, at) => `this is line number ${at}`);
    const edit = fc.constantFrom("keep", "keep", "keep", "keep", "insert", "replace", "delete");
    const dir = repository({ "a :b": original.join("\n") + "\n" });
    const [from, repo] = [git(dir, "rev-parse", "HEAD"), new Git(dir, { PATH: process.env.PATH })];
    await fc.assert(
      fc.asyncProperty(
        fc.array(edit, { minLength: 4, maxLength: 4 }),
        fc.boolean(),
        async (edits, renames) => {
          const edited = original.flatMap((line, at) => {
            const kinds = { keep: [line], insert: [`+${at}`, line], replace: [`~${at}`], delete: [] };
            return kinds[(at % 2 === 0 && edits[at / 2]) || "keep"];
          });
          const path = renames && edits.includes("keep") ? "moved" : "a :b";
          git(dir, "rm", "-qr", ".");
          commit(dir, "Edit", { [path]: edited.join("\n") + "\n", edits: edits.join() + renames });
          for (const at of [0, 3, 4, 7]) {
            const found = await followLine(repo, from, "HEAD", { path: "a :b", line: at + 1 });
            const survives = edited.includes(original[at]!);
            assert.deepEqual([found.path, found.distance > 0], [path, survives]);
            if (survives) assert.equal(edited[found.line - 1], original[at]);
            else if (edits[at / 2] === "replace") assert.equal(edited[found.line - 1], `~${at}`);
          }
        },
      ),
      { seed: 3, numRuns: 10 },
    );
  });
});
