/** Draws the entries of a transcript, for the conversation and for `skein show`. */
import { isAbsolute, relative } from "node:path";
import { isInside } from "../../../../platform/paths.js";
import {
  hunksOf,
  inputText,
  subjectOf,
  summaryOf,
  type Call,
  type Result,
} from "../../../../protocol/conversation-text.js";
import { plural } from "../../../../protocol/format.js";
import { readableText } from "../../../../protocol/team-message-text.js";
import type { Entry } from "../../../../protocol/transcript.js";
import { sanitize, sanitizeLine } from "../../screen/sanitize.js";
import { breakLines, cut, paragraph, type Look } from "../ui/text.js";
import { drawCounts, drawHunks } from "./diff.js";
import { drawMarkdown } from "./markdown.js";

export interface EntryLook extends Look {
  /** Paths inside this folder are shown from there. */
  cwd: string;
  /** Only the first or last lines of anything long are drawn. */
  isFolded: boolean;
}

const FOLDED = { output: 4, diff: 16, message: 12 };
/** What these tools return is for the model. Folded, their calls take one line. */
const QUIET_TOOLS = new Set([
  "Read",
  "Glob",
  "Grep",
  "Skill",
  "ToolSearch",
  "TodoWrite",
  "WebSearch",
  "Workflow",
]);

const indented = (look: Look, cells: number): Look => ({ ...look, width: Math.max(look.width - cells, 2) });
const moreLines = (count: number, { paint }: Look): string =>
  paint("dim", `… ${plural(count, "more line")} (Ctrl-O)`);

/** Draws the text's first lines, or with a negative `count` its last. Only those are laid out. */
function fold(text: string, count: number, look: EntryLook, draw: (text: string) => string[]): string[] {
  if (!look.isFolded) return draw(text);
  const most = Math.abs(count);
  const part = <T>(all: T[]): T[] =>
    all.length <= most + 1 ? all : count < 0 ? all.slice(count) : all.slice(0, count);
  const lines = text.split("\n");
  const rows = draw(part(lines).join("\n"));
  const hidden = lines.length - part(lines).length + rows.length - part(rows).length;
  const note = hidden > 0 ? [moreLines(hidden, look)] : [];
  return count < 0 ? [...note, ...part(rows)] : [...part(rows), ...note];
}

/** A reply, or with `continues` a later part of one. */
export function drawReply(text: string, look: Look, continues = false, isFinished = true): string[] {
  const lines = drawMarkdown(text, indented(look, 2), isFinished);
  const marked = lines.map((line, index) => (index === 0 && !continues ? `● ${line}` : line && `  ${line}`));
  return marked.length > 0 ? ["", ...marked] : [];
}

/** The tool and what it was called on. */
export function callTitle(call: Call, { cwd, paint }: EntryLook): string {
  const subject = subjectOf(call);
  const short = isAbsolute(subject) && isInside(cwd, subject) ? relative(cwd, subject) : subject;
  return `${paint("bold", sanitizeLine(call.tool))} ${sanitizeLine(short.slice(0, 500))}`.trimEnd();
}

function drawCall(call: Call, result: Result | undefined, look: EntryLook): string[] {
  const { paint, width, isFolded } = look;
  const inner = indented(look, 4);
  const { diff, count, exitCode, agentId } = result?.view ?? {};
  const hasFailed = result?.isError === true || Boolean(exitCode);
  // A dispatch can return before its agent has done anything, so it gets no tick.
  const success = agentId === undefined ? paint("green", "✓") : paint("cyan", "→");
  const mark = !result ? paint("dim", "○") : hasFailed ? paint("red", "✗") : success;
  const plain = (text: string): string[] =>
    breakLines(sanitize(text), inner.width).map((line) => paint("dim", line));

  let note = result ? "" : paint("dim", "no result");
  let body: string[] = [];
  // The diff of a file that stayed the same has only the two lines that name it.
  if (diff && !/^--- .*\n\+\+\+ .*\n?$/.test(diff)) {
    const hunks = hunksOf(diff).replace(/\n$/, "");
    note = drawCounts(hunks.match(/^\+/gm)?.length ?? 0, hunks.match(/^-/gm)?.length ?? 0, look);
    body = fold(hunks, FOLDED.diff, look, (text) => drawHunks(text, inner));
  } else if (!isFolded) {
    const isInTitle = !inputText(call).includes("\n") && callTitle(call, look).length < width - 2;
    body = [...(isInTitle ? [] : plain(inputText(call))), ...(result ? plain(result.text.trimEnd()) : [])];
  } else if (result && (hasFailed || !(QUIET_TOOLS.has(call.tool) || agentId !== undefined))) {
    // A command's last lines say how it went.
    const lines = exitCode === undefined ? FOLDED.output : -FOLDED.output;
    body = fold(result.text.trimEnd(), lines, look, plain);
  } else if (count !== undefined) note = paint("dim", plural(count, "result"));
  const title = cut(`${mark} ${callTitle(call, look)}`, note ? width - 14 : width);
  return [note ? `${title}  ${note}` : title, ...body.map((line) => `  ${paint("dim", "│")} ${line}`)];
}

