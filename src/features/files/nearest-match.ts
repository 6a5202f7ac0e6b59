import { head } from "../../platform/text.js";

const SHOWN_BYTES = 1500;
const MAX_DIFFERENCES = 3;

/** Each group starts with a plain character, followed by the characters that look like it. */
const LOOK_ALIKES = [
  "'\u2018\u2019\u201a\u201b\u2032\u02bc\u00b4",
  '"\u201c\u201d\u201e\u201f\u2033',
  "-\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
  "x\u00d7\u0445",
  ..."a\u0430 c\u0441 e\u0435 i\u0456 o\u043e\u03bf p\u0440 y\u0443".split(" "),
  ..."A\u0410\u0391 B\u0412\u0392 C\u0421 E\u0415\u0395 H\u041d\u0397 O\u041e\u039f P\u0420\u03a1 T\u0422\u03a4".split(
    " ",
  ),
];
const PLAIN = new Map(
  LOOK_ALIKES.flatMap(([plain = "", ...others]) => others.map((other) => [other, plain])),
);

/** The text as it looks: without spaces and invisible characters, and with one form of each look-alike. */
function appearanceOf(text: string): string {
  return text
    .replace(/[^ -~]/gu, (character) => PLAIN.get(character) ?? character.normalize("NFKD"))
    .replace(/[\s\p{Default_Ignorable_Code_Point}]/gu, "");
}

/** Describes the part of a file that is most like a text that it does not contain, and how the two differ. */
export function describeNearest(file: string, wanted: string): string | undefined {
  const lines = file.split("\n");
  const looks = lines.map(appearanceOf);
  const own = wanted
    .replace(/\r/g, "")
    .replace(/^\n+|\n+$/g, "")
    .split("\n");
  const start =
    startOfLookAlike(looks, appearanceOf(wanted)) ?? startOfMostLines(looks, own.map(appearanceOf));
  if (start === undefined) return undefined;

  const nearest = lines.slice(start, start + own.length);
  const at = own.findIndex((line, index) => !nearest[index]?.includes(line));
  const [theirs = "", ours = ""] = [nearest[at], own[at]];
  const difference = at < 0 ? "" : `\nIn line ${start + at + 1}, ${differenceOf(theirs, ours)}`;
  return `The nearest match starts at line ${start + 1}:\n${head(nearest.join("\n"), SHOWN_BYTES)}${difference}`;
}

function startOfLookAlike(looks: string[], wanted: string): number | undefined {
  let offset = wanted === "" ? -1 : looks.join("").indexOf(wanted);
  return offset < 0 ? undefined : looks.findIndex((look) => (offset -= look.length) < 0);
}

/** The place where at least half of the wanted text is found in whole lines. */
function startOfMostLines(looks: string[], wanted: string[]): number | undefined {
  const places = new Map(wanted.map((look, index) => [look, index]));
  const scores = new Map<number, number>();
  looks.forEach((look, line) => {
    const start = line - (places.get(look) ?? Infinity);
    if (start >= 0) scores.set(start, (scores.get(start) ?? 0) + look.length);
  });
  const [start, score] = [...scores].reduce((best, one) => (one[1] > best[1] ? one : best), [0, 0]);
  return score > 0 && score * 2 >= wanted.join("").length ? start : undefined;
}

/** Names the characters that only one of two lines has, since the lines may look the same. */
function differenceOf(inFile: string, wanted: string): string {
  const onlyIn = (text: string, other: string): string =>
    [...new Set(text)]
      .filter((character) => /[^ -~]/u.test(character) && !other.includes(character))
      .slice(0, MAX_DIFFERENCES)
      .map((character) => {
        const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
        return `${JSON.stringify(character)} (U+${code})`;
      })
      .join(", ");
  const [theirs, ours] = [onlyIn(inFile, wanted), onlyIn(wanted, inFile)];
  const parts = [theirs && `only the file has ${theirs}`, ours && `only old_string has ${ours}`].filter(
    Boolean,
  );
  return `${parts.join(", and ") || `old_string has ${JSON.stringify(head(wanted, 200))} instead`}.`;
}
