import { readTranscript } from "../../../app/index.js";
import type { CommandContext } from "../common/flags.js";
import { drawTranscript } from "../conversation/views/entries.js";
import { sanitizeStyled } from "../screen/sanitize.js";

/** Prints an agent's conversation, with nothing folded. The session may be open elsewhere. */
export async function show({ args: [id = "", name], flags, out }: CommandContext): Promise<void> {
  const { sessionId, agent, entries } = await readTranscript(id, name, { env: process.env });
  if (flags.json) return out.json({ sessionId, agentId: agent.agentId, entries });
  if (entries.length === 0) return out.say("This agent has no transcript.");
  const lines = drawTranscript(entries, { width: out.columns, paint: out.paint, cwd: agent.cwd }).flat();
  out.print(lines.slice(1).map((line) => sanitizeStyled(line.replaceAll("\t", "    "))));
}
