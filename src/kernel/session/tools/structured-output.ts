import * as z from "zod";
import type { Verdict } from "../../../protocol/agent.js";
import type { Entry } from "../../../protocol/transcript.js";
import type { AgentNode } from "../../../protocol/tree.js";
import type { Journal } from "../../journal/journal.js";
import { entriesOf, type Transcripts } from "../../loop/transcript.js";
import { defineHostTool, type HostTool, type ToolResult } from "../../tools/tool.js";
import type { Feature } from "../feature.js";
import { compileSchema, outputValueOf } from "../output-schema.js";

const check = z.object({
  command: z.string().describe("Exactly as you ran it."),
  passed: z.boolean(),
  finding: z.string().describe("What it showed, in a line."),
});

const verdictInput = z.looseObject({
  verdict: z.enum(["PASS", "FAIL", "PARTIAL"]).optional(),
  checks: z.array(check).optional(),
});

/** How many values that do not fit its schema an agent may give in one run. */
const MOST_MISFITS = 5;

export function structuredOutputTool(journal: Journal, transcripts: Transcripts): HostTool {
  const misfits = new Map<string, number>();

  /** A value that fits ends the agent's work, which saves the request in which it would only say so. */
  async function takeValue(
    { agentId, runs }: AgentNode,
    schema: Record<string, unknown>,
    input: Record<string, unknown>,
  ): Promise<ToolResult> {
    const value = outputValueOf(schema, input);
    const problems = value === undefined ? '- "value" is missing' : (await compileSchema(schema))(value);
    if (problems === undefined) {
      journal.record({ type: "agent.output", agentId, json: JSON.stringify(value) });
      return { text: "Recorded.", isFinal: true };
    }
    const count = (misfits.get(`${agentId}#${runs}`) ?? 0) + 1;
    misfits.set(`${agentId}#${runs}`, count);
    const text = `That does not fit the schema. Correct it and call again.\n${problems}`;
    return { text, isError: true, isFinal: count >= MOST_MISFITS };
  }

  return defineHostTool({
    name: "StructuredOutput",
    availability: { coordinator: "never" },
    description:
      "Give data with your report: a verdict and its checks, or the fields that your brief asks for.",
    // An agent's own schema may give these fields other meanings, so the input is checked when the agent is known.
    input: z.looseObject({}),
    schema: z.toJSONSchema(verdictInput, { io: "input" }),
    access: () => [],
    subject: ({ verdict }) => (typeof verdict === "string" ? verdict : ""),
    repeatable: true,
    async run(input, { agent }) {
      const { agentId, owesVerdict, outputSchema } = agent;
      if (outputSchema) return takeValue(agent, outputSchema, input);
      const { data: parsed, error } = verdictInput.safeParse(input);
      if (error) throw new Error(`The input does not fit StructuredOutput.\n${z.prettifyError(error)}`);
      const { verdict, checks = [], ...fields } = parsed;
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

const squeeze = (command: string): string => command.trim().replace(/\s+/g, " ");

export interface CommandRun {
  command: string;
  exitCode: number;
}

/** The commands that really ran: one that was denied, or never began, has no exit code. */
function commandsRun(entries: readonly Entry[]): CommandRun[] {
  const exitCodes = new Map(
    entries.flatMap((entry) => (entry.type === "result" ? [[entry.callId, entry.view?.exitCode]] : [])),
  );
  return entries.flatMap((entry) => {
    if (entry.type !== "call") return [];
    const exitCode = exitCodes.get(entry.callId);
    if (exitCode === undefined) return [];
    const { command } = entry.input as { command?: unknown };
    return typeof command === "string" ? [{ command: squeeze(command), exitCode }] : [];
  });
}

/**
 * A check may cite one command of a chain, but not a word that merely occurs in one. A command after `&&` may
 * have been skipped, so it counts as passed only where the exit code shows that it ran.
 */
function citable({ command, exitCode }: CommandRun, passed: boolean): string[] {
  const parts = command.split(/ ?; ?/).flatMap((chain, at, chains) => {
    const links = chain.split(/ ?&& ?/);
    return !passed || (exitCode === 0 && at === chains.length - 1) ? links : links.slice(0, 1);
  });
  const piped = parts.flatMap((part) => part.split(/ ?(?<!\|)\|(?!\|) ?/));
  return [command, ...piped.map((part) => part.replace(/ 2>&1$/, ""))];
}

/** Returns why a verdict is rejected, or undefined if it is valid. */
export function faultInVerdict(
  { verdict, checks }: Verdict,
  commands: readonly CommandRun[],
): string | undefined {
  const unrun = checks.find(
    ({ command, passed }) => !commands.some((run) => citable(run, passed).includes(squeeze(command))),
  );
  if (unrun) {
    const ran =
      commands.length > 0
        ? `You have run:\n${commands.map(({ command }) => `- ${command}`).join("\n")}`
        : "You have run none.";
    return `You did not run \`${unrun.command}\`. Each check cites a command exactly as you ran it. ${ran}`;
  }
  if (verdict !== "PASS") return undefined;
  if (checks.length === 0)
    return "A PASS needs at least one command that you ran. Run the work, or say PARTIAL.";
  return checks.every(({ passed }) => passed) ? undefined : "A PASS cannot have a failed check. Say FAIL.";
}

const DEMANDS = {
  verdict: {
    reminder: "You have given no verdict. Call StructuredOutput with your verdict and checks, then report.",
    failure: "It gave no verdict that could stand.",
  },
  value: {
    reminder: "You have given no result. Call StructuredOutput with a value that fits its schema.",
    failure: "It gave no result that fits its schema.",
  },
};

/** An agent that ends without the verdict or the value that it owes is reminded once, and then fails. */
export function demandOutput(): Feature {
  const reminded = new Set<string>();
  return {
    agents: {
      beforeComplete({ agentId, runs, owesVerdict, verdict, outputSchema, output }) {
        if (outputSchema ? output !== undefined : !owesVerdict || verdict) return Promise.resolve(undefined);
        const { reminder, failure } = DEMANDS[outputSchema ? "value" : "verdict"];
        if (reminded.has(`${agentId}#${runs}`)) return Promise.reject(new Error(failure));
        reminded.add(`${agentId}#${runs}`);
        return Promise.resolve(reminder);
      },
    },
  };
}
