import type { ContentBlockParam, MessageParam } from "@anthropic-ai/sdk/resources/messages";
import * as z from "zod";
import { textOf } from "../core/agent/blocks.js";
import type { Consult } from "../core/session/consult.js";
import { defineHostTool, type HostTool } from "../core/toolkit/tool.js";

const MOST_SEARCHES = 5;
const MOST_PAUSES = 3;

/** The service searches, in a request of its own, so that pages of results stay out of the agent's history. */
export function webSearchTool(consult: Consult): HostTool {
  return defineHostTool({
    name: "WebSearch",
    description: "Search the web. Returns a digest with its sources.",
    input: z.object({
      query: z.string().min(2),
      allowed_domains: z.array(z.string()).optional(),
      blocked_domains: z.array(z.string()).optional(),
    }),
    access: () => [{ kind: "search" }],
    subject: ({ query }) => query,
    repeatable: true,
    async run({ query, ...domains }, { agent, signal }) {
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
        const messages: MessageParam[] = content.length > 0 ? [task, { role: "assistant", content }] : [task];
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
