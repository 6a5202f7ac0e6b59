import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import {
  chmodSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  type ReadStream,
} from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { readChunks } from "../../../src/features/files/disk.js";
import { Page } from "../../../src/features/files/read-tool.js";
import { replaceText } from "../../../src/features/files/replace-text.js";
import type { Settings } from "../../../src/kernel/setup/settings.js";
import { folder, writeFiles } from "../../support/scratch.js";
import { fileBench } from "../../support/tool-bench.js";

function project(files: Record<string, string | Buffer>, settings: Partial<Settings> = {}) {
  const cwd = folder(files);
  const { call, known } = fileBench({ cwd }, settings);
  return {
    cwd,
    call,
    known,
    bytes: (path: string) => readFileSync(join(cwd, path)),
    read: (file_path: string, more = {}) => call("Read", { file_path, ...more }),
    edit: (file_path: string, old_string: string, new_string: string, more = {}) =>
      call("Edit", { file_path, old_string, new_string, ...more }),
  };
}

async function edited(content: string | Buffer, from: string, to: string, more = {}) {
  const { read, edit, bytes } = project({ f: content });
  await read("f");
  await edit("f", from, to, more);
  return bytes("f");
}

function png(width: number) {
  const image = Buffer.from("89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489", "hex");
  image.writeUInt32BE(width, 16);
  return image;
}

describe("Read", () => {
  it("leaves no file open when it is stopped before it begins", async () => {
    const stream = readChunks(join(folder({ f: "text" }), "f"), AbortSignal.abort()) as ReadStream;
    let wasOpened = false;
    stream.on("open", () => (wasOpened = true)).on("error", () => undefined);
    await new Promise<void>((resolve) => stream.on("close", resolve));
    // Otherwise the file opens after the stream has closed, and nothing closes it.
    assert.deepEqual({ wasOpened, fd: (stream as any).fd }, { wasOpened: true, fd: null });
  });

  it("numbers the lines, the same with a BOM and CRLF as without", async () => {
    const { read } = project({ clean: "één\n\nthree", saved: "\uFEFFéén\r\n\r\nthree\r\n" });
    assert.equal((await read("clean")).text, "1\téén\n2\t\n3\tthree");
    assert.equal((await read("saved")).text, "1\téén\n2\t\n3\tthree");
  });

  it("gives a part, and says where to go on", async () => {
    const { read } = project({ f: "a\nb\nc\nd\n" });
    assert.equal(
      (await read("f", { offset: 2, limit: 2 })).text,
      "2\tb\n3\tc\n[There is more. Go on with offset 4.]",
    );
    assert.equal((await read("f", { offset: 4, limit: 1 })).text, "4\td");
    await assert.rejects(read("f", { offset: 9 }), /only 4 lines/);
  });

  it("stays within the output limits, on many lines and on one huge line", async () => {
    const files = {
      many: "x\n".repeat(5000),
      wide: `${"é".repeat(300)}\n`.repeat(500),
      huge: `${"é".repeat(6e6)}\nend`,
    };
    const { read } = project(files);
    assert.equal((await read("many")).text.split("\n").length, 2000);
    assert.ok(Buffer.byteLength((await read("wide")).text) <= 50 * 1024);
    assert.match((await read("huge")).text, /^1\té{2500} \[the rest of this line is left out\]\n2\tend$/);
  });

  it("finds the same lines wherever the chunks break", () => {
    const pieces = fc.array(fc.string({ unit: fc.constantFrom("a", "é", "\n", "\r") }));
    const linesOf = (chunks: string[]) => {
      const page = new Page(2, 5, 1000);
      for (const chunk of chunks) page.add(chunk);
      page.finish();
      return [page.lines, page.hasMore];
    };
    fc.assert(
      fc.property(pieces, (chunks) => assert.deepEqual(linesOf(chunks), linesOf([chunks.join("")]))),
      { seed: 1 },
    );
  });

  it("names what it cannot read, and does not wait on a FIFO", async () => {
    const { cwd, read } = project({ "dir/a": "", wide: Buffer.from("\uFEFFtext", "utf16le") });
    execFileSync("mkfifo", [join(cwd, "pipe")]);
    await assert.rejects(read("pipe"), /device, pipe or socket/);
    await assert.rejects(read("dir"), /is a folder/);
    await assert.rejects(read("none"), /does not exist/);
    await assert.rejects(read("wide"), /UTF-16/);
    assert.equal((await read("dir/a")).text, "The file is empty.");
  });

  it("attaches images and PDFs by what they hold, and refuses what the service would", async () => {
    const { read } = project({
      "a.JPG": png(1),
      "b.pdf": "%PDF-1.4\n",
      "lfs.png": "version 1",
      "wide.png": png(9000),
    });
    const source = { type: "base64", media_type: "image/png", data: png(1).toString("base64") };
    assert.deepEqual((await read("a.JPG")).attachments, [{ type: "image", source }]);
    assert.equal((await read("b.pdf")).attachments?.[0]?.type, "document");
    assert.equal((await read("lfs.png")).text, "1\tversion 1");
    await assert.rejects(read("wide.png"), /8000 pixels/);
  });
});

