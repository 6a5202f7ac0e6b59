import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { auditSession, type AgentAudit, type Audit } from "../../src/protocol/audit.js";
import type { JournalEvent } from "../../src/protocol/events.js";
import { costOf, formatDuration, formatShare } from "../../src/protocol/format.js";
import type { ToTimeline } from "../../src/protocol/sidebar.js";
import { describeDoing } from "../../src/protocol/spans.js";
import { statusLabels } from "../../src/protocol/status.js";
import { host } from "../host.js";
import { Icon } from "./controls.js";

const REDRAW_MS = 5000;
const TICKS = [0, 0.25, 0.5, 0.75, 1];

/** A bar for each agent, with the audit beside it. */
export function Timeline(): VNode | null {
  const [events, setEvents] = useState<JournalEvent[]>();
  useLayoutEffect(() => {
    const stop = host.listen<ToTimeline>(({ from, events }) =>
      setEvents((known = []) => [...known.slice(0, from), ...events]),
    );
    host.post({ type: "ready" });
    return stop;
  }, []);
  const [now, setNow] = useState(Date.now);
  const audit = useMemo(() => events && auditSession(events, now), [events, now]);
  // A long wait sends no events, and its bar must grow all the same.
  useEffect(() => {
    if (audit?.status !== "running") return undefined;
    const timer = setInterval(() => setNow(Date.now()), REDRAW_MS);
    return () => clearInterval(timer);
  }, [audit?.status]);

  if (!audit) return null;
  if (!audit.sessionId) return <main class="timeline">No session is open.</main>;
  return (
    <main class="timeline" tabIndex={0}>
      <h1>{audit.title}</h1>
      <p class="muted">
        {audit.status} · {formatDuration(audit.to - audit.from)} · {costOf(audit)} ·{" "}
        {formatShare(audit.cacheShare)} of input from the cache
      </p>
      {audit.label && (
        <p class="note muted">
          <Icon name="beaker" /> {audit.label}
        </p>
      )}
      <p class="legend">
        <span class="model-span" /> Model {formatDuration(audit.modelMs)}
        <span class="tool-span" /> Tools {formatDuration(audit.toolMs)}
        <span class="waiting-span" /> Waiting {formatDuration(audit.waitingMs)}
        <i class="muted">summed over agents</i>
      </p>
      <div class="beside">
        <section class="audit" aria-label="Audit">
          <h2>{audit.waste.length === 0 ? "The audit found no waste" : "Waste that the audit found"}</h2>
          {audit.waste.map(({ text }) => (
            <p key={text} class="note">
              <Icon name="warning" tone="stuck" /> {text}
            </p>
          ))}
        </section>
        <table>
          <thead>
            <tr>
              <th scope="col">Agent</th>
              <th scope="col">Path</th>
              <th scope="col">Status</th>
              <th scope="col" aria-label="Time">
                <div class="axis small muted">
                  {TICKS.map((share) => (
                    <span key={share}>{formatDuration(share * (audit.to - audit.from))}</span>
                  ))}
                </div>
              </th>
              <th scope="col" class="figure">
                Cost
              </th>
              <th scope="col" class="figure">
                Cache
              </th>
            </tr>
          </thead>
          <tbody>
            {audit.agents.map((agent) => (
              <AgentBar key={agent.agentId} audit={audit} agent={agent} />
            ))}
          </tbody>
        </table>
      </div>
    </main>
  );
}

function AgentBar({ audit, agent }: { audit: Audit; agent: AgentAudit }): VNode {
  const width = (ms: number): string => `${(100 * ms) / (audit.to - audit.from || 1)}%`;
  const times = `Model ${formatDuration(agent.modelMs)}, tools ${formatDuration(agent.toolMs)}, waiting ${formatDuration(agent.waitingMs)}`;
  return (
    <tr>
      <th
        scope="row"
        style={{ paddingLeft: `${agent.depth}em` }}
        title={`${agent.agentType} on ${agent.model}`}
      >
        {agent.label}
      </th>
      <td class="muted" title={agent.route}>
        {agent.path}
      </td>
      <td class={`muted ${agent.standing}-text`}>{statusLabels[agent.standing]}</td>
      <td class="bar-cell">
        <div class="bar" role="img" aria-label={times}>
          {agent.spans.map((span) => (
            <span
              key={span.from}
              class={`${span.kind}-span`}
              title={`${formatDuration(span.to - span.from)} ${describeDoing(span)}`}
              style={{ left: width(span.from - audit.from), width: width(span.to - span.from) }}
            />
          ))}
        </div>
      </td>
      <td class="figure">{costOf(agent)}</td>
      <td class="figure">{formatShare(agent.cacheShare)}</td>
    </tr>
  );
}
