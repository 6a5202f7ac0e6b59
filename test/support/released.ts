import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { StandIn } from "../../src/stand-in/server.js";
import { user } from "./cli.js";
import { folder, projectRoot } from "./scratch.js";

type Entry = { link: string } | { folder: true } | { mode: number; text?: string; base64?: string };

const TRANSCRIPT = /sessions\/\w+\/(?!journal)/;

/**
 * A project and a home folder as version 0.1.0 left them, in a new place. The user has an uncommitted edit in
 * README.md, an untracked notes.txt and one package. In one session three agents each wrote `NAME.txt` and the
 * ignored `logs/NAME.log`; one worktree is kept, one landed and one discarded. The other session has a team.
 */
export function releasedData() {
  const root = folder();
  const [cwd, home] = [join(root, "project"), join(root, "home")];
  const key = `project-${createHash("sha256").update(join(cwd, ".git")).digest("hex").slice(0, 8)}`;
  const moved = (text: string) => text.replaceAll("/tmp/released", root).replaceAll("project-ef2aa8c5", key);
  const file = join(projectRoot, "test/fixtures/released/version-1.json");
  for (const [name, entry] of Object.entries<Entry>(JSON.parse(readFileSync(file, "utf8")))) {
    const path = join(root, moved(name));
    mkdirSync(dirname(path), { recursive: true });
    if ("link" in entry) symlinkSync(moved(entry.link), path);
    else if ("folder" in entry) mkdirSync(path);
    else {
      // Transcripts keep their bytes, since forks and signatures depend on them.
      const text = entry.text && !TRANSCRIPT.test(name) ? moved(entry.text) : entry.text;
      writeFileSync(path, text ?? Buffer.from(entry.base64!, "base64"), { mode: entry.mode });
    }
  }
  return {
    cwd,
    home,
    env: { HOME: home, SKEIN_HOME: join(home, ".skein") },
    worktrees: join(home, ".skein", "worktrees", key),
    sessions: { worktrees: "284d31aca3f6", team: "acbfeb8fb656" },
    branches: {
      kept: "skein/kept-f58037ed",
      landed: "skein/landed-98fa15ae",
      discarded: "skein/discarded-a92ea244",
    },
  };
}

/** A user of today's CLI who has that data. */
export function upgradedUser(api?: StandIn) {
  const data = releasedData();
  const { env, skein } = user(api, data.cwd);
  Object.assign(env, data.env);
  const succeed = async (...args: string[]) => {
    const run = await skein(...args);
    assert.equal(run.code, 0, run.stdout + run.stderr);
    return run;
  };
  return { ...data, succeed, read: (path: string) => readFileSync(join(data.cwd, path), "utf8") };
}
