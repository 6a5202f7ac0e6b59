const isContinuation = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80;

/** At most `bytes` of UTF-8 from the start, cut between characters. */
export function head(text: string, bytes: number): string {
  if (Buffer.byteLength(text) <= bytes) return text;
  const encoded = Buffer.from(text.slice(0, bytes + 1));
  let end = bytes;
  while (isContinuation(encoded[end])) end--;
  return encoded.toString("utf8", 0, end);
}

/** At most `bytes` of UTF-8 from the end, cut between characters. */
export function tail(text: string, bytes: number): string {
  if (Buffer.byteLength(text) <= bytes) return text;
  const encoded = Buffer.from(text.slice(-bytes - 1));
  let start = encoded.length - bytes;
  while (isContinuation(encoded[start])) start++;
  return encoded.toString("utf8", start);
}

/** The head of a text, marked if that is not all of it. */
export function shorten(text: string, bytes: number): string {
  const start = head(text, bytes);
  return start === text ? text : `${start}\n[The rest is left out.]`;
}

export function oneLine(text: string, bytes = 200): string {
  const line = text.trim().replace(/\s+/g, " ");
  return Buffer.byteLength(line) <= bytes ? line : `${head(line, bytes)}…`;
}

function escapeXml(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** An XML element whose content stays text, whatever it holds. */
export function element(
  name: string,
  text: string | number,
  attributes: Record<string, string> = {},
): string {
  return `<${name}${attributesOf(attributes)}>${escapeXml(String(text))}</${name}>`;
}

/**
 * An element around text that is not escaped, such as code that a model must be able to quote exactly. If the text
 * holds the closing tag, the element's name gets a number, so that the text cannot end it.
 */
export function verbatim(name: string, text: string, attributes: Record<string, string> = {}): string {
  const closings = new Set(text.toLowerCase().match(/(?<=<\/)[\w-]+/g));
  let tag = name;
  for (let number = 2; closings.has(tag); number++) tag = `${name}-${number}`;
  return `<${tag}${attributesOf(attributes)}>${text}</${tag}>`;
}

function attributesOf(attributes: Record<string, string>): string {
  return Object.entries(attributes)
    .map(([key, value]) => ` ${key}="${escapeXml(value).replaceAll('"', "&quot;")}"`)
    .join("");
}

/** The end of a stream of text, in bounded memory. */
export class Tail {
  private kept = "";

  constructor(private readonly bytes: number) {}

  add(text: string): void {
    this.kept += text;
    if (this.kept.length > 2 * this.bytes) this.kept = tail(this.kept, this.bytes);
  }

  get text(): string {
    return tail(this.kept, this.bytes);
  }
}

/** One word for a POSIX shell, whatever the text holds. */
export function quoteWord(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
