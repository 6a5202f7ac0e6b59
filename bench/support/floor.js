// The floor: Skein's requests from a bare SDK loop, with no threads, gate, journal or cap.
import { readFile } from "node:fs/promises";
import Anthropic from "@anthropic-ai/sdk";

const { coordinator, children, workflow } = JSON.parse(await readFile(process.argv[2], "utf8"));
const client = new Anthropic({ maxRetries: 0 });

/** What the workflow's script does: every part, a fixed number at a time. Each starts like the first one. */
async function runWorkflow({ agents, atOnce }) {
  const first = JSON.stringify(children[0]);
  let [next, balanced] = [0, 0];
  async function work() {
    for (let part; (part = next++) < agents;) {
      const report = await converse(JSON.parse(first.replace("ledger part 0.", `ledger part ${part}.`)));
      if (report.includes(`Part ${part} balances`)) balanced++;
    }
  }
  await Promise.all(Array.from({ length: atOnce }, work));
  return `Parts that balance: ${balanced}`;
}

async function runTool({ name, input }) {
  if (name === "Workflow") return runWorkflow(workflow);
  if (name === "Agent") return converse(children[/\d+/.exec(input.prompt)[0]]);
  const lines = (await readFile(input.file_path, "utf8")).trimEnd().split("\n");
  return lines.map((line, i) => `${i + 1}\t${line}`).join("\n");
}

async function converse({ stream, ...first }) {
  const messages = [...first.messages];
  for (;;) {
    const { content } = await client.messages.stream({ ...first, messages }).finalMessage();
    const calls = content.filter(({ type }) => type === "tool_use");
    if (calls.length === 0) return content[0].text;
    const results = await Promise.all(
      calls.map(async (call) => ({
        type: "tool_result",
        tool_use_id: call.id,
        content: await runTool(call),
      })),
    );
    delete messages.at(-1).content.at(-1).cache_control;
    results.at(-1).cache_control = { type: "ephemeral" };
    messages.push({ role: "assistant", content }, { role: "user", content: results });
  }
}

await converse(coordinator);
