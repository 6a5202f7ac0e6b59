import MarkdownIt from "markdown-it";

const WEB_LINK = /^https?:\/\//i;
/** `src/a.ts`, `a.ts:12`, `a.ts:12:5` or `a.ts#L12`. No scheme can match it. */
const FILE_LINK =
  /^((?:[A-Za-z]:[\\/])?[^\s:#?*"<>|(){}$]*\.[A-Za-z]\w{0,9})(?:(?::|#L)(\d+)(?:[:-]L?\d+)?)?$/;

export function parseFileLink(text: string): { path: string; line?: number } | undefined {
  const [, path, line] = FILE_LINK.exec(text) ?? [];
  // Two leading slashes would name another machine.
  if (path === undefined || /^[\\/]{2}/.test(path)) return undefined;
  return line ? { path, line: Number(line) } : { path };
}

// A model's text is not trusted: no markup, no images, and links only to the web or to a file.
const markdown = new MarkdownIt({ html: false, linkify: false }).disable("image");
const { escapeHtml } = markdown.utils;
markdown.validateLink = (href) => WEB_LINK.test(href) || parseFileLink(href) !== undefined;

markdown.renderer.rules.link_open = (tokens, index) => {
  const href = String(tokens[index]?.attrGet("href"));
  if (WEB_LINK.test(href)) return `<a href="${escapeHtml(href)}" title="${escapeHtml(href)}">`;
  return `<a href="#" data-file="${escapeHtml(markdown.normalizeLinkText(href))}">`;
};

markdown.renderer.rules.code_inline = (tokens, index) => {
  const text = tokens[index]?.content ?? "";
  const code = `<code>${escapeHtml(text)}</code>`;
  // `user.name` is more likely a property than a file.
  const isFile = /[/:]/.test(text) && parseFileLink(text) && tokens[index - 1]?.type !== "link_open";
  return isFile ? `<a href="#" data-file="${escapeHtml(text)}">${code}</a>` : code;
};

export function renderMarkdown(text: string): string {
  return markdown.render(text);
}
