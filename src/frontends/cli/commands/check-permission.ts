import { checkPermission } from "../../../app/index.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { sanitize } from "../screen/sanitize.js";

const STYLES = { allow: "green", ask: "yellow", deny: "red" } as const;

export async function check({ flags, args: [tool = "", input = ""], out }: CommandContext): Promise<void> {
  const { decision, reason } = await checkPermission(projectOptions(flags), tool, input);
  if (flags.json) out.json({ decision, reason });
  else out.print([`${out.paint(STYLES[decision], decision)}: ${sanitize(reason)}`]);
}
