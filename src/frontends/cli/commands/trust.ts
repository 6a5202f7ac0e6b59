import { readSetup, trustFolder } from "../../../features/config/index.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { describeWithheld } from "../session/trust-prompt.js";

export async function trust({ flags, out }: CommandContext<{ revoke?: boolean }>): Promise<void> {
  const options = projectOptions(flags);
  const trusted = !flags.revoke;
  const { withheld } = await readSetup({ ...options, trust: false }, true);
  await trustFolder(options, trusted);
  if (flags.json) return out.json({ folder: options.cwd, trusted });
  out.say(`${options.cwd} is ${trusted ? "now" : "no longer"} trusted.`);
  if (withheld.length > 0) out.say(trusted ? "These take effect:" : "These are withheld:");
  out.print(withheld.map((one) => describeWithheld(one, options.cwd)));
}
