import { isDeepStrictEqual } from "node:util";
import { LEFT_OUT, OWN_VALUES, STRICTER, UNASKED, WANTS_APPROVAL, type Pair } from "./differences.js";
import type { Observation, Run, Scenario } from "./programs.js";

export interface Comparison {
  /** Each way in which the two programs differ that the docs do not list. */
  faults: string[];
  /** The listed difference of each case that has one. */
  intended: string[];
  hookInputs: number;
}

/** The paths at which Skein's input lacks what Claude Code's has. Skein may give more. */
function missing(claude: any, skein: any, path: string): string[] {
  const key = path.split(".").at(-1)!;
  if (LEFT_OUT.includes(key) || isDeepStrictEqual(claude, skein)) return [];
  // A batch holds each result as the model gets it, which is in the program's own words.
  const isOwn = OWN_VALUES.includes(key) || /tool_calls\.\d+\.tool_response$/.test(path);
  if (isOwn && skein !== undefined) return [];
  // Claude Code repeats a relative path in these two places, where Skein gives the absolute one.
  if (/(tool_calls.*file_path|file\.filePath)$/.test(path) && skein?.endsWith(`/${claude}`)) return [];
  if (claude && skein && typeof claude === "object" && typeof skein === "object")
    return Object.keys(claude).flatMap((name) => missing(claude[name], skein[name], `${path}.${name}`));
  return [`${path} is ${JSON.stringify(skein)} in Skein, and ${JSON.stringify(claude)} in Claude Code`];
}

/** With `exactly`, the same events must have fired. Otherwise only those that fired in both are compared. */
function inputFaults(skein: Observation, claude: Observation, exactly: boolean): string[] {
  const [own, theirs] = [Object.keys(skein.inputs).sort(), Object.keys(claude.inputs).sort()];
  const events =
    exactly && !isDeepStrictEqual(own, theirs)
      ? [`hooks ran at ${own} in Skein, and at ${theirs} in Claude Code`]
      : [];
  const fields = theirs
    .filter((event) => own.includes(event))
    .flatMap((event) => {
      // Each program has its own default effort for a subagent's model.
      const { effort, ...rest } = claude.inputs[event];
      return missing(rest.agent_id ? rest : claude.inputs[event], skein.inputs[event], event);
    });
  return [...events, ...fields];
}

function markFaults(skein: Observation, claude: Observation): string[] {
  return isDeepStrictEqual(skein.marks, claude.marks)
    ? []
    : [`the model got ${skein.marks} from Skein, and ${claude.marks} from Claude Code`];
}

function intendedDifference(pair: Pair): string | undefined {
  const { skein, claude } = pair;
  if (skein.ran && !WANTS_APPROVAL.test(claude.result)) return undefined;
  return Object.entries(skein.ran ? UNASKED : STRICTER).find(([, applies]) => applies(pair))?.[0];
}

export function compare(scenario: Scenario, skeinRun: Run, claudeRun: Run): Comparison {
  const faults: string[] = [];
  const intended: string[] = [];
  const expected = scenario.requests ?? scenario.cases.length + 1;
  for (const [name, { requests, output }] of Object.entries({ Skein: skeinRun, "Claude Code": claudeRun }))
    if (requests !== expected)
      faults.push(`${name} made ${requests} requests, not ${expected}: ${output.slice(-500)}`);

  const sharedInputs = (skein: Observation, claude: Observation) =>
    Object.keys(claude.inputs).filter((event) => event in skein.inputs).length;
  let hookInputs = sharedInputs(skeinRun.session, claudeRun.session);
  for (const [index, call] of scenario.cases.entries()) {
    const [skein, claude] = [skeinRun.cases[index], claudeRun.cases[index]];
    if (!skein || !claude) continue;
    const found = inputFaults(skein, claude, skein.ran && claude.ran);
    hookInputs += sharedInputs(skein, claude);
    const difference = skein.ran === claude.ran ? undefined : intendedDifference({ call, skein, claude });
    if (difference) intended.push(difference);
    else if (skein.ran === claude.ran) found.push(...markFaults(skein, claude));
    else
      found.push(
        skein.ran
          ? `SKEIN ALLOWS what Claude Code refuses: ${claude.result}`
          : `only Skein refuses: ${skein.result}`,
      );
    faults.push(
      ...found.map(
        (fault) => `${call.tool} ${JSON.stringify(call.input)} ${call.note ?? ""}: ${fault.slice(0, 400)}`,
      ),
    );
  }
  const sameAgents =
    !intended.includes("An ask rule `Agent(NAME)`") && scenario.requests !== 0 && scenario.requests !== 1;
  faults.push(
    ...inputFaults(skeinRun.session, claudeRun.session, sameAgents),
    ...markFaults(skeinRun.session, claudeRun.session),
  );
  return { faults, intended, hookInputs };
}
