import { randomUUID } from "node:crypto";
import { homesOf } from "../../../features/config/index.js";
import { sendToSession } from "../../../features/messaging/index.js";
import type { CommandContext } from "../common/flags.js";

export async function send({
  args: [id = "", text = ""],
  flags,
  out,
}: CommandContext<{ to?: string }>): Promise<void> {
  const note = { id: randomUUID(), from: "terminal", to: flags.to, text };
  const result = await sendToSession(homesOf(process.env).skeinHome, id.replace(/^uds:/, ""), note);
  if (flags.json) out.json({ result });
  else out.say(result);
}
