import { Editor } from "@earendil-works/pi-tui/dist/components/editor.js";
import { matchesKey } from "@earendil-works/pi-tui/dist/keys.js";
import { CURSOR_MARKER } from "@earendil-works/pi-tui/dist/tui.js";
import { visibleWidth } from "@earendil-works/pi-tui/dist/utils.js";
import { WORD_AT_CARET } from "../../../../protocol/conversation-text.js";
import type { Completion } from "../../../../protocol/sidebar.js";
import type { Paint } from "../../screen/output.js";
import { sanitize, sanitizeLine } from "../../screen/sanitize.js";
import type { Screen } from "./screen.js";

const FIRST_PLACEHOLDER = "Describe a task. @ for files, / for commands";
const PASTE_START = "\x1b[200~";
const PASTE_END = "\x1b[201~";
/** Some tmux settings send the line feeds of a paste in this form. */
const ENCODED_LINE_FEED = "\x1b[106;5u";
/** The library turns tabs into spaces, which would damage a pasted Makefile, so they are held as this character. */
const TAB = "⇥";

const asTyped = (text: string): string => sanitize(text.replace(/\r\n?/g, "\n")).replaceAll("\t", TAB);

export const isPaste = (key: string): boolean => key.startsWith(PASTE_START);

/** The input for messages and commands. */
export class MessageBox extends Editor {
  placeholder: string | undefined;
  /** Shown in the top border: whom the message goes to, if that is not the coordinator. */
  recipient = "";
  onSend: (text: string) => void = () => undefined;
  /** The text for which the list of completions was made. */
  private completedText: string | undefined;
  private readonly entered: string[] = [];

  constructor(
    screen: Screen,
    private readonly paint: Paint,
  ) {
    const dim = (text: string): string => paint("dim", text);
    const cyan = (text: string): string => paint("cyan", text);
    const selectList = {
      selectedPrefix: cyan,
      selectedText: cyan,
      description: dim,
      scrollInfo: dim,
      noMatch: dim,
    };
    super(screen, { borderColor: dim, selectList }, { paddingX: 2, autocompleteMaxVisible: 6 });
    this.focused = true;
    this.onSubmit = (text) => {
      if (!text) return;
      this.addToHistory(text);
      this.onSend(text.replaceAll(TAB, "\t"));
    };
  }

  get isEmpty(): boolean {
    return this.getText() === "";
  }

  /** Puts back a message that could not be sent. If the user has typed on, it stays in the history only. */
  restore(text: string): void {
    if (this.isEmpty) this.handleInput(PASTE_START + text + PASTE_END);
  }

  /** Empties the box. The text can be recalled from the history. */
  discard(): void {
    this.addToHistory(this.getExpandedText());
    this.setText("");
  }

  override addToHistory(text: string): void {
    this.entered.push(text);
    super.addToHistory(text);
  }

  /** Adds messages to the history, before those that were entered here. */
  rememberEarlier(texts: readonly string[]): void {
    for (const text of [...texts.map(asTyped), ...this.entered]) super.addToHistory(text);
  }

  completeWith(complete: (word: string) => Promise<Completion[]>): void {
    this.setAutocompleteProvider({
      getSuggestions: async (lines, row, column) => {
        const before = [...lines.slice(0, row), lines[row]?.slice(0, column)].join("\n");
        const word = WORD_AT_CARET.exec(before)?.[0];
        const found = word === undefined ? [] : await complete(word);
        this.completedText = lines.join("\n");
        // A mention that is typed in full needs no list, so that Enter sends the message.
        if (word === undefined || found.some(({ text, kind }) => text === word && kind !== "command"))
          return null;
        const items = found.map(({ text, detail }) => ({
          value: sanitize(text),
          label: sanitizeLine(text),
          description: detail && sanitizeLine(detail),
        }));
        return { items, prefix: word };
      },
      applyCompletion(lines, cursorLine, column, { value }, prefix) {
        const line = lines[cursorLine] ?? "";
        const start = `${line.slice(0, column - prefix.length)}${value} `;
        return {
          lines: lines.with(cursorLine, start + line.slice(column)),
          cursorLine,
          cursorCol: start.length,
        };
      },
    });
  }

  override handleInput(key: string): void {
    if (isPaste(key)) {
      const text = key.slice(PASTE_START.length, -PASTE_END.length).replaceAll(ENCODED_LINE_FEED, "\n");
      return super.handleInput(PASTE_START + asTyped(text) + PASTE_END);
    }
    // A fast typist's Enter would otherwise run the first command of a list that was made for fewer letters.
    const isStale = this.isShowingAutocomplete() && this.completedText !== this.getText();
    if (isStale && matchesKey(key, "enter")) super.handleInput("\x1b");
    super.handleInput(key);
  }

  override render(width: number): string[] {
    const lines = super.render(width);
    const caret = this.focused ? CURSOR_MARKER : "";
    const first = this.isEmpty
      ? caret + this.paint("dim", this.placeholder ?? FIRST_PLACEHOLDER)
      : lines[1]?.replace(/^ {1,2}/, "");
    return lines.with(1, `${this.paint(this.focused ? "cyan" : "dim", "›")} ${first}`);
  }

  protected override renderTopBorder(width: number, hiddenLines: number): string {
    if (!this.recipient) return super.renderTopBorder(width, hiddenLines);
    const label = `── to ${this.recipient} `;
    return this.paint("cyan", label + "─".repeat(Math.max(0, width - visibleWidth(label))));
  }
}
