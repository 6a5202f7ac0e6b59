import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { auditSession, type AgentAudit } from "../../src/protocol/audit.js";
import type { JournalEvent } from "../../src/protocol/events.js";
import { costOf, formatDuration, formatShare, plural, spentOf } from "../../src/protocol/format.js";
import { describeDoing } from "../../src/protocol/spans.js";
import { statusLabels } from "../../src/protocol/status.js";
import type { Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { timeScale, type TimeScale } from "../time-scale.js";
import { Fold, Icon, StatusIcon } from "./controls.js";

const REDRAW_MS = 5000;
const TICKS = [0, 0.25, 0.5, 0.75, 1];
const ROW_PX = 24;
/** Rows are drawn this far beyond the view. */
const MARGIN_ROWS = 15;

interface Props {
  tree: Tree;
  selected: string | undefined;
  onOpen: (agentId: string) => void;
}

/** A bar for each agent, and the audit. */
export function Timeline({ tree, selected, onOpen }: Props): VNode | null {
  const [events, setEvents] = useState<JournalEvent[]>();
  useLayoutEffect(() => {
    const stop = host.listen((message) => {
      if (message.type === "timeline" && message.sessionId === tree.sessionId)
        setEvents((known = []) => [...known.slice(0, message.from), ...message.events]);
    });
    host.post({ type: "watchTimeline", isShown: true });
    return () => {
      stop();
      host.post({ type: "watchTimeline", isShown: false });
    };
  }, []);
  const [redraws, setRedraws] = useState(0);
  // The tree changes many times a second, and the audit follows the slower pace of the journal.
  const audit = useMemo(() => events && auditSession(events, Date.now(), tree), [events, redraws]);
  const spans = useMemo(() => audit?.agents.flatMap((agent) => agent.spans) ?? [], [audit]);
  const scale = useMemo(() => audit && timeScale(spans, audit.from, audit.to), [audit]);
  // A long wait sends no events, and its bar must grow all the same.
  useEffect(() => {
    if (audit?.status !== "running") return undefined;
    const timer = setInterval(() => setRedraws((count) => count + 1), REDRAW_MS);
    return () => clearInterval(timer);
  }, [audit?.status]);
  const body = useRef<HTMLTableSectionElement>(null);
  const [firstRow, setFirstRow] = useState(0);
  const scrolled = (): void =>
    setFirstRow(
      Math.max(0, Math.floor(-(body.current?.getBoundingClientRect().top ?? 0) / ROW_PX) - MARGIN_ROWS),
    );

  return useMemo(() => {
    if (!audit || !scale) return null;
    const { agents, waste } = audit;
    const end = Math.min(agents.length, firstRow + Math.ceil(screen.height / ROW_PX) + 2 * MARGIN_ROWS);
    const gap = (rows: number): VNode | false =>
      rows > 0 && <tr aria-hidden style={{ height: `${rows * ROW_PX}px` }} />;
    return (
      <section class="timeline" aria-label="Time and cost" tabIndex={0} onScroll={scrolled}>
        <p class="muted">
          {formatDuration(audit.to - audit.from)} · {costOf(audit)} · {formatShare(audit.cacheShare)} of input
          from the cache
        </p>
        <p class="legend small" title="Summed over all agents">
          <span>
            <i class="model-span" /> Model {formatDuration(audit.modelMs)}
          </span>
          <span>
            <i class="tool-span" /> Tools {formatDuration(audit.toolMs)}
          </span>
          <span>
            <i class="waiting-span" /> Waiting {formatDuration(audit.waitingMs)}
          </span>
          {scale.gaps.length > 0 && (
            <span>
              <i class="folded-span" /> Idle{" "}
              {formatDuration(scale.gaps.reduce((sum, one) => sum + one.to - one.from, 0))}, folded
            </span>
          )}
        </p>
        {waste.length === 0 ? (
          <p class="small muted">The audit found no waste.</p>
        ) : (
          <Fold
            open={waste.length <= 3}
            summary={`The audit found ${plural(waste.length, "case")} of waste`}
            body={() =>
              waste.map(({ text }) => (
                <p key={text} class="note small">
                  <Icon name="warning" tone="stuck" /> {text}
                </p>
              ))
            }
          />
        )}
        <table aria-rowcount={agents.length + 1}>
          <thead>
            <tr>
              <th scope="col" class="name-cell">
                Agent
              </th>
              <th scope="col" class="path-cell">
                Path
              </th>
              <th scope="col" aria-label="Time">
                <div class="axis small muted">
                  {TICKS.map((share) => (
                    <span key={share}>{formatDuration(scale.timeAt(share) - audit.from)}</span>
                  ))}
                </div>
              </th>
              <th scope="col" class="figure cost-cell">
                Cost
              </th>
              <th scope="col" class="figure cache-cell">
                Cache
              </th>
            </tr>
          </thead>
          <tbody ref={body}>
            {gap(firstRow)}
            {agents.slice(firstRow, end).map((agent, index) => (
              <AgentBar
                key={agent.agentId}
                agent={agent}
                scale={scale}
                rowIndex={firstRow + index + 2}
                isSelected={agent.agentId === selected}
                onOpen={onOpen}
              />
            ))}
            {gap(agents.length - end)}
          </tbody>
        </table>
      </section>
    );
  }, [audit, firstRow, selected]);
}

function AgentBar(props: {
  agent: AgentAudit;
  scale: TimeScale;
  rowIndex: number;
  isSelected: boolean;
  onOpen: (agentId: string) => void;
}): VNode {
  const { agent, scale, rowIndex, isSelected, onOpen } = props;
  const place = ({ from, to }: { from: number; to: number }): Record<string, string> => {
    const left = scale.positionOf(from);
    return { left: `${100 * left}%`, width: `${100 * (scale.positionOf(to) - left)}%` };
  };
  const times = `Model ${formatDuration(agent.modelMs)}, tools ${formatDuration(agent.toolMs)}, waiting ${formatDuration(agent.waitingMs)}`;
  // The tree beside the timeline selects an agent from the keyboard.
  return (
    <tr aria-rowindex={rowIndex} class={isSelected ? "selected" : ""} onClick={() => onOpen(agent.agentId)}>
      <th scope="row" title={`${agent.label}: ${agent.agentType} on ${agent.model}`}>
        <span class="line" style={{ paddingLeft: `${agent.depth * 10}px` }}>
          <span class="grow">{agent.label}</span>
          <StatusIcon status={agent.standing} label={statusLabels[agent.standing]} />
        </span>
      </th>
      <td class="muted path-cell" title={agent.route}>
        {agent.path}
      </td>
      <td>
        <div class="bar" role="img" aria-label={times}>
          {agent.spans.map((span) => (
            <span
              key={span.from}
              class={`${span.kind}-span`}
              title={`${formatDuration(span.to - span.from)} ${describeDoing(span)}`}
              style={place(span)}
            />
          ))}
          {scale.gaps.map((gap) => (
            <span
              key={`gap ${gap.from}`}
              class="folded-span"
              title={`No agent worked for ${formatDuration(gap.to - gap.from)}`}
              style={place(gap)}
            />
          ))}
        </div>
      </td>
      <td class="figure" title={costOf(agent)}>
        {agent.path !== "job" && spentOf(agent)}
      </td>
      <td class="figure cache-cell">{formatShare(agent.cacheShare)}</td>
    </tr>
  );
}