describe("Edit", () => {
  it("keeps CRLF, also in the lines that it adds", async () => {
    assert.equal(String(await edited("a\r\nb\r\nc\r\n", "b", "B")), "a\r\nB\r\nc\r\n");
    assert.equal(String(await edited("a\r\nb\r\nc", "b\nc", "x\ny\nz\n")), "a\r\nx\r\ny\r\nz\r\n");
  });

  it("keeps each line's own ending in a mixed file, unless the edit names a CR", async () => {
    assert.equal(String(await edited("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD")), "A\r\nb\nc\r\nD\n");
    assert.equal(String(await edited("a\r\nb\r\n", "\r\n", "\n", { replace_all: true })), "a\nb\n");
  });

  it("keeps a BOM, and bytes that are not UTF-8", async () => {
    assert.equal(String(await edited("\uFEFFé $&", "é", "è $1 $&")), "\uFEFFè $1 $& $&");
    assert.deepEqual(
      await edited(Buffer.from("café = 1", "latin1"), "1", "2"),
      Buffer.from("café = 2", "latin1"),
    );
  });

  it("does to a CRLF file just what it does to its LF twin", () => {
    const text = (minLength = 0) =>
      fc.string({ unit: fc.constantFrom("a", "b", "é", "è", "\n"), minLength, maxLength: 6 });
    const property = fc.property(text(), text(1), text(), text(), (before, from, after, to) => {
      const file = `${before}${from}\n${after}`;
      for (const save of [(lf: string) => lf, (lf: string) => lf.replaceAll("\n", "\r\n")]) {
        const { content } = replaceText(Buffer.from(save(file)), { from, to, all: true, maxBytes: 1000 });
        assert.equal(String(content), save(file.replaceAll(from, to)));
      }
    });
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });

  it("keeps the mode and a symlink, leaves nothing behind, and shows a diff", async () => {
    const { cwd, read, edit, bytes } = project({ "run.sh": "one\ntwo\n" });
    chmodSync(join(cwd, "run.sh"), 0o775);
    symlinkSync("run.sh", join(cwd, "link"));
    await read("link");
    const { view } = await edit("link", "two", "2");
    assert.equal(String(bytes("run.sh")), "one\n2\n");
    assert.equal(statSync(join(cwd, "run.sh")).mode & 0o777, 0o775);
    assert.ok(lstatSync(join(cwd, "link")).isSymbolicLink());
    assert.deepEqual(readdirSync(cwd).sort(), ["link", "run.sh"]);
    assert.match(view?.diff ?? "", /^--- .*\n\+\+\+ .*\n@@ -1,2 \+1,2 @@\n one\n-two\n\+2\n$/);
    assert.equal(view?.line, 2);
  });

  it("says what to do about each edit that it refuses, and changes nothing", async () => {
    const { cwd, read, edit, bytes } = project(
      { f: "\taaa x x\n", big: "x".repeat(101) },
      { maxEditBytes: 100 },
    );
    await assert.rejects(edit("f", "aaa", "b"), /have not read/);
    await read("f");
    await assert.rejects(edit("f", "zzz", "b"), /not in the file. Read the file again/);
    await assert.rejects(edit("f", "  aaa", "b"), /white space/);
    await assert.rejects(edit("f", "1\t\taaa", "b"), /line numbers/);
    await assert.rejects(edit("f", "x", "y"), /2 times.*replace_all/);
    await assert.rejects(edit("f", "aa", "b"), /2 times/);
    await assert.rejects(edit("f", "x", "x"), /the same/);
    await assert.rejects(edit("f", "", "x"), /is empty/);
    await assert.rejects(edit("f", "aaa", "b".repeat(100)), /maxEditBytes/);
    await assert.rejects(edit("big", "x", "y"), /maxEditBytes/);
    await assert.rejects(edit("none", "x", "y"), /does not exist/);
    assert.equal(String(bytes("f")), "\taaa x x\n");
    writeFiles(cwd, { f: "\taaa y y\n" });
    await assert.rejects(edit("f", "aaa", "b"), /changed since you read it/);
  });

  it("lets a fork edit its worktree's copy of what its parent read, by the parent's path", async () => {
    const parent = project({ same: "a", other: "a" });
    await Promise.all([parent.read("same"), parent.read("other")]);
    const path = folder({ same: "a", other: "a, changed" });
    const fork = fileBench(
      { cwd: path, worktree: { path, copyOf: [parent.cwd] } },
      {},
      new Map(parent.known),
    );
    const edit = (name: string, old_string: string, new_string: string) =>
      fork.call("Edit", { file_path: join(parent.cwd, name), old_string, new_string });
    await edit("same", "a", "b");
    await edit("same", "b", "c");
    assert.deepEqual([readFileSync(join(path, "same"), "utf8"), String(parent.bytes("same"))], ["c", "a"]);
    await assert.rejects(edit("other", "a,", "b,"), /changed since/);
  });
});

