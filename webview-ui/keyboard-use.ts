import { DOUBLE_CLICK_MS, TYPING_PAUSE_MS } from "../src/protocol/request-display.js";
import type { KeyboardUse } from "../src/protocol/sidebar.js";
import { host } from "./host.js";

/** A field with half-written text counts as busy however long the pause, as the user may go on at any moment. */
function isWriting(): boolean {
  const field = document.activeElement;
  return (
    field?.matches("textarea, input:not([type]), input[type=text]") === true &&
    (field as HTMLInputElement).value !== ""
  );
}

/** Tells the extension whether the sidebar has the keyboard and whether it is in use, so that no modal interrupts. */
export function reportKeyboardUse(): void {
  let busyUntil = 0;
  let timer: number | undefined;
  let reported: KeyboardUse | undefined;

  const report = (): void => {
    const left = busyUntil - performance.now();
    clearTimeout(timer);
    if (left > 0) timer = setTimeout(report, left);
    const use = !document.hasFocus() ? "elsewhere" : left > 0 || isWriting() ? "busy" : "idle";
    if (use !== reported) host.post({ type: "keyboard", use: (reported = use) });
  };
  const busyFor = (ms: number) => (): void => {
    busyUntil = Math.max(busyUntil, performance.now() + ms);
    report();
  };

  for (const name of ["keydown", "input", "compositionupdate", "pointerdown", "wheel"])
    addEventListener(name, busyFor(TYPING_PAUSE_MS), { capture: true, passive: true });
  // A moving pointer may be on its way to a card's button.
  for (const name of ["focus", "pointermove"]) addEventListener(name, busyFor(DOUBLE_CLICK_MS));
  addEventListener("blur", report);
  host.listen(({ type }) => type === "compose" && busyFor(TYPING_PAUSE_MS)());
  busyFor(DOUBLE_CLICK_MS)();
}
