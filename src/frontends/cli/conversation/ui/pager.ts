import { parseKey } from "@earendil-works/pi-tui/dist/keys.js";
import { sanitizeLine } from "../../screen/sanitize.js";
import type { Paint } from "../../screen/output.js";
import type { Screen } from "./screen.js";
import { spread, type Look } from "./text.js";

export interface Page {
  title: string;
  /** The lines of each section, such as one file of a diff. */
  draw: (look: Look) => string[][];
  /** What `n` and `p` move by. */
  section?: string;
  startsAtEnd?: boolean;
}

/** Shows a long text on the whole screen, and resolves when the user closes it. */
export function openPager(screen: Screen, paint: Paint, page: Page): Promise<void> {
  let layout = { width: 0, lines: [] as string[], starts: [] as number[] };
  let top = page.startsAtEnd ? Infinity : 0;
  let room = 1;

  function render(width: number, height: number): string[] {
    if (width !== layout.width) {
      const sections = page.draw({ width, paint });
      let count = 0;
      const starts = sections.map(({ length }) => (count += length) - length);
      if (layout.lines.length > 0) top = Math.round((top * count) / layout.lines.length);
      layout = { width, lines: sections.flat(), starts };
    }
    const { lines } = layout;
    room = Math.max(height - 1, 1);
    top = Math.max(0, Math.min(top, lines.length - room));
    const place = `${Math.min(top + room, lines.length)}/${lines.length}`;
    const keys = `↑↓ Space scroll · ${page.section ? `n/p ${page.section} · ` : ""}q close`;
    const bar = spread(` ${keys}`, `${sanitizeLine(page.title)} · ${place} `, width);
    return [...Array.from({ length: room }, (_, row) => lines[top + row] ?? ""), paint("inverse", bar)];
  }

  function moved(key: string): number {
    if (["down", "j", "enter"].includes(key)) return top + 1;
    if (["up", "k"].includes(key)) return top - 1;
    if (["pageDown", "space", "f", "ctrl+f"].includes(key)) return top + room;
    if (["pageUp", "b", "ctrl+b"].includes(key)) return top - room;
    if (["home", "g"].includes(key)) return 0;
    if (["end", "G", "shift+g"].includes(key)) return layout.lines.length;
    if (key === "n") return layout.starts.find((start) => start > top) ?? top;
    return key === "p" ? (layout.starts.findLast((start) => start < top) ?? 0) : top;
  }

  return new Promise((resolve) => {
    screen.showPage({
      render,
      handleInput(data) {
        const key = parseKey(data) ?? "";
        if (key === "ctrl+z") return screen.suspend();
        top = moved(key);
        if (!["q", "escape", "ctrl+c", "ctrl+o"].includes(key)) return;
        screen.showPage(undefined);
        resolve();
      },
    });
  });
}
