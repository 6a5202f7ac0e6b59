import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { notificationsIn } from "../../../support/dispatching.js";
import { assertTidy, managed, open, remotely, save, settingsFor, there, write } from "../support.js";
import { repository, writeFiles } from "../../../support/scratch.js";
import { call } from "../../../support/stand-in.js";
import { useWindow } from "../../../frontends/vscode/browser/support/window.js";

describe("a remote agent, from the installed .vsix", function () {
  const window = useWindow(this);

  it("uploads once the user agrees in the sidebar, and its change comes back for review", async () => {
    const cloud = await managed(there({ Translate: [[open, write("hola.txt", "hola\n"), save], "Done."] }));
    const home = window.editor.env.SKEIN_HOME;
    writeFiles(home, { "settings.json": JSON.stringify(settingsFor(cloud)) });
    try {
      window.script({
        "Send it away": [
          call("Agent", remotely("Translate")),
          (own) => (notificationsIn(own).length > 0 ? "It is back." : "Waiting."),
        ],
      });
      await window.open(repository());
      await window.setKey();
      await window.dispatch("Send it away");
      await window.sees(/1 file \(1 KB\) would go to/);
      assert.deepEqual(cloud.service.uploads, []);
      await window.sidebar.getByRole("radio", { name: /^Upload/ }).check();
      await window.press("Answer");
      await window.sees(/1 file · /);
      await window.sees("It is back.");
      assertTidy(cloud);
    } finally {
      rmSync(join(home, "settings.json"));
    }
  });
});
