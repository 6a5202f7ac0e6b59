import { relative } from "node:path";
import { readSetup, trustFolder } from "../../../features/config/index.js";
import type { ProjectOptions, Withheld } from "../../../kernel/setup/setup.js";
import { exactLine } from "../screen/sanitize.js";
import { choose, type Dialog } from "./ask-user.js";

export function describeWithheld({ file, line, what }: Withheld, cwd: string): string {
  return exactLine(`  ${what} (${relative(cwd, file)}${line ? `:${line}` : ""})`);
}

/** Asks whether to trust the folder. Returns undefined without asking if no setting is being withheld. */
export async function askForTrust(dialog: Dialog, options: ProjectOptions): Promise<boolean | undefined> {
  const { withheld } = await readSetup(options);
  if (withheld.length === 0) return undefined;
  const { screen } = dialog;
  screen.say(`Do you trust the authors of ${options.cwd}? Its files ask for:`, "bold");
  screen.print(withheld.map((one) => describeWithheld(one, options.cwd)));
  screen.say("Hooks and MCP servers run with your rights.", "dim");
  screen.print(["  y  trust it for this run", "  a  always trust it", "  n  run without these"]);
  const word = await choose(dialog, ["yes", "always", "no"]);
  if (word === "always") await trustFolder(options);
  return word === "yes" || word === "always";
}
