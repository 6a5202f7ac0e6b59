import type { Span } from "../src/protocol/spans.js";

/** A stretch in which no agent worked, drawn narrower than its length. Times are milliseconds since the epoch. */
interface Gap {
  from: number;
  to: number;
}

export interface TimeScale {
  gaps: Gap[];
  /** Where a moment lies on the axis, from 0 to 1. */
  positionOf: (time: number) => number;
  timeAt: (position: number) => number;
}

const MIN_GAP_MS = 60_000;
/** Each folded gap takes this share of the working time's width, and all together at most `ALL_GAPS_SHARE`. */
const GAP_SHARE = 0.05;
const ALL_GAPS_SHARE = 0.25;

/** An axis on which long idle stretches are folded, so that a night's pause does not turn all work into hairlines. */
export function timeScale(spans: readonly Span[], from: number, to: number): TimeScale {
  const work = spans.filter(({ kind }) => kind !== "waiting").sort((a, b) => a.from - b.from);
  const idle: Gap[] = [];
  let reached = from;
  for (const span of [...work, { from: to, to }]) {
    if (span.from > reached) idle.push({ from: reached, to: span.from });
    reached = Math.max(reached, span.to);
  }
  const lengthOf = (gaps: Gap[]): number => gaps.reduce((sum, gap) => sum + gap.to - gap.from, 0);
  const workingMs = to - from - lengthOf(idle);
  const gaps = idle.filter((gap) => gap.to - gap.from > Math.max(MIN_GAP_MS, workingMs * GAP_SHARE * 2));
  const keptMs = to - from - lengthOf(gaps);
  const wanted = Math.max(1, keptMs) * Math.min(GAP_SHARE, ALL_GAPS_SHARE / (gaps.length || 1));

  // The axis is linear between these points, each a time and its distance from the start.
  const points: [time: number, distance: number][] = [[from, 0]];
  const extend = (time: number, most = Infinity): void => {
    const [last, distance] = points.at(-1) ?? [from, 0];
    points.push([time, distance + Math.min(time - last, most)]);
  };
  for (const gap of gaps) {
    extend(gap.from);
    extend(gap.to, wanted);
  }
  extend(to);
  const total = points.at(-1)?.[1] || 1;
  const convert = (value: number, input: 0 | 1, output: 0 | 1): number => {
    const index = points.findIndex((point) => point[input] >= value);
    const [before, after] = [points[index - 1], points.at(index) ?? ([from, 0] as const)];
    if (!before) return after[output];
    const share = (value - before[input]) / (after[input] - before[input]);
    return before[output] + share * (after[output] - before[output]);
  };
  return {
    gaps,
    positionOf: (time) => convert(time, 0, 1) / total,
    timeAt: (position) => convert(position * total, 1, 0),
  };
}
