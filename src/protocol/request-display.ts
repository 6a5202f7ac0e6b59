import type { PermissionRequest } from "./requests.js";
import { labelOf, lineageOf, type Tree } from "./tree.js";

/** A little more than the systems' usual 500 ms. A click this soon after a request appears was not meant for it. */
export const DOUBLE_CLICK_MS = 600;
/** Someone who has pressed no key for this long has stopped typing. */
export const TYPING_PAUSE_MS = 2000;

const SHORT_LINES = 12;
const SHORT_CHARACTERS = 700;

/** Escapes invisible and text-reordering characters, so that a request cannot hide part of its text. */
export function revealHidden(text: string): string {
  return text.replace(
    /(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu,
    (character) => `\\u{${(character.codePointAt(0) ?? 0).toString(16)}}`,
  );
}

/** Whether the text can be seen whole, without scrolling, in a dialog. */
export function fitsDialog(text: string): boolean {
  return text.length <= SHORT_CHARACTERS && text.split("\n").length <= SHORT_LINES;
}

/** Wraps long lines and marks each break, because an editor would let them run off the screen. */
export function breakLongLines(text: string): string {
  return text.replaceAll("\t", "⇥").replace(/.{80}(?=.)/gu, "$&↩\n");
}

/** Names the agent that asks, with its ancestors from the coordinator down. */
export function requesterOf(tree: Tree, agentId: string): string {
  const labels = lineageOf(tree, agentId).map((agent) => labelOf(agent).replace(/\s+/g, " ").slice(0, 60));
  return revealHidden(labels.join(" › "));
}

/** The waiting requests, oldest first, each with the number of identical ones that its answer settles too. */
export function distinctRequests(tree: Tree): { request: PermissionRequest; others: number }[] {
  const byKey = new Map<string, { request: PermissionRequest; others: number }>();
  for (const request of tree.permissions) {
    const first = byKey.get(request.key);
    if (first) first.others++;
    else byKey.set(request.key, { request, others: 0 });
  }
  return [...byKey.values()];
}
