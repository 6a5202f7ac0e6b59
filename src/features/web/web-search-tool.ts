import type { ContentBlockParam, MessageParam } from "@anthropic-ai/sdk/resources/messages";
import * as z from "zod";
import { returnable, textOf } from "../../kernel/loop/blocks.js";
import type { Consult } from "../../kernel/session/model-requests.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";

const MOST_SEARCHES = 5;
const MOST_PAUSES = 3;

/** Models often give an empty list, which the service refuses. */
const domainList = z
  .array(z.string())
  .transform((list) => (list.length > 0 ? list : undefined))
  .optional();

/** The service searches, in a request of its own, so that pages of results stay out of the agent's history. */
export function webSearchTool(consult: Consult): HostTool {
  return defineHostTool({
    name: "WebSearch",
    description: "Search the web. Returns a digest with its sources.",
    input: z.object({
      query: z.string().min(2),
      allowed_domains: domainList,
      blocked_domains: domainList.describe("Not with allowed_domains."),
    }),
    access: () => [{ kind: "search" }],
    subject: ({ query }) => query,
    repeatable: true,
    async run({ query, ...domains }, { agent, signal }) {
      if (domains.allowed_domains && domains.blocked_domains)
        throw new Error("Give allowed_domains or blocked_domains, not both.");
      const search = {
        type: "web_search_20260318",
        name: "web_search",
        max_uses: MOST_SEARCHES,
        ...domains,
      } as const;
      const task: MessageParam = {
        role: "user",
        content: `Search the web, and give the facts that you find, briefly: ${query}`,
      };
      const content: ContentBlockParam[] = [];
      for (let pauses = 0; pauses <= MOST_PAUSES; pauses++) {
        const messages: MessageParam[] =
          content.length > 0 ? [task, { role: "assistant", content: returnable(content) }] : [task];
        const answer = await consult(
          agent,
          { model: agent.model, tools: [{ ...search, allowed_callers: ["direct"] }], messages },
          signal,
        );
        content.push(...answer.content);
        if (answer.stopReason !== "pause_turn") break;
      }
      const results = content.flatMap((block) =>
        block.type === "web_search_tool_result" ? [block.content] : [],
      );
      const sources = results.flatMap((result) =>
        Array.isArray(result) ? result.map(({ title, url }) => `- ${title}: ${url}`) : [],
      );
      if (!results.some(Array.isArray)) {
        const [failure] = results;
        throw new Error(
          `No search was made: ${failure && "error_code" in failure ? failure.error_code : "this endpoint may have no web search"}.`,
        );
      }
      return {
        text: `${textOf(content)}\n\nSources:\n${[...new Set(sources)].join("\n")}`,
        view: { count: sources.length },
      };
    },
  });
}
