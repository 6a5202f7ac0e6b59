import * as z from "zod";
import { replayableBlocks, textOf, type ContentBlock } from "../../kernel/model/messages.js";
import type { Answer, ModelRequest } from "../../kernel/model/model.js";
import type { Consult } from "../../kernel/session/model-requests.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";

const MOST_SEARCHES = 5;
const MOST_PAUSES = 3;

/** Models often give an empty list, which the service refuses. */
const domainList = z
  .array(z.string())
  .transform((list) => (list.length > 0 ? list : undefined))
  .optional();

/** The provider searches in a separate request, so that the raw results stay out of the agent's history. */
export function webSearchTool(consult: Consult): HostTool {
  return defineHostTool({
    name: "WebSearch",
    availability: { needs: "hasWebSearch" },
    description: "Search the web. Returns a digest with its sources.",
    input: z.object({
      query: z.string().min(2),
      allowed_domains: domainList,
      blocked_domains: domainList.describe("Not with allowed_domains."),
    }),
    access: () => [{ kind: "search" }],
    subject: ({ query }) => query,
    repeatable: true,
    async run(
      { query, allowed_domains: allowedDomains, blocked_domains: blockedDomains },
      { agent, signal },
    ) {
      if (allowedDomains && blockedDomains)
        throw new Error("Give allowed_domains or blocked_domains, not both.");
      const webSearch = { maxSearches: MOST_SEARCHES, allowedDomains, blockedDomains };
      const task = `Search the web, and give the facts that you find, briefly: ${query}`;
      const content: ContentBlock[] = [];
      const searches: NonNullable<Answer["searches"]> = [];
      for (let pauses = 0; pauses <= MOST_PAUSES; pauses++) {
        const messages: ModelRequest["messages"] = [{ role: "user", content: task }];
        if (content.length > 0) messages.push({ role: "assistant", content: replayableBlocks(content) });
        const answer = await consult(agent, { model: agent.model, messages, webSearch }, signal);
        content.push(...answer.content);
        searches.push(...(answer.searches ?? []));
        if (answer.stopReason !== "pause_turn") break;
      }
      if (searches.every((search) => "error" in search))
        throw new Error(
          `No search was made: ${searches[0]?.error ?? "this endpoint may have no web search"}.`,
        );
      const sources = searches
        .flatMap((search) => ("sources" in search ? search.sources : []))
        .map(({ title, url }) => `- ${title}: ${url}`);
      return {
        text: `${textOf(content)}\n\nSources:\n${[...new Set(sources)].join("\n")}`,
        view: { count: sources.length },
      };
    },
  });
}