describe("Write", () => {
  it("creates a file and its folders, which can then be edited", async () => {
    const { call, edit, bytes } = project({});
    await call("Write", { file_path: "a/b/c.txt", content: "one\n" });
    await edit("a/b/c.txt", "one", "two");
    assert.equal(String(bytes("a/b/c.txt")), "two\n");
  });

  it("replaces only a file that was read, and keeps its BOM and CRLF", async () => {
    const { call, read, bytes } = project({ f: "\uFEFFa\r\n" });
    await assert.rejects(call("Write", { file_path: "f", content: "b\nc\n" }), /have not read/);
    await read("f");
    await call("Write", { file_path: "f", content: "b\nc\n" });
    assert.equal(String(bytes("f")), "\uFEFFb\r\nc\r\n");
  });

  it("does not replace a link that leads nowhere", async () => {
    const { cwd, call } = project({});
    symlinkSync("gone", join(cwd, "link"));
    await assert.rejects(call("Write", { file_path: "link", content: "x" }), /link's target/);
  });
});

describe("notebooks", () => {
  const outputs = [{ text: ["1\n"] }, { data: { "image/png": png(1).toString("base64") } }];
  const cells = [
    { cell_type: "markdown", id: "intro", metadata: { scale: "ONE" }, source: ["# Title"] },
    { cell_type: "code", execution_count: 3, id: "sum", metadata: {}, outputs, source: "print(1)" },
  ];
  const print = (cells: object[]) =>
    `${JSON.stringify({ cells, nbformat: 4, nbformat_minor: 5 }, null, 1).replace('"ONE"', "1.0")}\n`;

  async function notebook() {
    const { read, call, bytes } = project({ "n.ipynb": print(cells) });
    const edit = (input: object) => call("NotebookEdit", { notebook_path: "n.ipynb", ...input });
    return { shown: await read("n.ipynb"), edit, text: () => String(bytes("n.ipynb")) };
  }

  it("are read as cells, with their outputs", async () => {
    const { text, attachments } = (await notebook()).shown;
    assert.equal(
      text,
      "[markdown cell, id intro]\n# Title\n\n[code cell, id sum]\nprint(1)\n[output]\n1\n[image 1]",
    );
    assert.equal(attachments?.length, 1);
  });

  it("lose a replaced cell's outputs, and keep every other byte", async () => {
    const { edit, text } = await notebook();
    await edit({ cell_id: "sum", new_source: "a\nb" });
    assert.equal(
      text(),
      print([cells[0]!, { ...cells[1], execution_count: null, outputs: [], source: ["a\n", "b"] }]),
    );
  });

  it("take new cells, change a cell's type, and lose cells", async () => {
    const { edit, text } = await notebook();
    const now = () =>
      JSON.parse(text()).cells.map((cell: any) => [cell.cell_type, cell.source[0], cell.outputs]);
    await edit({ edit_mode: "insert", new_source: "first" });
    await edit({ edit_mode: "insert", cell_id: "sum", new_source: "last" });
    await edit({ cell_id: "sum", cell_type: "markdown", new_source: "prose" });
    await edit({ edit_mode: "delete", cell_id: "intro" });
    assert.deepEqual(now(), [
      ["code", "first", []],
      ["markdown", "prose", undefined],
      ["code", "last", []],
    ]);
    await assert.rejects(edit({ cell_id: "intro", new_source: "" }), /must be one of: .*sum/);
  });
});
