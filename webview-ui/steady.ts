import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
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
