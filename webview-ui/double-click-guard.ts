import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { DOUBLE_CLICK_MS } from "../src/protocol/request-display.js";

/**
 * Whether an element has stayed in its place for a double click's time. Until then, a click on it was aimed at
 * whatever was there before.
 */
export function useSteady(element: RefObject<HTMLElement | null>): boolean {
  const [steady, setSteady] = useState(false);
  const top = useRef<number | undefined>(undefined);
  const timer = useRef<number | undefined>(undefined);
  const measure = (): number | undefined => element.current?.getBoundingClientRect().top;

  useLayoutEffect(() => {
    const now = measure();
    if (now === top.current) return;
    top.current = now;
    setSteady(false);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => setSteady(true), DOUBLE_CLICK_MS);
  });
  useEffect(() => {
    // When the user scrolls, they expect the element to move, so that does not count.
    const follow = (): void => void (top.current = measure());
    addEventListener("scroll", follow, true);
    return () => {
      removeEventListener("scroll", follow, true);
      clearTimeout(timer.current);
    };
  }, []);
  return steady;
}

let lastPressAt = -Infinity;

/** Notes a click on a button whose effect may put another button under the pointer. */
export function notePress({ detail: clicks }: MouseEvent): void {
  if (clicks > 0) lastPressAt = performance.now();
}

/**
 * False while a button that has just appeared, or has changed its `meaning`, could get the second half of a double
 * click. Send becomes Interrupt in this way, and Stop becomes Resume.
 */
export function useSettled(meaning: string): boolean {
  const settlesAt = useMemo(() => lastPressAt + DOUBLE_CLICK_MS, [meaning]);
  const [, redraw] = useState(0);
  const left = settlesAt - performance.now();
  useEffect(() => {
    if (left <= 0) return undefined;
    const timer = setTimeout(() => redraw((count) => count + 1), left);
    return () => clearTimeout(timer);
  });
  return left <= 0;
}
