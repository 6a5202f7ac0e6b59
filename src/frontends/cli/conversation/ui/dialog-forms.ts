/** The parts of a dialog that take its answer: lettered choices, a list to pick from, and a line of text. */
import { Input } from "@earendil-works/pi-tui/dist/components/input.js";
import { decodePrintableKey, parseKey } from "@earendil-works/pi-tui/dist/keys.js";
import { plural } from "../../../../protocol/format.js";
import { sanitizeLine } from "../../screen/sanitize.js";
import { cut, paragraph, type Look } from "./text.js";

export interface Form {
  hint: string;
  render(look: Look, height: number, hasFocus: boolean): string[];
  /** Returns the keys that turn out to be the start of a message, and not an answer. */
  handleInput(data: string): string[] | undefined;
}

export interface Option<T> {
  label: string;
  detail?: string;
  value: T;
}

export interface Choice<T> extends Option<T> {
  /** The letter or digit that selects it. */
  key: string;
}

/** The text that a key press types, if it types any. */
function textOfKey(data: string): string | undefined {
  return decodePrintableKey(data) ?? (/^\P{Cc}+$/u.test(data) ? data : undefined);
}

/** The part of a list that fits, with the selected item in it. Each item is one or more lines. */
function around(items: string[][], selected: number, height: number, { paint }: Look): string[] {
  if (items.flat().length <= height) return items.flat();
  const at = Math.max(selected, 0);
  let [from, to] = [at, at + 1];
  const fits = (first: number, end: number): boolean => items.slice(first, end).flat().length < height;
  for (let size = 0; size < to - from;) {
    size = to - from;
    if (to < items.length && fits(from, to + 1)) to++;
    if (from > 0 && fits(from - 1, to)) from--;
  }
  const hidden = items.length - (to - from);
  return [...items.slice(from, to).flat(), ...(hidden > 0 ? [paint("dim", `  ↕ ${hidden} more`)] : [])];
}

/** Nothing is selected at first, so Enter alone answers nothing. With `ticked`, several can be chosen. */
export function choiceForm<T>(choices: Choice<T>[], answer: (values: T[]) => void, ticked?: Set<T>): Form {
  let selected = -1;
  /** The key that made the selection. A second letter after it shows that the user is typing a word. */
  let letter: string | undefined;
  const toggle = ({ value }: Choice<T>): void => void (ticked?.delete(value) || ticked?.add(value));
  return {
    hint: ticked ? "↑↓ move · Space ticks · Enter confirms" : "Press a key or ↑↓, then Enter",
    render(look, height, hasFocus) {
      const items = choices.map(({ key, label, detail, value }, index) => {
        const isSelected = hasFocus && index === selected;
        const box = ticked ? `[${ticked.has(value) ? "x" : " "}] ` : "";
        const mark = `${isSelected ? "›" : " "} ${key.padEnd(1)}  ${box}`;
        const style = !hasFocus ? "dim" : isSelected ? "cyan" : undefined;
        const text = detail ? `${label}: ${detail}` : label;
        return paragraph(text, look, style, look.paint(style ?? "bold", mark));
      });
      return around(items, selected, height, look);
    },
    handleInput(data) {
      const [key, text] = [parseKey(data), textOfKey(data)];
      const [current, before] = [choices[selected], letter];
      letter = undefined;
      if (key === "down") selected = (selected + 1) % choices.length;
      else if (key === "up") selected = (selected < 1 ? choices.length : selected) - 1;
      else if (key === "backspace") selected = -1;
      else if (key === "enter") {
        const chosen = ticked ? choices.filter(({ value }) => ticked.has(value)) : current ? [current] : [];
        if (chosen.length > 0) answer(chosen.map(({ value }) => value));
      } else if (text === " " && ticked && current) toggle(current);
      else if (text !== undefined) {
        selected = before ? -1 : choices.findIndex((choice) => choice.key === text.toLowerCase());
        const choice = choices[selected];
        if (!choice) return before ? [before, data] : [data];
        if (ticked) toggle(choice);
        else letter = data;
      }
      return undefined;
    },
  };
}

/** A list that typing narrows. It is for choices that grant nothing, so one is selected from the start. */
export function listForm<T>(options: Option<T>[], answer: (value: T) => void, first = 0): Form {
  let selected = Math.max(first, 0);
  let filter = "";
  const matches = (): Option<T>[] =>
    options.filter(({ label, detail = "" }) => `${label} ${detail}`.toLowerCase().includes(filter));
  return {
    hint: "↑↓ move · type to filter · Enter chooses",
    render(look, height) {
      const { paint, width } = look;
      const found = matches();
      const labelWidth = Math.min(Math.max(...options.map(({ label }) => label.length)), width / 2);
      const items = found.map(({ label, detail = "" }, index) => {
        const name = sanitizeLine(label).padEnd(labelWidth);
        const start = index === selected ? paint("cyan", `› ${name}`) : `  ${name}`;
        return [cut(`${start}  ${paint("dim", sanitizeLine(detail))}`, width)];
      });
      const count = filter ? [`${filter}${paint("dim", `  (${plural(found.length, "result")})`)}`] : [];
      return [...count, ...around(items, selected, Math.min(height - count.length, 12), look)];
    },
    handleInput(data) {
      const [key, text, found] = [parseKey(data), textOfKey(data), matches()];
      const current = found[selected];
      if (key === "enter" && current) answer(current.value);
      else if (key === "down") selected = Math.min(selected + 1, Math.max(found.length - 1, 0));
      else if (key === "up") selected = Math.max(selected - 1, 0);
      else if (key === "backspace" || text !== undefined) {
        filter = text === undefined ? [...filter].slice(0, -1).join("") : filter + text.toLowerCase();
        selected = 0;
      }
      return undefined;
    },
  };
}

export function textForm(initial: string, answer: (text: string) => void): Form {
  const input = new Input({ prompt: "› " });
  input.setValue(initial);
  input.onSubmit = (text) => answer(text.trim());
  return {
    hint: "Enter confirms",
    render({ width }, _height, hasFocus) {
      input.focused = hasFocus;
      return input.render(width);
    },
    handleInput: (data) => void input.handleInput(data),
  };
}
