/** Patterns for commands and names: `*` stands for any text, and `\*` for a star. */

import { domainToASCII } from "node:url";

function piecesOf(pattern: string): string[] {
  return pattern.split(/(?<!\\)\*/).map((piece) => piece.replaceAll("\\*", "*"));
}

export function escapeWildcards(text: string): string {
  return text.replaceAll("*", "\\*");
}

export function hasWildcard(pattern: string): boolean {
  return piecesOf(pattern).length > 1;
}

/** Matches each literal piece at its first occurrence, so that no pattern can cause backtracking. */
export function matchesWildcards(pattern: string, text: string): boolean {
  const [first = "", ...middle] = piecesOf(pattern);
  const last = middle.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let at = first.length;
  for (const piece of middle) {
    const found = text.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return text.length - last.length >= at && text.endsWith(last);
}

const modern = (pattern: string): string => pattern.replace(/\s*:\*$/, " *");

/** `ls *` and `ls:*` match `ls` with any arguments or none, and not `lsof`. */
export function matchesCommand(pattern: string, command: string): boolean {
  const spaced = modern(pattern);
  if (matchesWildcards(spaced, command) || matchesWildcards(spaced.replace(/[ \t]+/g, " "), command))
    return true;
  return spaced.endsWith(" *") && matchesWildcards(spaced.slice(0, -2), command);
}

/** Whether a command that begins with `start` could match, once the shell has filled in the rest. */
export function mayMatchCommand(pattern: string, start: string): boolean {
  const [fixed = "", ...rest] = piecesOf(modern(pattern));
  return fixed.startsWith(start) || (rest.length > 0 && start.startsWith(fixed));
}

/** Only a leading `*` spans dots, so that `example.*` does not grant `example.evil.com`. */
export function grantsHost(pattern: string, host: string): boolean {
  const labels = (name: string): string[] => name.replace(/\.$/, "").split(".");
  const count = labels(pattern).length;
  const compared = labels(pattern)[0] === "*" ? labels(host).slice(-count) : labels(host);
  return compared.length === count && matchesHost(pattern, compared.join("."));
}

export function matchesHost(pattern: string, host: string): boolean {
  const plain = (name: string): string => (domainToASCII(name) || name.toLowerCase()).replace(/\.$/, "");
  return matchesWildcards(plain(pattern), plain(host));
}
