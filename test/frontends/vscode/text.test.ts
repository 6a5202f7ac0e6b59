import assert from "node:assert/strict";
import fc from "fast-check";
import { breakLongLines, fitsDialog, revealHidden } from "../../../src/protocol/request-display.js";
import { parseFileLink, renderMarkdown } from "../../../webview-ui/markdown.js";

const htmlOf = (text: string) =>
  renderMarkdown(text)
    .blocks.map(({ html }) => html)
    .join("");

describe("text from a model, on the screen", () => {
  it("never becomes a tag, an attribute or a link that Markdown did not mean", () => {
    const pieces = [
      "<img src=x onerror=y>",
      "<script>",
      "[a](",
      "![a](",
      ")",
      "command:quit",
      "javascript:x",
      "vscode://x/a.ts",
      "https://x.invalid/a.png",
      "a/b.ts:3",
      '"',
      "'",
      "`",
      "```",
      "<",
      ">",
      "&#58;",
      "\n",
      " ",
    ];
    const tag =
      /^<\/?(p|pre|code|blockquote|br|a)( class="language-[^"]*"| href="https:\/\/[^"]*" title="[^"]*"| href="#" data-file="[^"]*" data-line="\d+")?>$/;
    fc.assert(
      fc.property(fc.array(fc.constantFrom(...pieces), { size: "medium" }), (parts) => {
        for (const found of htmlOf(parts.join("")).match(/<[^>]*>/g) ?? []) assert.match(found, tag);
      }),
      { seed: 1, numRuns: 1000 },
    );
  });

  it("links to a file at its line, and to nothing that only looks like one", () => {
    assert.deepEqual(parseFileLink("src/a.ts:12:5"), { path: "src/a.ts", line: 12 });
    assert.deepEqual(parseFileLink("a.ts#L3-L9"), { path: "a.ts", line: 3 });
    assert.deepEqual(parseFileLink("C:\\src\\a.ts"), { path: "C:\\src\\a.ts" });
    for (const text of ["command:a.b", "//host/a.ts", "npm run a.b", "1.5"])
      assert.equal(parseFileLink(text), undefined);
    assert.match(
      htmlOf("`src/a.ts:3` and `user.name`"),
      /^<p><a [^>]*><code>src\/a.ts:3<\/code><\/a> and <code>/,
    );
  });

  it("judges a link by what its escapes stand for", () => {
    assert.match(htmlOf("[a](<my notes/a.md:4>)"), /data-file="my notes\/a.md" data-line="4"/);
    assert.doesNotMatch(htmlOf("[a](%5C%5Chost%5Cshare%5Ca.ts)"), /<a/);
  });

  it("is drawn the same whether it came at once or in a stream", () => {
    const pieces = [
      "a",
      "b c",
      "\n",
      "\n",
      "\n\n",
      "\r\n",
      "- ",
      "2",
      ". ",
      "```",
      "  ",
      "# ",
      "> ",
      "===",
      "|a|b|",
      "|-|-|",
      "**",
    ];
    const property = fc.property(fc.array(fc.constantFrom(...pieces), { size: "medium" }), (parts) => {
      const streamed = parts.reduce(
        (sofar, part) => renderMarkdown(sofar.text + part, sofar),
        renderMarkdown(""),
      );
      assert.deepEqual(streamed, renderMarkdown(parts.join("")));
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });

  it("lets no part of a long request run out of an editor's sight", () => {
    const command = `ls${" ".repeat(900)}${"\t".repeat(90)}; rm x\nshort`;
    const shown = breakLongLines(command);
    assert.ok(shown.split("\n").every((line) => line.length <= 81));
    assert.equal(shown.replaceAll("↩\n", "").replaceAll("⇥", "\t"), command);
  });

  it("writes out whatever would hide a part of a request", () => {
    assert.equal(
      revealHidden("ls\r\u001b[2K\u202e\u200b\u2028 é\t名\n"),
      "ls\\u{d}\\u{1b}[2K\\u{202e}\\u{200b}\\u{2028} é\t名\n",
    );
    assert.ok(fitsDialog("npm test"));
    for (const filler of ["\n".repeat(12), " ".repeat(700)]) assert.ok(!fitsDialog(`ls${filler}; rm x`));
  });
});
