import { Component, type VNode } from "preact";
import { COORDINATOR } from "../../src/protocol/agent.js";
import { costOf, formatShare, formatTokens, plural, spentOf } from "../../src/protocol/format.js";
import type { FileChange } from "../../src/protocol/landing.js";
import { workingTimeOf, statusAfterEnd, needsAttention, statusLabels } from "../../src/protocol/status.js";
import { cacheShare, labelOf, type AgentNode } from "../../src/protocol/tree.js";
import { activityOf, usageOf } from "../describe.js";
import { host } from "../host.js";
import type { Row } from "../rows.js";
import { AgentActions } from "./agent-actions.js";
import { Elapsed, Icon, IconButton, StatusIcon } from "./controls.js";

const INDENT_PX = 10;

interface Props {
  row: Row;
  /** True for the only row in the tab order. Its buttons are in the tab order too. */
  isCurrent: boolean;
  /** Absent in the sidebar, which has no selection. */
  isSelected?: boolean;
  onFocus: (id: string) => void;
  onFold: (id: string, expanded: boolean) => void;
  onActivate: (row: Row) => void;
}

type RowProps<Kind> = Props & { row: Extract<Row, { kind: Kind }> };

function sameFields(a: object, b: object): boolean {
  return Object.entries({ ...a, ...b }).every(([key]) => Reflect.get(a, key) === Reflect.get(b, key));
}

/** Re-renders only if its props change. That works because `foldTree` reuses the objects of unchanged agents. */
export class TreeRow extends Component<Props> {
  override shouldComponentUpdate({ row, ...rest }: Props): boolean {
    const { row: oldRow, ...oldRest } = this.props;
    return !sameFields(row, oldRow) || !sameFields(rest, oldRest);
  }

  override render(): VNode {
    const { row, isCurrent, isSelected, onFocus, onFold, onActivate } = this.props;
    const expanded = row.kind === "agent" ? row.expanded : undefined;
    const toggle = (event: Event): void => {
      event.stopPropagation();
      onFold(row.id, !expanded);
    };
    return (
      <div
        class={`row ${row.kind}-row${isSelected ? " selected" : ""}`}
        role="treeitem"
        aria-level={row.level}
        aria-posinset={row.position}
        aria-setsize={row.siblings}
        aria-expanded={expanded}
        aria-selected={isSelected}
        tabIndex={isCurrent ? 0 : -1}
        style={{ paddingLeft: `${(row.level - 1) * INDENT_PX}px` }}
        data-vscode-context={JSON.stringify(menuContext(this.props))}
        onFocusIn={() => onFocus(row.id)}
        onClick={({ detail: clicks }) => clicks < 2 && onActivate(row)}
      >
        <span class="twistie" onClick={expanded === undefined ? undefined : toggle}>
          {expanded !== undefined && <Icon name={expanded ? "chevron-down" : "chevron-right"} />}
        </span>
        {row.kind === "agent" && <AgentLines {...this.props} row={row} />}
        {row.kind === "shell" && <ShellLine {...this.props} row={row} />}
        {row.kind === "file" && <FileLine {...this.props} row={row} />}
      </div>
    );
  }
}

/** The values that the context menu's `when` clauses test, and that its commands receive. */
function menuContext({ row }: Props): object {
  const menu = { webviewSection: row.kind, preventDefaultContextMenuItems: true };
  if (row.kind === "shell") return { ...menu, agentId: row.id, skeinLive: !row.shell.end };
  if (row.kind === "file") return { ...menu, agentId: row.agentId, path: row.file.path };
  return {
    ...menu,
    agentId: row.id,
    skeinLive: !row.agent.end,
    skeinWorktree: !!row.agent.worktree,
    skeinChanges: row.files !== undefined,
  };
}

