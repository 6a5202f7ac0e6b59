import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { projectRoot } from "../support/scratch.js";

describe("the notices of bundled packages", () => {
  it("hold the text of each package's licence, also if the package has none", () => {
    const text = readFileSync(join(projectRoot, "dist", "THIRD-PARTY-NOTICES.txt"), "utf8");
    const notices = text.split(/^={78}\n/m).slice(1);
    const isWhole = (notice: string) => notice.length > 500;
    for (const notice of notices.filter((one) => !isWhole(one))) {
      const license = /has the text of (.+) under other packages/.exec(notice)?.[1];
      assert.ok(license && notices.some((one) => one.includes(` (${license})\n`) && isWhole(one)), notice);
    }
    assert.match(text, /pi-tui .*\n\nMIT License\n\nCopyright \(c\) .*Mario Zechner\n\nPermission is hereby/);
  });
});
