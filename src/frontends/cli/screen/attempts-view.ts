import {
  attemptsOf,
  factsOf,
  nameOfAttempt,
  rankAttempts,
  type Attempt,
  type AttemptFacts,
} from "../../../protocol/attempts.js";
import type { Tree } from "../../../protocol/tree.js";
import { fit, pad, widest } from "./layout.js";
import type { Output, Style } from "./output.js";
import { sanitizeLine } from "./sanitize.js";

const GAP = 3;
const LABEL_WIDTH = 6;
const NARROWEST = 22;
const WIDEST = 44;
/** How wide the comparison is in a file or a pipe. */
const PLAIN_COLUMNS = 160;
const SHOWN_FILES = 6;
const SHOWN_OUTPUT_LINES = 3;
const TONES: Record<AttemptFacts["tone"], Style | undefined> = {
  good: "green",
  warning: "yellow",
  bad: "red",
  plain: undefined,
};

type Cell = { lines: string[]; style?: Style };

/** One column for each attempt, the best on the left. Those that do not fit go in further tables below. */
export function drawAttempts(
  tree: Tree,
  jobId: string,
  { columns, paint }: Pick<Output, "columns" | "paint">,
): string[] {
  const ranked = rankAttempts(attemptsOf(tree, jobId));
  const room = Math.min(columns, PLAIN_COLUMNS) - LABEL_WIDTH;
  const across = Math.max(1, Math.min(ranked.length, Math.floor(room / (NARROWEST + GAP))));
  const most = Math.max(8, Math.min(WIDEST, Math.floor(room / across) - GAP));
  const lines: string[] = [];
  for (let first = 0; first < ranked.length; first += across) {
    const tables = ranked
      .slice(first, first + across)
      .map((attempt, at) => cellsOf(tree, attempt, first + at + 1, most));
    const widths = tables.map((cells) =>
      Math.min(most, widest(Object.values(cells).flatMap((cell) => cell.lines))),
    );
    for (const label of Object.keys(tables[0] ?? {})) {
      const row = tables.map((cells) => cells[label] ?? { lines: [] });
      for (let line = 0; row.some((cell) => line < cell.lines.length); line++) {
        const texts = row.map(({ lines, style }, at) => {
          const text = fit(lines[line] ?? "", most);
          const space = pad(text, widths[at] ?? 0).slice(text.length);
          return (style ? paint(style, text) : text) + space;
        });
        lines.push(
          [paint("dim", pad(line === 0 ? label : "", LABEL_WIDTH)), ...texts].join(" ".repeat(GAP)).trimEnd(),
        );
      }
    }
    lines.push("");
  }
  return lines;
}

function cellsOf(tree: Tree, attempt: Attempt, rank: number, width: number): Record<string, Cell> {
  const { agent, result } = attempt;
  const facts = factsOf(tree, attempt, Date.now());
  const cell = (text: string, style?: Style): Cell => ({ lines: wrap(sanitizeLine(text), width), style });
  const files = (result?.files ?? []).map(({ path, added, removed }) => {
    const counts = added === undefined ? "" : ` +${added} −${removed}`;
    // The end of a path says the most.
    const [name, room] = [sanitizeLine(path), width - counts.length];
    return (name.length > room ? `…${name.slice(1 - room)}` : name) + counts;
  });
  const more = files.length > SHOWN_FILES ? [`and ${files.length - SHOWN_FILES} more`] : [];
  const why =
    result?.output ?? (agent.end?.status === "failed" ? agent.end.result.split("\n", 1)[0] : "") ?? "";
  const output = why.split("\n").map(sanitizeLine).filter(Boolean);
  const telling = output.filter((line) => /^\W*(\w*error|fail|not ok)|: error\b/i.test(line));
  return {
    "": cell(nameOfAttempt(attempt), "bold"),
    Rank: cell(String(rank)),
    Check: cell(facts.check, TONES[facts.tone]),
    Tests: cell(facts.tests, result?.changedTests.length ? "yellow" : undefined),
    Change: cell(facts.change),
    Cost: cell(facts.cost),
    Time: cell(facts.time),
    State: cell(facts.state),
    Files: { lines: [...files.slice(0, SHOWN_FILES), ...more] },
    Output: {
      lines: (telling.length > 0 ? telling : output)
        .flatMap((line) => wrap(line, width))
        .slice(0, SHOWN_OUTPUT_LINES),
      style: "dim",
    },
  };
}

function wrap(text: string, width: number): string[] {
  return text.match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S+`, "gu")) ?? [];
}

/** What the user can do next with a job's attempts, from a shell. */
export function describeNextPick(tree: Tree, jobId: string): string[] {
  const attempts = attemptsOf(tree, jobId);
  const { landed, discarded } = tree.landing;
  const where = tree.cwd === process.cwd() ? "" : ` --cwd "${tree.cwd}"`;
  if (attempts.some(({ agent }) => landed.includes(agent.agentId))) {
    const branches = attempts.flatMap(({ agent }) => discarded[agent.agentId] ?? []);
    return branches.length > 0
      ? [`Discarded: ${branches.join(", ")}. To bring one back: skein worktrees restore BRANCH${where}`]
      : [];
  }
  const kept = attempts.flatMap(({ number, agent }) =>
    agent.worktree ? `To see attempt ${number}: skein diff ${agent.worktree.branch}${where}` : [],
  );
  return kept.length > 0
    ? [...kept, `To land one and discard the rest: skein pick ${tree.sessionId} NUMBER`]
    : [];
}
