import assert from "node:assert/strict";
import { resultsOf } from "../../support/dispatching.js";
import { messageIn, recordings, signaturesIn, type Exchange } from "../../support/recordings.js";
import { Story } from "../../support/session.js";
import { assertNoRejections, blocks, call, httpError, recorded, stopWith } from "../../support/stand-in.js";

/** Skein always streams, so the stand-in streams a reply that was recorded whole. */
const replay = ({ stream, message }: Exchange) =>
  stream === undefined ? [blocks(...message.content), stopWith(message.stop_reason)] : recorded(stream);
const modelTurns = (messages: any[]) =>
  messages.filter(({ role }) => role === "assistant").map(({ content }) => content);

describe("Skein against recordings of the real service", () => {
  it("reads every reply, and sends its blocks back unchanged, after a resume too", async function () {
    const exchanges = recordings(this).filter(({ status }) => status === 200);
    const story = await Story.open(({ turns }) => (exchanges[turns] ? replay(exchanges[turns]) : "Done."), {
      api: { signatures: signaturesIn(exchanges) },
    });
    const replies = exchanges.map(messageIn);
    for (const { content } of replies.filter(({ stop_reason }) => stop_reason === "end_turn")) {
      const { status, result } = await story.finish("Go on");
      assert.deepEqual([status, result], ["completed", content.map(({ text }: any) => text ?? "").join("")]);
    }
    await story.reopen();
    assert.equal((await story.finish("Go on")).result, "Done.");

    assertNoRejections(story.api);
    const sentBack = modelTurns(story.api.requests.at(-1)!.messages);
    assert.equal(sentBack.length, 11);
    assert.deepEqual(
      sentBack,
      replies.map(({ content }) => content),
    );
    // Where the recording goes on, the service is known to have accepted these very turns.
    const accepted = exchanges.flatMap(({ request }, at) =>
      modelTurns(request.messages).map((turn) => [sentBack[at - 1], turn]),
    );
    assert.equal(accepted.length, 3);
    for (const [ours, theirs] of accepted) assert.deepEqual(ours, theirs);

    const charged = story.all("request.ended");
    for (const [at, { usage }] of replies.entries()) {
      if (exchanges[at]!.stream === undefined) continue;
      const { inputTokens, outputTokens, webSearches = 0 } = charged[at]!.usage!;
      assert.deepEqual(
        [inputTokens, outputTokens, webSearches],
        [usage.input_tokens, usage.output_tokens, usage.server_tool_use?.web_search_requests ?? 0],
      );
    }
  });

  it("makes WebSearch's digest and sources of a real search", async function () {
    const search = recordings(this).find(({ name }) => name.includes("web_search"))!;
    const story = await Story.run(
      "Begin",
      (request) => {
        if (request.tools.includes("web_search")) return replay(search);
        return request.turns === 0 ? call("WebSearch", { query: "weather" }) : resultsOf(request);
      },
      { allow: ["WebSearch"] },
    );
    const { content } = messageIn(search);
    const pages = content.flatMap((block: any) => (Array.isArray(block.content) ? block.content : []));
    assert.ok(pages.length > 0 && pages.every(({ url }: any) => story.end.result.includes(url)));
    assert.ok(story.end.result.includes(content.at(-1).text));
  });

  it("does not ask for the effort that the service refused, and shows such a refusal's words", async function () {
    const { request, status, message } = recordings(this).find(({ status }) => status !== 200)!;
    const story = await Story.run("Begin", () => httpError(status, message.error), {
      settings: { model: request.model, effort: request.output_config.effort },
    });
    assert.deepEqual(
      story.api.requests.map(({ body }) => body.output_config),
      [undefined],
    );
    assert.ok(story.end.status === "failed" && story.end.result.includes(message.error.message));
  });
});