function drawMessage(entry: Extract<Entry, { type: "message" }>, look: EntryLook): string[] {
  const { kind, from, text, images } = entry;
  if (kind === "notification") return aside(summaryOf(text), text, look);
  if (kind === "note") return aside(text.replace(/<[^>]*>/g, ""), text, look);
  const sender = kind === "user" ? "" : kind === "brief" ? "Brief: " : `From ${from}: `;
  const said = sender + readableText(entry) + (images > 0 ? ` [${plural(images, "image")}]` : "");
  const draw = (part: string): string[] => paragraph(part, indented(look, 2), "bold");
  const lines = fold(said, FOLDED.message, look, draw);
  return ["", ...lines.map((line, index) => `${index === 0 ? look.paint("cyan", "›") : " "} ${line}`)];
}

function aside(title: string, text: string, look: EntryLook): string[] {
  if (!look.isFolded) return ["", ...paragraph(text, look, "dim", "· ")];
  return ["", look.paint("dim", cut(`· ${sanitizeLine(title.slice(0, 500))}`, look.width))];
}

/** Draws entries in order, across calls to `draw`. A tool call is held back, and drawn together with its result. */
export class EntryPrinter {
  readonly openCalls = new Map<string, Call>();
  private followsShortCall = false;

  /** Takes note of an entry without drawing it. */
  skip(entry: Entry): void {
    if (entry.type === "call") this.openCalls.set(entry.callId, entry);
    if (entry.type === "result") this.openCalls.delete(entry.callId);
  }

  draw(entry: Entry, look: EntryLook): string[] {
    const call = entry.type === "result" ? this.openCalls.get(entry.callId) : undefined;
    this.skip(entry);
    if (entry.type === "call") return [];
    const { followsShortCall } = this;
    this.followsShortCall = false;
    switch (entry.type) {
      case "result": {
        const lines = call ? drawCall(call, entry, look) : [];
        this.followsShortCall = lines.length === 1;
        return lines.length === 0 || (followsShortCall && lines.length === 1) ? lines : ["", ...lines];
      }
      case "text":
        return drawReply(entry.text, look);
      case "thinking":
        return look.isFolded ? [] : aside("", `Thinking: ${entry.text}`, look);
      case "compaction":
        return aside(
          "Earlier turns were summarised",
          `Earlier turns were summarised:\n${entry.summary}`,
          look,
        );
      case "message":
        return drawMessage(entry, look);
    }
  }
}

/** A whole transcript, unfolded, in one section for each message that the agent got. */
export function drawTranscript(entries: readonly Entry[], look: Omit<EntryLook, "isFolded">): string[][] {
  const printer = new EntryPrinter();
  const unfolded = { ...look, isFolded: false };
  const sections: string[][][] = [[]];
  for (const entry of entries) {
    if (entry.type === "message") sections.push([]);
    sections.at(-1)?.push(printer.draw(entry, unfolded));
  }
  const open = [...printer.openCalls.values()].flatMap((call) => [
    "",
    ...drawCall(call, undefined, unfolded),
  ]);
  return [...sections.map((section) => section.flat()), open].filter((lines) => lines.length > 0);
}
