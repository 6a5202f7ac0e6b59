import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { deferred } from "../../../../src/platform/async.js";
import { repository } from "../../../support/scratch.js";
import { call, type Step } from "../../../support/stand-in.js";
import { useWindow, type Window } from "./support/window.js";

/** Three sessions: one that asks, one with work to land, and one that goes on until it is told to finish. */
function threeSessions(name: string, dir: string) {
  const mayFinish = deferred();
  const [asks, writes, waits] = ["Stamp", "Write", "Survey"].map((verb) => `${verb} ${name}`);
  const agent = {
    name: "author",
    description: "author",
    subagent_type: "general-purpose",
    isolation: "worktree",
  };
  const roles: Record<string, Step[]> = {
    [asks]: [call("Bash", { command: `touch ${name}.stamp` }), `${name} is stamped.`],
    [writes]: [call("Agent", { ...agent, prompt: `Draft ${name}` }), `${name} is written.`],
    [`Draft ${name}`]: [call("Write", { file_path: `${name}.txt`, content: `${name}\n` }), "Drafted."],
    [waits]: [() => mayFinish.promise.then(() => `${name} is surveyed.`)],
  };
  const stage = (window: Window, title: string, words: string) =>
    window.session(title).getByText(words, { exact: true }).waitFor();
  return {
    roles,
    async start(window: Window) {
      for (const task of [asks, writes, waits]) await window.dispatch(task);
      await stage(window, asks, "needs you");
      await stage(window, writes, "ready to review");
      await stage(window, waits, "working");
      await window.statusBar.getByText("1 other session needs you").waitFor();
    },
    async answer(window: Window) {
      // The request is answered from the page of another session.
      await window.sidebar.getByRole("heading", { name: waits, level: 1 }).waitFor();
      const card = window.sidebar.getByRole("group", { name: /^Request to/ }).filter({ hasText: asks });
      await card.getByRole("button", { name: "Allow Once" }).click();
      await stage(window, asks, "finished");
      assert.ok(existsSync(join(dir, `${name}.stamp`)));
    },
    async land(window: Window) {
      await window.session(writes).click();
      await window.press("Land…");
      await window.pick("Land in the Working Tree");
      await window.sees("Landed 1 file in the working tree");
      await stage(window, writes, "finished");
      assert.equal(readFileSync(join(dir, `${name}.txt`), "utf8"), `${name}\n`);
    },
    async finish(window: Window) {
      await window.sidebar.getByRole("heading", { name: writes, level: 1 }).waitFor();
      await stage(window, waits, "working");
      const titles = await window.sidebar.locator(".session-name .grow").allInnerTexts();
      assert.deepEqual(titles, [asks, writes, waits]);
      mayFinish.resolve();
      await stage(window, waits, "finished");
      await window.session(waits).click();
      await window.seesEnd(`${name} is surveyed.`);
    },
  };
}

describe("many sessions at once", function () {
  const window = useWindow(this, { "skein.permissionDialogs": false });

  it("runs three, answers a request in one, lands a second, reloads, and sees the third finish", async () => {
    const dir = repository({ "README.md": "# Sample\n" });
    const sessions = threeSessions("billing", dir);
    window.script(sessions.roles);
    await window.open(dir);
    await window.setKey();
    await sessions.start(window);
    await window.inspect("sessions");
    await sessions.answer(window);
    await sessions.land(window);
    await window.reload();
    await sessions.finish(window);
  });

  it("does the same in two windows on one folder, which reload together and each keep their own", async () => {
    const dir = repository({ "README.md": "# Sample\n" });
    const other = await window.another();
    const both = [
      [window, threeSessions("left", dir)],
      [other, threeSessions("right", dir)],
    ] as const;
    window.script({ ...both[0][1].roles, ...both[1][1].roles });
    try {
      for (const [one, sessions] of both) {
        await one.open(dir);
        await one.setKey();
        await sessions.start(one);
      }
      for (const [one, sessions] of both) {
        await sessions.answer(one);
        await sessions.land(one);
      }
      await Promise.all([window.reload(), other.reload()]);
      for (const [one, sessions] of both) await sessions.finish(one);
    } finally {
      await other.close();
    }
  });
});
