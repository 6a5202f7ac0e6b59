import * as z from "zod";
import type { Questions } from "../questions.js";
import { defineHostTool, type HostTool } from "../../tools/tool.js";

const question = z.object({
  question: z.string().min(1),
  options: z.array(z.object({ label: z.string().min(1), description: z.string().optional() })).max(6),
  multiSelect: z.boolean().optional(),
});

export function askUserQuestionTool(questions: Questions): HostTool {
  return defineHostTool({
    name: "AskUserQuestion",
    availability: { coordinator: "any-mode", subagents: "none", needs: "canAsk" },
    description:
      "Put a choice to the user, when it is theirs to make and a wrong guess would be costly. They may also answer in their own words.",
    input: z.object({ questions: z.array(question).min(1).max(4) }),
    access: () => [],
    subject: (input) => input.questions[0]?.question ?? "",
    repeatable: true,
    ordered: true,
    async run(input, { agent: { agentId }, signal }) {
      if (!questions.canAsk)
        throw new Error(
          "Nobody is there to answer. Make the sensible choice, and say which in your last message.",
        );
      const lines: string[] = [];
      for (const { question: title, options, multiSelect } of input.questions) {
        const answers = await questions.ask({ agentId, title, options, multiSelect }, signal);
        lines.push(
          `${title}\n${answers.length > 0 ? `Answer: ${answers.join("; ")}` : "The user did not answer."}`,
        );
      }
      return { text: lines.join("\n\n") };
    },
  });
}
