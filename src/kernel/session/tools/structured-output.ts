import * as z from "zod";
import { entriesOf } from "../../loop/entries.js";
import type { Transcripts } from "../../loop/transcript.js";
import { commandsRun, faultInVerdict } from "../verdicts.js";
import type { Journal } from "../../journal/journal.js";
import { defineHostTool, type HostTool } from "../../tools/tool.js";

const check = z.object({
  command: z.string().describe("Exactly as you ran it."),
  passed: z.boolean(),
  finding: z.string().describe("What it showed, in a line."),
});

export function structuredOutputTool(journal: Journal, transcripts: Transcripts): HostTool {
  return defineHostTool({
    name: "StructuredOutput",
    description:
      "Give data with your report: a verdict and its checks, or the fields that your brief asks for.",
    input: z.looseObject({
      verdict: z.enum(["PASS", "FAIL", "PARTIAL"]).optional(),
      checks: z.array(check).optional(),
    }),
    access: () => [],
    subject: ({ verdict }) => verdict ?? "",
    repeatable: true,
    async run(input, { agent: { agentId, owesVerdict } }) {
      const { verdict, checks = [], ...fields } = input;
      if (verdict === undefined && owesVerdict)
        throw new Error('Give a "verdict" of PASS, FAIL or PARTIAL, and your "checks".');
      if (verdict !== undefined) {
        const { records } = await transcripts.read(agentId);
        const fault = faultInVerdict({ verdict, checks }, commandsRun(records.flatMap(entriesOf)));
        if (fault) throw new Error(fault);
        journal.record({ type: "agent.verdict", agentId, verdict, checks });
      }
      const data = verdict === undefined ? input : fields;
      if (Object.keys(data).length > 0)
        journal.record({ type: "agent.output", agentId, json: JSON.stringify(data) });
      return { text: "Recorded. It goes with your report, so end with a short one." };
    },
  });
}