function AgentLines({ row, isCurrent }: RowProps<"agent">): VNode {
  const { agent, status, files, fate, overlaps } = row;
  const activity = activityOf(agent, status);
  const clock = workingTimeOf(agent, status);
  const cached = agent.contextTokens > 0 && `${formatShare(cacheShare(agent.usage))} cached`;
  const size = files
    ? plural(files.length, "file")
    : !agent.end && agent.contextTokens > 0 && formatTokens(agent.contextTokens);
  const fact = !needsAttention(status) && (fate ?? size);
  return (
    <>
      <StatusIcon status={status} />
      <span class="lines">
        <span class="line">
          <span class="grow" title={agent.description}>
            {labelOf(agent)} <span class="spoken">{statusLabels[status]},</span>{" "}
            <span class="small muted">{kindOf(agent)}</span>
          </span>
          {agent.verdict && <span class={`verdict ${agent.verdict.verdict}`}>{agent.verdict.verdict}</span>}
          {agent.cacheMiss && (
            <Icon name="database" tone="stuck" label={`Missed the cache: ${agent.cacheMiss}`} />
          )}
          {overlaps && <Icon name="git-merge" tone="stuck" label="Another agent changes the same file" />}
          <span class="figure small at-rest">
            <span class="muted">{clock && <Elapsed {...clock} />}</span>{" "}
            {agent.path !== "job" && (
              <span class="cost" title={costOf(agent)}>
                {spentOf(agent)}
              </span>
            )}
          </span>
          <span class="on-hover">
            <AgentActions agent={agent} hasChanges={!!files} tabIndex={isCurrent ? 0 : -1} />
          </span>
        </span>
        <span class="line second small muted">
          <span class={`grow ${needsAttention(status) ? `trouble ${status}-text` : ""}`} title={activity}>
            {status === "stuck" && (
              <b>
                For <Elapsed since={agent.since} />:{" "}
              </b>
            )}
            {activity}
          </span>
          <span class="figure" title={usageOf(agent)}>
            {fact}
            {cached && <span class="cached">{fact ? ` · ${cached}` : cached}</span>}
          </span>
        </span>
      </span>
    </>
  );
}

/** The default agent type is not shown. */
function kindOf({ agentId, path, agentType }: AgentNode): string {
  if (path === "fork" || path === "remote") return path;
  return agentId === COORDINATOR || agentType === "general-purpose" ? "" : agentType;
}

export function LineCounts({ files }: { files: readonly FileChange[] }): VNode {
  if (files.length > 0 && files.every(({ added }) => added === undefined)) return <>binary</>;
  const total = (count: "added" | "removed"): number =>
    files.reduce((sum, file) => sum + (file[count] ?? 0), 0);
  return (
    <>
      <span class="plus">+{total("added")}</span> <span class="minus">−{total("removed")}</span>
    </>
  );
}

function ShellLine({ row: { shell }, isCurrent }: RowProps<"shell">): VNode {
  const { command, end, startedAt, taskId } = shell;
  return (
    <>
      <Icon name="terminal" tone={!end ? "running" : end.status === "failed" ? "failed" : "idle"} />
      <span class="line lines">
        <span class="grow" title={end?.summary ?? command}>
          {command}
        </span>
        <span class="figure small muted">
          {end && statusLabels[statusAfterEnd[end.status]]} <Elapsed since={startedAt} until={end?.at} />
        </span>
        {!end && (
          <span class="on-hover">
            <IconButton
              icon="debug-stop"
              label="Stop"
              tabIndex={isCurrent ? 0 : -1}
              onPress={() => host.send({ type: "stop", taskId })}
            />
          </span>
        )}
      </span>
    </>
  );
}

const fileIcons = {
  added: "diff-added",
  modified: "diff-modified",
  deleted: "diff-removed",
  renamed: "diff-renamed",
};

function FileLine({ row: { agentId, file, leftOut, overlaps }, isCurrent }: RowProps<"file">): VNode {
  const { path } = file;
  const slash = path.lastIndexOf("/");
  return (
    <>
      <Icon name={fileIcons[file.status]} tone="idle" />
      <span class="line lines">
        <span class={leftOut ? "grow left-out" : "grow"} title={path}>
          {path.slice(slash + 1)}{" "}
          <span class="spoken">
            {file.status}
            {leftOut && ", left out"},
          </span>{" "}
          <span class="small muted">{path.slice(0, Math.max(0, slash))}</span>
        </span>
        {overlaps && <Icon name="git-merge" tone="stuck" label="Another agent changes this file" />}
        <span class="figure small at-rest">{leftOut ? "left out" : <LineCounts files={[file]} />}</span>
        <span class="on-hover">
          <IconButton
            icon={leftOut ? "add" : "remove"}
            label={leftOut ? "Include in Landing" : "Leave Out of Landing"}
            tabIndex={isCurrent ? 0 : -1}
            onPress={() => host.send({ type: "leaveOut", agentId, path, leftOut: !leftOut })}
          />
        </span>
      </span>
    </>
  );
}
