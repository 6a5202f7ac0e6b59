import type { AgentNode } from "../../protocol/tree.js";
import { ask } from "../loop/ask.js";
import { sizeOf } from "../loop/blocks.js";
import type { RequestLink } from "../loop/link.js";
import type { Answer, ModelPort } from "../model/model.js";
import { searchLimitOf, type ModelRequest } from "../loop/request.js";
import { wellFormed } from "../loop/transcript.js";
import { Requests, type RequestParts } from "./requests.js";

const MAX_TOKENS = 4096;

/** A tool's own request to the model. It is admitted, retried and charged to the agent like any other. */
export type Consult = (agent: AgentNode, request: ModelRequest, signal: AbortSignal) => Promise<Answer>;

export function consultWith(parts: RequestParts, model: ModelPort): Consult {
  return async (agent, request, signal) => {
    const requests = new Requests(parts, agent, signal);
    const host: RequestLink = {
      admit: (size) => requests.admit(size),
      settle: (settlement) => requests.settle(settlement),
      tell: (news) => news.type === "responding" && requests.noteResponse(news.spentForMs),
    };
    const size = {
      promptTokens: sizeOf(request).most,
      maxTokens: MAX_TOKENS,
      cachedTokens: 0,
      aside: true,
      searches: searchLimitOf(request),
    };
    const attempt = await ask({ host, model, signal }, wellFormed(request), size);
    if ("fault" in attempt) throw new Error(attempt.fault.message);
    return attempt.answer;
  };
}
