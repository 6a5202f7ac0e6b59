import { labelOf, type AgentNode, type Tree } from "../../../../protocol/tree.js";
import { describeCounts, describeLeft, workflowProgress } from "../../../../protocol/workflow.js";
import { revealHidden } from "../../../../protocol/request-display.js";
import type { Page } from "../ui/pager.js";
import { breakLines, paragraph, type Look } from "../ui/text.js";

/** A job as it is now: its phases, what it has logged, its result and its script. */
export function jobPage(tree: Tree, job: AgentNode): Page {
  const progress = workflowProgress(tree, job.agentId);
  const phases =
    progress?.phases.map((phase) => `${phase.title || "No phase"}: ${describeCounts(phase)}`) ?? [];
  const parts = {
    [labelOf(job)]: progress?.run.description ?? job.brief,
    Progress: [...phases, (progress && describeLeft(progress)) ?? ""].join("\n").trim(),
    Log: progress?.run.log.join("\n"),
    Result: job.end?.result,
  };
  const draw = (look: Look): string[][] => {
    const section = (title: string, lines: string[]): string[] => [
      ...paragraph(title, look, "bold"),
      ...lines,
      "",
    ];
    return [
      ...Object.entries(parts).flatMap(([title, text]) =>
        text ? [section(title, paragraph(text, look))] : [],
      ),
      ...(progress ? [section("Script", breakLines(revealHidden(progress.run.script), look.width))] : []),
    ];
  };
  return { title: labelOf(job), section: "section", draw };
}
