/** The lines around the message box: what the agent on screen is doing, and the session's settings and cost. */
import { COORDINATOR, type PermissionMode } from "../../../../protocol/agent.js";
import type { Call } from "../../../../protocol/conversation-text.js";
import { formatCost, formatDuration, formatTokens, plural } from "../../../../protocol/format.js";
import { landingStepWords } from "../../../../protocol/landing.js";
import { agentStatusOf, awaitsResume, pausedByFault } from "../../../../protocol/status.js";
import { capHoldOf, labelOf, type AgentNode, type Tree } from "../../../../protocol/tree.js";
import type { Style } from "../../screen/output.js";
import { sanitizeLine } from "../../screen/sanitize.js";
import { describeSpending, spinnerAt } from "../../screen/tree-view.js";
import { cut, paragraph, spread, type Look } from "../ui/text.js";
import { callTitle, type EntryLook } from "./entries.js";

const SHOWN_CALLS = 3;
const SHOWN_TODOS = 5;
const SHOWN_MESSAGES = 3;

export const MODE_WORDS: Record<PermissionMode, { name: string; detail: string; style: Style }> = {
  default: { name: "asks first", detail: "Asks before edits and commands", style: "dim" },
  acceptEdits: { name: "accepts edits", detail: "Edits in the project need no answer", style: "green" },
  plan: { name: "plan mode", detail: "Agents only read, until you approve a plan", style: "cyan" },
  dontAsk: { name: "never asks", detail: "Denies whatever would ask", style: "yellow" },
  bypassPermissions: {
    name: "bypasses permissions",
    detail: "Allows all that no rule forbids",
    style: "red",
  },
};

/** What keeps the session from going on, with the command that helps. */
function blockerOf(tree: Tree): string | undefined {
  const atCap = capHoldOf(tree);
  if (atCap) {
    const higher = Math.ceil(Math.max(tree.maxCostUsd * 2, atCap.neededCapUsd ?? 0));
    return `Paused at the cap of ${formatCost(tree.maxCostUsd)}. Nothing is lost. To go on: /cap ${higher}`;
  }
  const [stuck] = pausedByFault(tree);
  if (stuck) return `${labelOf(stuck)} is paused. ${stuck.hold?.reason} To try again: /continue`;
  return awaitsResume(tree) ? "This session has work left. Send a message, or /continue." : undefined;
}

function drawTodos({ todos }: AgentNode, { paint }: Look): string[] {
  const next = todos.findIndex(({ status }) => status !== "completed");
  if (next < 0) return [];
  const from = Math.max(0, Math.min(next - 1, todos.length - SHOWN_TODOS));
  return todos.slice(from, from + SHOWN_TODOS).map(({ content, status }) => {
    const line = `  ${{ completed: "[x]", in_progress: "[>]", pending: "[ ]" }[status]} ${sanitizeLine(content)}`;
    return status === "in_progress" ? line : paint("dim", line);
  });
}

function drawWork(tree: Tree, agent: AgentNode, openCalls: Call[], look: EntryLook, now: number): string[] {
  const { paint } = look;
  const status = agentStatusOf(tree, agent);
  if (status !== "running" && status !== "queued" && status !== "stuck") return [];
  if (agent.state === "paused" || agent.state === "idle") return [];
  const spinner = paint("cyan", spinnerAt(now));
  // The tree shows the agents that are being waited for.
  const calls = openCalls.filter(({ tool }) => tool !== "Agent");
  const doing =
    agent.hold?.reason ?? (status === "queued" ? "Starting" : openCalls.length > 0 ? "Working" : "Thinking");
  const escape = agent.agentId === COORDINATOR ? " · Esc interrupts" : "";
  return [
    ...calls.slice(0, SHOWN_CALLS).map((call) => `${paint("dim", "○")} ${callTitle(call, look)}`),
    ...(calls.length > SHOWN_CALLS
      ? [paint("dim", `  and ${plural(calls.length - SHOWN_CALLS, "more call")}`)]
      : []),
    `${spinner} ${paint(status === "stuck" ? "yellow" : "cyan", sanitizeLine(doing))}` +
      paint("dim", ` ${formatDuration(now - agent.since)}${escape}`),
    ...drawTodos(agent, look),
  ];
}

interface Activity {
  tree: Tree;
  agent: AgentNode | undefined;
  openCalls: Call[];
  /** Messages that the session has not yet accepted. */
  sending: readonly string[];
}

/** The lines above the message box. */
export function drawActivity(
  { tree, agent, openCalls, sending }: Activity,
  look: EntryLook,
  now: number,
): string[] {
  const { paint, width } = look;
  const landing = tree.landing.landings.findLast(({ outcome }) => !outcome);
  const blocker = blockerOf(tree);
  const queued = [
    ...(agent?.inbox ?? []).filter(({ kind }) => kind === "user").map(({ text }) => text),
    ...sending,
  ];
  const lines = [
    ...(agent ? drawWork(tree, agent, openCalls, look, now) : []),
    ...(landing
      ? [
          paint("cyan", `${spinnerAt(now)} ${landingStepWords[landing.step]}`) +
            paint("dim", " · Esc cancels"),
        ]
      : []),
    ...queued
      .slice(-SHOWN_MESSAGES)
      .map((text) => paint("dim", `${cut(`› ${sanitizeLine(text.slice(0, 500))}`, width - 10)} (queued)`)),
  ].map((line) => cut(line, width));
  return [...lines, ...(blocker ? paragraph(blocker, look, "yellow").slice(0, 4) : [])];
}

/** The line below the message box. A hint takes the place of the settings. */
export function drawStatusLine(
  tree: Tree,
  agent: AgentNode | undefined,
  hint: string | undefined,
  { width, paint }: Look,
): string {
  if (hint) return cut(`  ${paint("yellow", hint)}`, width);
  if (!tree.model) return "";
  const mode = MODE_WORDS[tree.permissionMode];
  const waiting = tree.permissions.length + tree.questions.length;
  const left = [
    paint(mode.style, mode.name),
    paint("dim", describeSpending(tree)),
    ...(waiting > 1 ? [paint("yellow", `${waiting} requests`)] : []),
  ];
  const model = sanitizeLine(agent?.model ?? tree.model);
  const right = agent?.contextTokens ? `${model} · ${formatTokens(agent.contextTokens)} tokens` : model;
  return spread(`  ${left.join(paint("dim", " · "))}`, paint("dim", right), width - 1);
}
