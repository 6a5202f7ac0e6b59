import type { Command } from "../../../protocol/commands.js";
import { formatCost, parseDollars } from "../../../protocol/format.js";
import { requesterOf } from "../../../protocol/request-display.js";
import type { PermissionAnswer, PermissionRequest, Question } from "../../../protocol/requests.js";
import { capHoldOf, labelOf, type AgentNode, type Tree } from "../../../protocol/tree.js";
import { heightOf } from "../screen/layout.js";
import type { Output } from "../screen/output.js";
import { sanitizeLine } from "../screen/sanitize.js";
import { describePermission, permissionHeading, type AnswerWord } from "./permission-text.js";

/** One exchange with the user. */
export interface Dialog {
  screen: Output;
  /** Undefined when the user ends the input, or the prompt is withdrawn. */
  read(prompt: string): Promise<string | undefined>;
}

/** Asks until the answer is a choice's word or its first letter. There is no default: Enter grants nothing. */
export async function choose<Word extends string>(dialog: Dialog, words: Word[]): Promise<Word | undefined> {
  for (;;) {
    const typed = (await dialog.read(`${words.map((word) => word[0]).join("/")}> `))?.toLowerCase();
    const word = words.find((word) => typed === word || typed === word[0]);
    if (word || typed === undefined) return word;
  }
}

export async function confirm(dialog: Dialog, question: string): Promise<boolean | undefined> {
  dialog.screen.say(question, "bold");
  const word = await choose(dialog, ["yes", "no"]);
  return word && word === "yes";
}

export async function askPermission(
  dialog: Dialog,
  tree: Tree,
  request: PermissionRequest,
): Promise<Command> {
  const { screen } = dialog;
  const { more, detail, answers } = describePermission(tree, request);
  const lines = [
    "",
    screen.paint("bold", permissionHeading(tree, request)) +
      screen.paint("dim", more > 0 ? ` (${more} more waiting)` : ""),
    ...detail.map(
      ({ text, style }) => `${screen.paint("yellow", "│")} ${style ? screen.paint(style, text) : text}`,
    ),
    screen.paint("dim", sanitizeLine(request.reason)),
    ...answers.map(({ word, label }) => `  ${word.charAt(0)}  ${label}`),
  ];
  screen.print(lines);
  const height = heightOf(lines, screen.columns);
  if (height >= screen.rows)
    screen.say(`This request takes ${height} lines. Scroll up and read all of it.`, "yellow");

  return {
    type: "answerPermission",
    requestId: request.requestId,
    answer: await readAnswer(
      dialog,
      answers.map(({ word }) => word),
    ),
  };
}

async function readAnswer(dialog: Dialog, words: AnswerWord[]): Promise<PermissionAnswer> {
  const word = await choose(dialog, words);
  switch (word) {
    case "yes":
      return { decision: "allow", scope: "once" };
    case "session":
    case "always":
      return { decision: "allow", scope: word };
    case "broader": {
      dialog.screen.say("For this session, or always?");
      const scope = await choose(dialog, ["session", "always"]);
      return scope ? { decision: "allow", scope, broader: true } : { decision: "deny" };
    }
    case "reason":
      return { decision: "deny", reason: (await dialog.read("Reason> ")) || undefined };
    default:
      return { decision: "deny" };
  }
}

export async function askQuestion(dialog: Dialog, tree: Tree, question: Question): Promise<Command> {
  const { screen } = dialog;
  const { requestId, options, multiSelect } = question;
  const reply = (...answers: string[]): Command => ({ type: "answerQuestion", requestId, answers });
  screen.say(`\n${requesterOf(tree, question.agentId)} asks: ${question.title}`, "bold");
  if (question.detail) screen.say(`\n${question.detail}\n`);
  options.forEach(({ label, description }, index) =>
    screen.say(`  ${index + 1}  ${sanitizeLine(description ? `${label}: ${description}` : label)}`),
  );
  const numbers = multiSelect ? "numbers with commas between them" : "a number";
  screen.say(`Type ${options.length > 0 ? `${numbers}, or ` : ""}your own answer. Ctrl-D declines.`, "dim");
  for (;;) {
    const typed = await dialog.read("Answer> ");
    if (typed === undefined) return reply();
    if (typed === "") continue;
    if (options.length === 0 || !/^[\d, ]+$/.test(typed)) return reply(typed);
    const picks = [...new Set(typed.match(/\d+/g))].map((number) => options[Number(number) - 1]?.label);
    const isValid = picks.length === 1 || (multiSelect && picks.length > 1);
    if (isValid && picks.every((label) => label !== undefined)) return reply(...picks);
    screen.say(`Type ${numbers}, from 1 to ${options.length}.`, "yellow");
  }
}

export async function askForCap(dialog: Dialog, tree: Tree): Promise<Command | "paused"> {
  dialog.screen.say(`\nThe next request could pass the cost cap. ${capHoldOf(tree)?.reason}.`, "bold");
  dialog.screen.say("Type a higher cap in dollars to go on, or n to leave the session paused.");
  for (;;) {
    const typed = await dialog.read("New cap> ");
    if (typed === undefined || /^no?$/i.test(typed)) return "paused";
    const cap = parseDollars(typed);
    if (cap !== undefined && cap > tree.maxCostUsd) return { type: "setCap", maxCostUsd: cap };
    dialog.screen.say(`Type an amount above ${formatCost(tree.maxCostUsd)}, or n.`, "yellow");
  }
}

export async function askToRetry(dialog: Dialog, stuck: AgentNode): Promise<Command | "failed"> {
  dialog.screen.say(`\n${labelOf(stuck)} is paused. ${stuck.hold?.reason}`, "yellow");
  return (await confirm(dialog, "Try again?")) ? { type: "resume" } : "failed";
}
