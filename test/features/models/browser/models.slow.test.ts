import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createVSIX } from "@vscode/vsce";
import { useWindow } from "../../../frontends/vscode/browser/support/window.js";
import { fork } from "../../../support/dispatching.js";
import { folder, repository, until } from "../../../support/scratch.js";
import {
  assertNoRejections,
  byPrompt,
  call,
  httpError,
  standIn,
  type StandIn,
} from "../../../support/stand-in.js";
import { modelsOf } from "../support.js";

const PICKER = { x: 330, y: 0, width: 620, height: 480 };

async function modelExtension() {
  const manifest = {
    name: "test-models",
    publisher: "test",
    version: "1.0.0",
    engines: { vscode: "^1.104.0" },
    main: "main.cjs",
    files: ["main.cjs"],
    activationEvents: ["onStartupFinished"],
    contributes: {
      languageModelChatProviders: [{ vendor: "test-vendor", displayName: "Test" }],
      configuration: { properties: { "testModels.url": { type: "string" } } },
    },
  };
  const cwd = folder({
    "package.json": JSON.stringify(manifest),
    "main.cjs": readFileSync(new URL("model-extension.cjs", import.meta.url)),
  });
  const packagePath = join(folder(), "test-models.vsix");
  await createVSIX({
    cwd,
    packagePath,
    dependencies: false,
    allowMissingRepository: true,
    skipLicense: true,
  });
  return packagePath;
}

describe("a user with no key", function () {
  const window = useWindow(this);
  const dir = repository({ "greeting.txt": "hello\n" });
  const script = byPrompt({
    "Shout the greeting": [
      call("Agent", fork("Use capitals", { isolation: "worktree" })),
      "Forked.",
      "It is ready.",
    ],
    "Use capitals": [
      call("Read", { file_path: "greeting.txt" }),
      call("Write", { file_path: "greeting.txt", content: "HELLO\n" }),
      "Capitals are in.",
    ],
    "Say more": [(_own, { model }) => (model === "scribe" ? httpError(403) : "More, from the server.")],
  });
  let behindEditor: StandIn;
  let server: StandIn;
  const rows = () => window.quickInput.locator(".monaco-list-row");

  before(async () => {
    behindEditor = await standIn(script);
    server = await standIn(script, { dialect: "vllm", models: ["coder:7b"], contextWindow: 32_000 });
    await window.editor.install(await modelExtension());
    window.editor.configure({ "testModels.url": behindEditor.url });
    await window.open(dir);
    await window.run("Skein: Remove API Key");
  });

  it("is offered the editor's models that can call tools, beside keys and local servers", async () => {
    await window.sees("This editor has 1 language model");
    await window.inspect("no-model");
    await window.press("Choose Model…");
    await rows().filter({ hasText: "vscode:scribe" }).getByText("no known price · 64k context").waitFor();
    const shown = (await rows().allInnerTexts()).join("\n");
    assert.match(shown, /OpenAI…[^]*Ollama…/);
    assert.doesNotMatch(shown, /talker/);
    await window.picture("model-picker", PICKER);
    await window.pick("vscode:scribe");
    await window.sidebar.getByText("Skein needs an API key").waitFor({ state: "hidden" });
    assert.equal(await window.sidebar.getByLabel("Model").inputValue(), "vscode:scribe");
  });

  it("dispatches a task on one, whose fork reaches it from a worker, and lands the result", async () => {
    await window.dispatch("Shout the greeting");
    await window.seesEnd("It is ready.");
    await window.press("Land…");
    await window.pick("Land in the Working Tree");
    await window.sees(/Landed 1 file in the working tree/);
    assert.equal(readFileSync(join(dir, "greeting.txt"), "utf8"), "HELLO\n");
    assertNoRejections(behindEditor);
    assert.deepEqual([modelsOf(behindEditor), behindEditor.requests.length], [["scribe"], 6]);
    await window.inspect("editor-model-landed");
  });

  it("moves the session to a server of their own when the editor's quota runs out", async () => {
    await window.write("Say more");
    await window.sidebar
      .getByRole("group", { name: "Failure" })
      .getByText(/quota of the editor's model/)
      .waitFor();
    assert.equal(await window.sidebar.getByRole("button", { name: "Set API Key" }).count(), 0);
    await window.inspect("editor-model-blocked");
    await window.press("Change Model…");
    await window.search("Another Server");
    await window.answer("Connect to a Server", server.url.replace("http://", ""));
    await rows().getByText("free · 32k context").waitFor();
    await window.pick("local:coder:7b");
    await until(async () => (await window.sidebar.getByLabel("Model").inputValue()) === "local:coder:7b");
    await window.press("Retry");
    await window.seesEnd("More, from the server.");
    assert.match(server.requests[0]!.raw, /Shout the greeting/);
    const { providers } = JSON.parse(
      readFileSync(join(window.editor.env.SKEIN_HOME, "settings.json"), "utf8"),
    );
    assert.deepEqual(providers, { local: { api: "openai-chat", baseUrl: `${server.url}/v1`, free: true } });
  });

  it("has a pasted key saved under its own provider, and is asked whose it is if that is unclear", async () => {
    await window.setKey("sk-proj-made-up-0123456789");
    await window.statusBar.getByText("Skein's key is saved for OpenAI").waitFor();
    await window.run("Skein: Set API Key");
    await window.answer("Set API Key", "sk-made-up-0123456789");
    await window.pick("DeepSeek");
    await window.statusBar.getByText("Skein's key is saved for DeepSeek").waitFor();
    await window.run("Skein: Remove API Key");
    await window.pick("OpenAI");
    await window.statusBar.getByText("Skein's key is removed for OpenAI").waitFor();
    await window.run("Skein: Remove API Key");
    await window.statusBar.getByText("Skein's key is removed for DeepSeek").waitFor();
  });

  // The next file's window shares this home, and must not try the server.
  after(() => window.editor && rmSync(join(window.editor.env.SKEIN_HOME, "settings.json"), { force: true }));
});
