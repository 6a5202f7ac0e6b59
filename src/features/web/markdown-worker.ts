// The entry point of a thread that converts one HTML page to Markdown and then exits.
import { parentPort, workerData } from "node:worker_threads";
import TurndownService from "turndown";

/** The most HTML that is converted. This much takes over a second, and more if it has long lists. */
const HTML_CHARACTERS = 1024 * 1024;

export type MarkdownPage = { text: string; isWhole: boolean };

function markdownOf(html: string, base: URL): MarkdownPage {
  const visible = html.replace(/<(script|style|svg)[\s>][^]*?(?:<\/\1\s*>|$)/gi, "");
  const converter = new TurndownService({
    headingStyle: "atx",
    codeBlockStyle: "fenced",
    bulletListMarker: "-",
  });
  converter.remove(["noscript", "iframe"]);
  // Backslashes would spoil names such as snake_case, and no program parses this Markdown.
  converter.escape = (text) => text;
  const link = (text: string, node: unknown, attribute: string): string => {
    const target = (node as { getAttribute(name: string): string | null }).getAttribute(attribute) ?? "#";
    const url =
      target.startsWith("#") || !URL.canParse(target, base.href) ? undefined : new URL(target, base);
    return text && url?.protocol.startsWith("http") ? `[${text}](${url.href})` : text;
  };
  converter.addRule("link", { filter: "a", replacement: (text, node) => link(text.trim(), node, "href") });
  converter.addRule("image", { filter: "img", replacement: (_, node) => link("image", node, "src") });
  converter.addRule("cell", {
    filter: ["td", "th"],
    replacement: (text) => ` ${text.trim().replace(/\n+/g, " ")} |`,
  });
  converter.addRule("row", { filter: "tr", replacement: (text) => `\n|${text}` });
  return {
    text: converter.turndown(visible.slice(0, HTML_CHARACTERS)),
    isWhole: visible.length <= HTML_CHARACTERS,
  };
}

const { html, url } = workerData as { html: string; url: string };
parentPort?.postMessage(markdownOf(html, new URL(url)));
