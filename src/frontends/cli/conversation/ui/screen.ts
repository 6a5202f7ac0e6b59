// The library's modules are imported one by one, because its index loads a Markdown parser before the first prompt.
import { ProcessTerminal } from "@earendil-works/pi-tui/dist/terminal.js";
import { setCapabilities } from "@earendil-works/pi-tui/dist/terminal-image.js";
import { FAKE_CURSOR_END, FAKE_CURSOR_START, TuiBase } from "@earendil-works/pi-tui/dist/tui.js";
import { sliceByColumn, visibleWidth } from "@earendil-works/pi-tui/dist/utils.js";
import { sanitizeStyled } from "../../screen/sanitize.js";

/** What is drawn again at each frame, and takes the keys. */
export interface View {
  render(width: number, height: number): string[];
  handleInput(key: string): void;
}

interface Position {
  row: number;
  col: number;
}

const CSI = "\x1b[";
const up = (rows: number): string => (rows > 0 ? `${CSI}${rows}A` : "");
/** It erases from the second column, because tmux copies the screen into its history on an erase from the corner. */
const ERASE_DOWN = `\r${CSI}2K${CSI}C${CSI}J\r`;

/**
 * The terminal: lines that are printed once and scroll into its own history, and a view below them that is redrawn.
 * The library's renderer is not used, because it erases the terminal's history at each resize.
 */
export class Screen extends TuiBase {
  readonly mode = "regular";
  private view: View | undefined;
  /** A view that has the terminal's alternate screen to itself. */
  private page: View | undefined;
  private isAlternate = false;
  private unprinted: string[] = [];
  private drawn: string[] = [];
  private drawnSize = { columns: 0, rows: 0 };
  private cursor: Position = { row: 0, col: 0 };

  constructor() {
    super(new ProcessTerminal(), true);
    // This spares a probe of the terminal, and makes Markdown show each link's address as text.
    setCapabilities({ images: null, trueColor: false, hyperlinks: false });
    this.stopped = true;
    this.setFocus({
      render: () => [],
      invalidate: () => undefined,
      handleInput: (key) => (this.page ?? this.view)?.handleInput(key),
    });
    // After a hangup every terminal call fails. The SIGHUP handler shuts down, so the errors are ignored.
    process.stdin.on("error", () => undefined);
    // This also runs after an uncaught error, before Node prints it.
    process.on("exit", () => this.stop());
  }

  get width(): number {
    return this.terminal.columns;
  }

  get hasPage(): boolean {
    return this.page !== undefined;
  }

  show(view: View): void {
    this.view = view;
    this.requestRender();
  }

  showPage(page: View | undefined): void {
    this.page = page;
    this.requestRender();
  }

  /** Adds lines above the view. They wait while a page is shown. */
  print(lines: readonly string[]): void {
    this.unprinted = this.unprinted.concat(lines);
    this.requestRender();
  }

  clearScreen(): void {
    this.draw([]);
    this.terminal.write(`${CSI}H${CSI}2J`);
  }

  /** Hands the terminal to the shell until the job is continued. */
  suspend(): void {
    if (process.platform === "win32") return;
    this.stop();
    // The call returns when the process is continued, or at once where there is no job control.
    process.kill(process.pid, "SIGTSTP");
    this.start();
  }

  /** Erases the view, and restores the terminal's modes. */
  override stop(): void {
    if (this.stopped) return;
    this.useAlternate(false);
    this.draw([]);
    super.stop();
  }

  protected doRender(): void {
    if (this.stopped) return;
    const { columns, rows } = this.terminal;
    this.useAlternate(this.page !== undefined);
    if (this.page) {
      const lines = this.page.render(columns, rows).slice(0, rows);
      const placed = lines.map((line, row) => `${CSI}${row + 1}H${CSI}2K${finish(line, columns)}`);
      return this.writeFrame(placed.join(""), false);
    }
    // The view must fit the screen, because a line that has scrolled off cannot be erased.
    const height = Math.max(rows - 1, 1);
    const lines = (this.view?.render(columns, height) ?? [])
      .slice(-height)
      .map((line) => line.replaceAll(FAKE_CURSOR_START, "").replaceAll(FAKE_CURSOR_END, ""));
    const caret = this.extractCursorPosition(lines, height) ?? undefined;
    this.draw(
      lines.map((line) => finish(line, columns)),
      caret,
    );
  }

  private useAlternate(wanted: boolean): void {
    if (wanted === this.isAlternate) return;
    if (wanted) this.draw([]);
    this.terminal.write(`${CSI}?1049${wanted ? "h" : "l"}`);
    this.isAlternate = wanted;
  }

  /** Prints the waiting lines, and writes only those lines of the view that have changed. */
  private draw(lines: string[], caret?: Position): void {
    const { columns, rows } = this.terminal;
    const isResized = columns !== this.drawnSize.columns || rows !== this.drawnSize.rows;
    const isFresh = isResized || this.unprinted.length > 0 || lines.length !== this.drawn.length;
    const printed = this.unprinted.splice(0).map((line) => `${finish(line, Infinity)}\r\n`);
    const changes = lines.map((line, row) =>
      isFresh ? line : line === this.drawn[row] ? "" : `${CSI}2K${line}`,
    );
    const last = Math.max(lines.length - 1, 0);
    const cursor = caret ?? { row: last, col: 0 };
    const frame = [
      `${up(this.rowsAboveCursor(columns))}\r`,
      isFresh ? ERASE_DOWN : "",
      printed.join(""),
      changes.join("\r\n"),
      `${up(last - cursor.row)}${CSI}${cursor.col + 1}G`,
    ];
    this.writeFrame(frame.join(""), caret !== undefined);
    this.drawn = lines;
    this.drawnSize = { columns, rows };
    this.cursor = cursor;
  }

  /** A terminal that has become narrower wraps the lines of the last frame onto more rows. */
  private rowsAboveCursor(columns: number): number {
    const { row, col } = this.cursor;
    if (columns >= this.drawnSize.columns) return row;
    return this.drawn
      .slice(0, row)
      .reduce((sum, line) => sum + (Math.ceil(visibleWidth(line) / columns) || 1), Math.floor(col / columns));
  }

  /** The terminal is asked to show the frame all at once, so that it does not flicker. */
  private writeFrame(frame: string, showsCursor: boolean): void {
    this.terminal.write(`${CSI}?2026h${CSI}?25l${frame}${showsCursor ? `${CSI}?25h` : ""}${CSI}?2026l`);
  }
}

/** Makes a line safe to write: on one row, with no control sequence but styles, and none of those left on. */
function finish(line: string, columns: number): string {
  const safe = sanitizeStyled(line).trimEnd();
  const fits = columns === Infinity || visibleWidth(safe) <= columns;
  const cut = fits ? safe : sliceByColumn(safe, 0, columns, true);
  return cut.includes(CSI) ? `${cut}${CSI}0m` : cut;
}
