import bash from "refractor/bash";
import { refractor } from "refractor/core";
import cpp from "refractor/cpp";
import css from "refractor/css";
import diff from "refractor/diff";
import go from "refractor/go";
import java from "refractor/java";
import json from "refractor/json";
import python from "refractor/python";
import ruby from "refractor/ruby";
import rust from "refractor/rust";
import sql from "refractor/sql";
import tsx from "refractor/tsx";
import yaml from "refractor/yaml";
import type { Paint, Style } from "../../screen/output.js";

type Node = ReturnType<typeof refractor.highlight>["children"][number];

/** Each brings the languages that it builds on, such as C, HTML, JavaScript and TypeScript. */
const GRAMMARS = [bash, cpp, css, diff, go, java, json, python, ruby, rust, sql, tsx, yaml];
/** Highlighting more than this would delay the echo of a key. */
const MAX_CHARACTERS = 8000;

const STYLES: Record<string, Style> = {
  keyword: "magenta",
  boolean: "yellow",
  number: "yellow",
  string: "green",
  regex: "green",
  comment: "dim",
  function: "blue",
  tag: "blue",
  "class-name": "cyan",
  builtin: "cyan",
  property: "cyan",
  key: "cyan",
  inserted: "green",
  deleted: "red",
};

/** The lines of a block of code, coloured if its language is known. */
export function highlight(code: string, name: string | undefined, paint: Paint): string[] {
  for (const grammar of GRAMMARS) refractor.register(grammar);
  const language = name?.split(" ")[0]?.toLowerCase() ?? "";
  if (code.length > MAX_CHARACTERS || !refractor.listLanguages().includes(language)) return code.split("\n");
  const draw = (node: Node, style?: Style): string => {
    if (node.type === "text")
      return style ? node.value.replace(/.+/g, (line) => paint(style, line)) : node.value;
    if (node.type !== "element") return "";
    const own = (node.properties.className as string[]).map((kind) => STYLES[kind]).find(Boolean);
    return node.children.map((child) => draw(child, own ?? style)).join("");
  };
  const { children } = refractor.highlight(code, language);
  return children
    .map((node) => draw(node))
    .join("")
    .split("\n");
}
