import type { VNode } from "preact";
import { useCallback, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { COORDINATOR } from "../../src/protocol/agent.js";
import type { Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { MANY_AGENTS, visibleRows, ranksOf, rowsOf, type Filter, type Ranks, type Row } from "../rows.js";
import { LinkButton, SectionToggle } from "./controls.js";
import { TreeRow } from "./tree-row.js";

/** The largest share of the sidebar's height that the CSS gives the tree. */
const TREE_SHARE = 0.55;

interface Props {
  tree: Tree;
  /** The tree keeps its expanded rows and scroll position while an agent's page covers it. */
  hidden?: boolean;
  /** The agent that the wide view shows beside the tree. There, the tree has the full height. */
  selected?: string;
  filter: Filter;
  onFilter: (filter: Filter) => void;
  onOpen: (agentId: string) => void;
}

export function AgentTree({ tree, hidden, selected, filter, onFilter, onOpen }: Props): VNode {
  const list = useRef<HTMLDivElement>(null);
  const [shown, setShown] = useState(true);
  const [unfolded, setUnfolded] = useState<Record<string, boolean>>({});
  const [focused, setFocused] = useState(COORDINATOR);
  const [pointerLeaves, setPointerLeaves] = useState(0);
  const ranks = useRef<Ranks>(new Map());
  const rows = useMemo(() => {
    // Rows are not reordered while the pointer or the keyboard focus is in the tree.
    const isInUse = list.current?.matches(":hover, :has(:focus-visible)");
    if (!isInUse) ranks.current = ranksOf(tree);
    return rowsOf(tree, unfolded, filter, ranks.current);
  }, [tree, unfolded, filter, pointerLeaves]);
  const current = rows.find(({ id }) => id === focused) ?? rows[0];

  const [scrollTop, setScrollTop] = useState(0);
  // The row that a key moves to may not have been drawn yet.
  const takesFocus = useRef<string | undefined>(undefined);
  useLayoutEffect(() => {
    if (takesFocus.current === focused)
      list.current?.querySelector<HTMLElement>(":scope > [tabindex='0']")?.focus();
    takesFocus.current = undefined;
  }, [focused]);

  const fold = useCallback(
    (id: string, expanded: boolean) => setUnfolded((all) => ({ ...all, [id]: expanded })),
    [],
  );
  const isDrawn = shown && rows.length > 0;
  useLayoutEffect(() => setScrollTop(list.current?.scrollTop ?? 0), [isDrawn, hidden]);
  const activate = useCallback(
    (row: Row): void => {
      if (row.kind === "agent") onOpen(row.id);
      else if (row.kind === "file") host.run("openDiff", { agentId: row.agentId, path: row.file.path });
      else host.run("openFile", { path: row.shell.outputFile });
    },
    [onOpen],
  );

  const navigate = (event: KeyboardEvent): void => {
    // Enter and Space on a row's button activate that button, not the row.
    if (!current || (event.target instanceof HTMLButtonElement && ["Enter", " "].includes(event.key))) return;
    const index = rows.indexOf(current);
    const focus = (to: number): void => {
      const row = rows[to];
      if (!row) return;
      takesFocus.current = row.id;
      setFocused(row.id);
    };
    const expanded = current.kind === "agent" ? current.expanded : undefined;
    const keys: Record<string, () => void> = {
      ArrowDown: () => focus(index + 1),
      ArrowUp: () => focus(index - 1),
      Home: () => focus(0),
      End: () => focus(rows.length - 1),
      ArrowRight: () => (expanded ? focus(index + 1) : expanded === false && fold(current.id, true)),
      ArrowLeft: () =>
        expanded ? fold(current.id, false) : focus(rows.findIndex(({ id }) => id === current.parentId)),
      Enter: () => activate(current),
      " ": () => activate(current),
    };
    const action = keys[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  };

  return (
    <section class="agents" aria-label="Agents" hidden={hidden}>
      <div class="line section-header">
        <SectionToggle title="Agents" shown={shown} onToggle={setShown} />
        {shown && tree.agents.length >= MANY_AGENTS && (
          <input
            class="small"
            aria-label="Filter agents"
            placeholder="Filter"
            value={filter.text}
            onInput={(event) => onFilter({ ...filter, text: event.currentTarget.value })}
          />
        )}
      </div>
      {isDrawn && (
        <div
          class="tree"
          role="tree"
          aria-label="Agents"
          ref={list}
          onKeyDown={navigate}
          onScroll={(event) => setScrollTop(event.currentTarget.scrollTop)}
          onPointerLeave={() => setPointerLeaves(pointerLeaves + 1)}
        >
          {visibleRows(rows, scrollTop, innerHeight * (selected === undefined ? TREE_SHARE : 1), current).map(
            (row, index) =>
              typeof row === "number" ? (
                <div key={index} role="none" style={{ height: `${row}px` }} />
              ) : (
                <TreeRow
                  key={row.id}
                  row={row}
                  isCurrent={row === current}
                  isSelected={selected === undefined ? undefined : row.id === selected}
                  onFocus={setFocused}
                  onFold={fold}
                  onActivate={activate}
                />
              ),
          )}
        </div>
      )}
      {shown && rows.length === 0 && tree.agents.length > 0 && (
        <p class="padded muted">
          No agent matches the filter.{" "}
          <LinkButton onPress={() => onFilter({ text: "" })}>Show all</LinkButton>
        </p>
      )}
    </section>
  );
}
