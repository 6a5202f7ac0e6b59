import MarkdownIt from "markdown-it";

const WEB_LINK = /^https?:\/\//i;
/** `src/a.ts`, `a.ts:12`, `a.ts:12:5` or `a.ts#L12`. No scheme can match it. */
const FILE_LINK =
  /^((?:[A-Za-z]:[\\/])?[^\s:#?*"<>|(){}$]*\.[A-Za-z]\w{0,9})(?:(?::|#L)(\d+)(?:[:-]L?\d+)?)?$/;

interface FileLink {
  path: string;
  line?: number;
}

export function parseFileLink(text: string): FileLink | undefined {
  const [, path, line] = FILE_LINK.exec(text) ?? [];
  // Two leading slashes would name another machine.
  if (path === undefined || /^[\\/]{2}/.test(path)) return undefined;
  return line ? { path, line: Number(line) } : { path };
}

// A model's text is not trusted: no markup, no images, and links only to the web or to a file.
const markdown = new MarkdownIt({ html: false, linkify: false }).disable("image");
const { escapeHtml } = markdown.utils;

/** markdown-it percent-encodes spaces and backslashes, so the link is decoded before it is parsed. */
function fileOfLink(href: string): FileLink | undefined {
  const link = parseFileLink(markdown.normalizeLinkText(href).replaceAll(" ", "%20"));
  return link && { ...link, path: link.path.replaceAll("%20", " ") };
}

function openFileLink({ path, line = 1 }: FileLink): string {
  return `<a href="#" data-file="${escapeHtml(path)}" data-line="${line}">`;
}

markdown.validateLink = (href) => WEB_LINK.test(href) || fileOfLink(href) !== undefined;

markdown.renderer.rules.link_open = (tokens, index) => {
  const href = String(tokens[index]?.attrGet("href"));
  if (WEB_LINK.test(href)) return `<a href="${escapeHtml(href)}" title="${escapeHtml(href)}">`;
  const file = fileOfLink(href);
  return file ? openFileLink(file) : "<a>";
};

markdown.renderer.rules.code_inline = (tokens, index) => {
  const text = tokens[index]?.content ?? "";
  const code = `<code>${escapeHtml(text)}</code>`;
  // `user.name` is more likely a property than a file.
  const file = /[/:]/.test(text) && tokens[index - 1]?.type !== "link_open" && parseFileLink(text);
  return file ? `${openFileLink(file)}${code}</a>` : code;
};

export interface Rendered {
  text: string;
  /** Each paragraph, list or other top-level block, and the line where it starts. */
  blocks: { html: string; line: number }[];
}

/** Renders Markdown. If the text extends `earlier`, as a streamed reply does, only the last blocks are reparsed. */
export function renderMarkdown(text: string, earlier?: Rendered): Rendered {
  if (earlier?.text === text) return earlier;
  // The last block may yet turn out to be a part of the one before it, as "2" does when it becomes "2. Item".
  const open = earlier && text.startsWith(earlier.text) ? earlier.blocks.at(-2) : undefined;
  const blocks = open && earlier ? earlier.blocks.slice(0, -2) : [];
  const firstLine = open?.line ?? 0;
  const tokens = markdown.parse(
    text
      .split(/\r\n?|\n/)
      .slice(firstLine)
      .join("\n"),
    {},
  );
  let start = 0;
  tokens.forEach(({ level, nesting }, index) => {
    if (level > 0 || nesting > 0) return;
    const html = markdown.renderer.render(tokens.slice(start, index + 1), markdown.options, {});
    blocks.push({ html, line: firstLine + (tokens[start]?.map?.[0] ?? 0) });
    start = index + 1;
  });
  return { text, blocks };
}
