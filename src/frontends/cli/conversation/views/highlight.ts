import highlighter from "highlight.js/lib/core";
import bash from "highlight.js/lib/languages/bash";
import cpp from "highlight.js/lib/languages/cpp";
import diff from "highlight.js/lib/languages/diff";
import go from "highlight.js/lib/languages/go";
import java from "highlight.js/lib/languages/java";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import ruby from "highlight.js/lib/languages/ruby";
import rust from "highlight.js/lib/languages/rust";
import typescript from "highlight.js/lib/languages/typescript";
import yaml from "highlight.js/lib/languages/yaml";
import type { Paint, Style } from "../../screen/output.js";

const LANGUAGES = { bash, cpp, diff, go, java, json, python, ruby, rust, typescript, yaml };
/** Highlighting more than this would delay the echo of a key. */
const MAX_CHARACTERS = 8000;

const STYLES: Record<string, Style> = {
  keyword: "magenta",
  literal: "yellow",
  number: "yellow",
  string: "green",
  regexp: "green",
  comment: "dim",
  meta: "dim",
  title: "blue",
  attr: "cyan",
  type: "cyan",
  built_in: "cyan",
  addition: "green",
  deletion: "red",
};
const ENTITIES: Record<string, string> = { "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'", "&amp;": "&" };

/** The lines of a block of code, coloured if its language is known. */
export function highlight(code: string, name: string | undefined, paint: Paint): string[] {
  if (highlighter.listLanguages().length === 0) {
    for (const [key, grammar] of Object.entries(LANGUAGES)) highlighter.registerLanguage(key, grammar);
    highlighter.registerAliases(["javascript", "js", "jsx", "mjs", "cjs"], { languageName: "typescript" });
    highlighter.registerAliases("c", { languageName: "cpp" });
  }
  const language = name?.split(" ")[0] ?? "";
  if (code.length > MAX_CHARACTERS || !highlighter.getLanguage(language)) return code.split("\n");
  // The library's only public output is HTML, which holds nothing but nested spans and escaped text.
  const { value } = highlighter.highlight(code, { language, ignoreIllegals: true });
  const open: (Style | undefined)[] = [];
  const painted = value.replace(/<span class="(?:hljs-)?(\w+)[^>]*>|<\/span>|[^<\n]+/g, (part, kind?: string) => {
    if (kind !== undefined) open.push(STYLES[kind]);
    else if (part === "</span>") open.pop();
    else {
      const [text, style] = [part.replace(/&[#\w]+;/g, (entity) => ENTITIES[entity] ?? entity), open.at(-1)];
      return style ? paint(style, text) : text;
    }
    return "";
  });
  return painted.split("\n");
}
