import assert from "node:assert/strict";
import type { EditorModels, EditorPart, EditorRequest } from "../../../src/providers/editor/index.js";
import { spawn } from "../../support/dispatching.js";
import { folder, until } from "../../support/scratch.js";
import { Story, type StoryOptions } from "../../support/session.js";
import { NO_ANTHROPIC } from "./support.js";

type Part = Extract<EditorPart, { type: "text" | "call" }>;
const text = (text: string): Part => ({ type: "text", text });
const call = (name: string, input: object): Part => ({ type: "call", id: "same-id", name, input });
const saidIn = ({ messages }: EditorRequest) => JSON.stringify(messages);
const never = new Promise<never>(() => undefined);

/** The engine's side of the editor's models. The browser test covers the calls to the editor's own API. */
async function onEditorModel(
  reply: (request: EditorRequest, signal: AbortSignal) => AsyncIterable<Part>,
  options: StoryOptions = {},
) {
  const requests: EditorRequest[] = [];
  const models: EditorModels = {
    list: async () => [{ id: "gpt-5", contextTokens: 64_000 }],
    countTokens: async (_model, text) => text.length / 4,
    send: (request, signal) => (requests.push(request), reply(request, signal)),
  };
  const story = await Story.open(() => "Unused.", {
    ...options,
    env: { ...NO_ANTHROPIC, OPENAI_API_KEY: "openai-key-0123456789" },
    editor: { models, unsavedFiles: () => [], diagnostics: async () => [] },
    settings: { model: "vscode:gpt-5", ...options.settings },
  });
  return { story, requests };
}

describe("the editor's models", () => {
  it("serve a worker's agent through the host, with no key in the request, and count in tokens", async () => {
    const cwd = folder({ ".env": "KEY=openai-key-0123456789" });
    const { story, requests } = await onEditorModel(
      async function* (request) {
        const result = request.messages.at(-1)!.parts.find((part) => part.type === "result");
        if (result) yield* [text("Got "), text(result.text)];
        else if (saidIn(request).includes("Begin")) yield call("Agent", spawn("Dig", { model: "haiku" }));
        else yield call("Read", { file_path: ".env" });
      },
      { cwd, allow: ["Read(.env)"] },
    );
    assert.match((await story.finish("Begin")).result, /Got .*Got .*KEY=\[redacted\]/s);
    assert.ok(story.agent("Dig").threadId! > 0);
    assert.deepEqual([...new Set(requests.map(({ model }) => model))], ["gpt-5"]);
    assert.ok(requests.every((request) => !saidIn(request).includes("openai-key")));
    const sent = requests.reduce(
      (sum, { tools, messages }) => sum + JSON.stringify([tools, messages]).length / 4,
      0,
    );
    assert.equal(story.tree.costUsd, 0);
    assert.ok(story.tree.unpricedTokens > sent && story.tree.unpricedTokens < sent + 500);
  });

  it("cannot pass the cap with a reply that never ends", async () => {
    const { story } = await onEditorModel(
      async function* () {
        for (;;) yield text("and so on ".repeat(500));
      },
      { settings: { maxCostUsd: 0.2 } },
    );
    assert.equal((await story.finish("Begin")).status, "paused");
    assert.ok(story.tree.unpricedTokens > 10_000 && story.tree.unpricedTokens <= 40_000);
  });

  it("are cancelled by Stop, even if the extension then says nothing", async () => {
    let cancelled: AbortSignal | undefined;
    const { story } = await onEditorModel(async function* (_request, signal) {
      cancelled = signal;
      yield await never;
    });
    await story.say("Begin");
    await until(() => cancelled);
    await story.finish(() => story.session.send({ type: "stop" }));
    assert.deepEqual([cancelled!.aborted, story.tree.attempts], [true, []]);
  });

  it("are tried again after a rate limit or a stall, but not after the user has refused consent", async () => {
    const steps = [
      new Error("Rate limit exceeded"),
      never,
      Object.assign(new Error("No."), { code: "NoPermissions" }),
    ];
    const { story, requests } = await onEditorModel(
      async function* () {
        const step = await steps.shift();
        if (step) throw step;
        yield text("Done.");
      },
      { settings: { streamIdleMs: 50 } },
    );
    assert.match((await story.finish("Begin")).result, /may not use the editor's model gpt-5/);
    assert.equal(requests.length, 3);
    assert.equal((await story.finish(() => story.session.send({ type: "resume" }))).result, "Done.");
  });

  it("are named when the user asks for one that is not there", async () => {
    await assert.rejects(
      onEditorModel(() => assert.fail(), { settings: { model: "vscode:gpt5" } }),
      /no language model gpt5\. It has gpt-5\./,
    );
  });
});
