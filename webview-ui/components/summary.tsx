import type { VNode } from "preact";
import { costOf, formatCost, formatTokens, spentOf } from "../../src/protocol/format.js";
import { someOf } from "../../src/protocol/landing.js";
import type { OpenSession } from "../../src/protocol/session-list.js";
import { statusLabels, countByStatus } from "../../src/protocol/status.js";
import { inFlightUsd, isAtCap, type Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import type { Filter } from "../rows.js";
import { Icon, LinkButton, StatusIcon } from "./controls.js";

const NEARLY_SPENT = 0.8;

/** The top of the sidebar: what needs the user, what is stuck, and what it costs. */
export function Summary(props: {
  tree: Tree;
  sessions: readonly OpenSession[];
  filter: Filter;
  onFilter: (filter: Filter) => void;
}): VNode {
  const { tree, sessions, filter, onFilter } = props;
  const share = Math.min(1, tree.costUsd / tree.maxCostUsd);
  const spentShare = Math.min(1, (tree.costUsd - tree.estimatedUsd) / tree.maxCostUsd);
  const spent = `${costOf(tree)} of ${formatCost(tree.maxCostUsd)}`;
  const inFlight = inFlightUsd(tree);
  const counts = countByStatus(tree);
  // The filter's button stays when its last agent has moved on, or nothing could turn the filter off.
  if (filter.status && !counts.some(([status]) => status === filter.status)) counts.push([filter.status, 0]);
  return (
    <header class="summary">
      <h1 class="grow" title={tree.title}>
        {tree.title || "New session"}
      </h1>
      <div class="line">
        <div
          class={share >= NEARLY_SPENT || isAtCap(tree) ? "meter nearly-spent" : "meter"}
          role="meter"
          aria-label="Cost against the cap"
          aria-valuenow={Math.round(share * 100)}
          aria-valuetext={spent}
        >
          <div style={{ width: `${spentShare * 100}%` }} />
          <div class="reserved" style={{ width: `${(share - spentShare) * 100}%` }} />
        </div>
        <button
          type="button"
          class="flat figure"
          title="Change the cost cap"
          onClick={() => host.run("raiseCap")}
        >
          <b>{spentOf(tree)}</b> <span class="muted">of {formatCost(tree.maxCostUsd)}</span>
        </button>
      </div>
      {tree.estimatedUsd > 0 && (
        <p class="note small muted">
          <Icon name="info" /> {formatCost(tree.estimatedUsd)} more is reserved for requests that never
          reported their usage.
        </p>
      )}
      {inFlight > 0 && tree.costUsd + inFlight > tree.maxCostUsd && (
        <p class="note small muted">
          <Icon name="warning" /> Requests in flight can still add up to {formatCost(inFlight)}.
        </p>
      )}
      {tree.unpricedTokens > 0 && (
        <p class="note small muted">
          <Icon name="info" /> {formatTokens(tree.unpricedTokens)} tokens have no known price; the cap counts
          them too.
        </p>
      )}
      {tree.costUnknown && (
        <p class="note small muted">
          <Icon name="warning" tone="stuck" /> An external agent has not reported its cost, so the cap does
          not count it.
        </p>
      )}
      {counts.length > 0 && (
        <div class="counts" role="group" aria-label="Show only agents that are">
          {counts.map(([status, count]) => (
            <button
              key={status}
              type="button"
              class={`flat count ${status}-count`}
              aria-pressed={filter.status === status}
              onClick={() => onFilter({ ...filter, status: filter.status === status ? undefined : status })}
            >
              <StatusIcon status={status} />
              {count} {statusLabels[status]}
            </button>
          ))}
        </div>
      )}
      {sessions
        .find(({ id }) => id === tree.sessionId)
        ?.overlaps.map(({ sessionId, title, paths }) => (
          <p key={sessionId} class="note small">
            <Icon name="git-merge" tone="stuck" />
            <span class="trouble" title={`${title}\n${someOf(paths, 20)}`}>
              {someOf(paths, 2)} {paths.length > 1 ? "are" : "is"} also changed by{" "}
              <LinkButton title={title} onPress={() => host.post({ type: "select", sessionId })}>
                another session
              </LinkButton>
            </span>
          </p>
        ))}
      {tree.label && (
        <p class="note small muted">
          <Icon name="beaker" />
          <span>
            {tree.label}{" "}
            <LinkButton title={tree.cwd} onPress={() => host.run("openProject")}>
              Open its project
            </LinkButton>
          </span>
        </p>
      )}
    </header>
  );
}
