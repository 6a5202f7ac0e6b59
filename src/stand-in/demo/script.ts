/** The demo's job: survey, plan, fix side by side, verify, land. */
import type { Conversation } from "../messages/conversation.js";
import { call, say, type Reply } from "../messages/replies.js";
import type { Script } from "../server.js";
import {
  CHECK,
  agentResultOf,
  explorer,
  firstLine,
  lastCall,
  planner,
  verifier,
  worker,
  type AgentResult,
} from "./agents.js";

export interface JobOptions {
  /** A Plan agent orders the work after the survey. */
  plan: boolean;
  lint: boolean;
}

/** The words that open each brief, by which a request is matched to its role. */
const SURVEY = "Survey this project for a move to strict mode.";
const PLAN = "Plan the order of the move to strict mode.";
const FIX = /Make every file in (src\/\w+) compile in strict mode\./;
const VERIFY = "Try to break the combined move to strict mode.";

interface Dispatch {
  description: string;
  prompt: string;
  [field: string]: unknown;
}

/** Either the coordinator's next reply, or the results of all the agents of a phase. */
type Phase = { reply: Reply } | { results: AgentResult[] };

function phase(own: Conversation, intro: string, heading: RegExp, dispatches: Dispatch[]): Phase {
  const made = dispatches.map(({ description }) => lastCall(own, "Agent", { description }));
  const missing = dispatches.filter((_, i) => !made[i]);
  if (missing.length > 0) return { reply: [say(intro), missing.map((input) => call("Agent", input))] };
  const results = made.flatMap((dispatch) => (dispatch && agentResultOf(own, dispatch, heading)) ?? []);
  if (results.length === made.length) return { results };
  return { reply: `${results.length} of ${made.length} done. I will go on when the rest have reported.` };
}

const reports = (results: AgentResult[]): string => results.map(({ report }) => report).join("\n\n");
const folderLines = (results: AgentResult[]): string[] =>
  results.flatMap(({ failed, report }) => (failed ? [] : (report.match(/^- src\/\w+: \d+ files/gm) ?? [])));

function research(own: Conversation, plan: boolean): Phase {
  const survey = phase(own, "First I will find out what is loose, and where.", /Survey:/, [
    {
      subagent_type: "Explore",
      description: "Survey the loose code",
      prompt: `${SURVEY} Count the files with untyped parameters in each folder of src, one folder a line.`,
    },
  ]);
  if (!plan || "reply" in survey || folderLines(survey.results).length === 0) return survey;
  return phase(own, "Next, the order of the work.", /Plan:/, [
    {
      subagent_type: "Plan",
      description: "Order the work",
      prompt: `${PLAN} Say which of these folders can be done at once.\n${folderLines(survey.results).join("\n")}`,
    },
  ]);
}

function coordinator(own: Conversation, { plan, lint }: JobOptions): Reply {
  const found = research(own, plan);
  if ("reply" in found) return found.reply;
  const folders = folderLines(found.results).flatMap((line) => /src\/\w+/.exec(line) ?? []);
  if (folders.length === 0)
    return `I have no files to hand out, so nothing was changed.\n\n${reports(found.results)}`;

  const work = phase(
    own,
    `There are ${folders.length} folders to fix. Each gets a fork of me, in a worktree of its own.`,
    /Scope: src/,
    folders.map((folder) => ({
      description: `Fix ${folder}`,
      isolation: "worktree",
      prompt:
        `Make every file in ${folder} compile in strict mode. Type the parameters with Item from src/item.ts, ` +
        `handle missing values and drop var. Touch no other folder. Check with \`${CHECK} types ${folder}\`.`,
    })),
  );
  if ("reply" in work) return work.reply;
  const branches = work.results.flatMap(({ branch }) => branch ?? []);
  if (branches.length === 0)
    return `No agent changed a file, so there is nothing to land.\n\n${reports(work.results)}`;

  const commands = ["types", ...(lint ? ["lint"] : []), "tests"].map((step) => `\`${CHECK} ${step}\``);
  const intro = `${branches.length} of ${folders.length} agents made changes. A verifier will test them together.`;
  const proof = phase(own, intro, /verdict\W+(PASS|FAIL|PARTIAL)/i, [
    {
      subagent_type: "verification",
      description: "Verify the combined result",
      branches,
      prompt: `${VERIFY} Run ${commands.join(", ")}, and give a verdict.`,
    },
  ]);
  if ("reply" in proof) return proof.reply;
  if (!proof.results.every(({ failed, report }) => !failed && /Verdict: PASS/.test(report)))
    return `The verifier did not pass the work, so I have not landed it. It is on ${branches.join(", ")}.\n\n${reports(proof.results)}`;

  const landing = lastCall(own, "Land");
  if (!landing) return [say("The verifier passed it. Landing."), call("Land", { branches, check: CHECK })];
  if (landing.isError)
    return `The work was verified, but it did not land. It is on ${branches.join(", ")}.\n\n${landing.text}`;
  return `${branches.length} folders were moved to strict mode and verified together. ${firstLine(landing.text)}`;
}

function replyOf(request: Conversation, options: JobOptions): Reply {
  const fork = request.since(FIX);
  if (fork) return worker(fork, FIX.exec(fork.firstText)?.[1] ?? "");
  if (request.firstText.includes(SURVEY)) return explorer(request);
  if (request.firstText.includes(PLAN)) return planner(request);
  if (request.firstText.includes(VERIFY)) return verifier(request);
  return coordinator(request, options);
}

export function demoScript(options: JobOptions): Script {
  return (request) => {
    const reply = replyOf(request, options);
    const isSpokenTo = request.turns > 0 && request.results.length === 0 && !/^\s*</.test(request.lastText);
    return isSpokenTo
      ? ["My replies are scripted in this demo, so I can only carry on with its job.\n\n", reply]
      : reply;
  };
}
