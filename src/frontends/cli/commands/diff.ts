import { openGit, patchOf, reviewBranches } from "../../../app/index.js";
import { patchBetween } from "../../../platform/git/changes.js";
import { plural } from "../../../protocol/format.js";
import { describeReview } from "../../../protocol/review.js";
import { EXIT, type ExitCode } from "../common/exit.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import type { Style } from "../screen/output.js";
import { exactLine } from "../screen/sanitize.js";
import { describeFile } from "./land.js";

interface DiffFlags {
  stat?: boolean;
  pr?: boolean;
  include?: string[];
}

const STYLES: Record<string, Style> = { "+": "green", "-": "red", "@": "cyan" };

export async function diff({ flags, args, out, err }: CommandContext<DiffFlags>): Promise<ExitCode> {
  const project = projectOptions(flags);
  const branches = args.length > 0 ? args : undefined;
  const review = await reviewBranches(project, { branches, toBranch: flags.pr, include: flags.include });
  const { base, tip, files, conflicts } = review;
  const code = conflicts.length > 0 ? EXIT.failed : EXIT.completed;
  if (flags.json) {
    out.json({ ...review, patch: flags.stat ? undefined : await patchOf(project, review) });
    return code;
  }

  if (flags.stat) {
    for (const file of files) {
      const counts = file.added === undefined ? "binary" : `+${file.added} -${file.removed}`;
      out.say(`${describeFile(file)}  ${counts}`);
    }
  } else if (out.isTerminal) {
    let isHeader = false;
    const lines = (await patchOf(project, review)).split(/\r?\n/).slice(0, -1);
    out.print(
      lines.map((line) => {
        isHeader = line.startsWith("diff --git ") || (isHeader && !line.startsWith("@@"));
        const style = isHeader ? "bold" : STYLES[line.charAt(0)];
        // A reviewer must see a control character, so it is escaped and not removed.
        return style ? out.paint(style, exactLine(line)) : exactLine(line);
      }),
    );
  } else {
    // A file or a pipe gets the exact bytes, so that `git apply` gives what a landing would.
    out.stream.write(await patchBetween(await openGit(project), base, tip, true));
  }

  for (const line of describeReview(review)) err.say(line, "yellow");
  if (files.length === 0) err.say("There is nothing new to land.");
  else if (conflicts.length === 0)
    err.say(`${plural(files.length, "file")} would land from ${review.branches.join(", ")}.`, "dim");
  return code;
}
