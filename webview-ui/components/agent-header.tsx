import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Todo, Verdict } from "../../src/protocol/agent.js";
import { costOf } from "../../src/protocol/format.js";
import { workingTimeOf, agentStatusOf, statusLabels } from "../../src/protocol/status.js";
import { labelOf, type AgentNode, type Tree } from "../../src/protocol/tree.js";
import { usageOf } from "../describe.js";
import { AgentActions } from "./agent-actions.js";
import { Elapsed, Fold, Icon, IconButton, StatusIcon } from "./controls.js";

/** The top of an agent's page. Its conversation and its message box follow. */
export function AgentHeader({
  tree,
  agent,
  onBack,
}: {
  tree: Tree;
  agent: AgentNode;
  /** Absent in the wide view, where the tree stays beside the page and keeps the keyboard. */
  onBack?: () => void;
}): VNode {
  const heading = useRef<HTMLHeadingElement>(null);
  useLayoutEffect(() => {
    if (!onBack) return undefined;
    const opener = document.activeElement;
    if (document.hasFocus()) heading.current?.focus();
    // Restore focus in a microtask, because the tree is visible again only after this page unmounts.
    return () => queueMicrotask(() => opener instanceof HTMLElement && document.hasFocus() && opener.focus());
  }, []);
  const status = agentStatusOf(tree, agent);
  const clock = workingTimeOf(agent, status);
  const { hold, end } = agent;
  return (
    <section class="agent-header" aria-label="Agent">
      <div class="line">
        {onBack && <IconButton icon="arrow-left" label="Back to All Agents" onPress={onBack} />}
        <h2 class="grow" tabIndex={-1} ref={heading} title={agent.description}>
          {labelOf(agent)}
        </h2>
        <AgentActions agent={agent} hasChanges={agent.agentId in tree.landing.changes} />
      </div>
      <div class="line">
        <StatusIcon status={status} />
        <span class="grow status-label">{statusLabels[status]}</span>
        <span class="figure">
          <span class="muted">{clock && <Elapsed {...clock} />}</span>{" "}
          {agent.path !== "job" && <span class="cost">{costOf(agent)}</span>}
        </span>
      </div>
      {hold && status !== "paused" && (
        <p class={`small ${status}-text`}>
          {hold.reason} (for <Elapsed since={agent.since} />)
        </p>
      )}
      {end?.status === "failed" && <p class="small failed-text">{end.result.split("\n\n", 1)}</p>}
      {agent.cacheMiss && <p class="small stuck-text">Missed the cache: {agent.cacheMiss}</p>}
      {agent.path !== "job" && <Details agent={agent} />}
      {agent.verdict && <Checks verdict={agent.verdict} />}
      {agent.todos.length > 0 && <Todos todos={agent.todos} />}
    </section>
  );
}

function Details({ agent }: { agent: AgentNode }): VNode {
  const { path, agentType, model, worktree } = agent;
  return (
    <Fold
      summary={
        <span class="grow small muted">
          {path === "fork" ? path : agentType} · {model}
        </span>
      }
      body={() => (
        <p class="small muted">
          {usageOf(agent)}
          {worktree && `, on the branch ${worktree.branch}`}
        </p>
      )}
    />
  );
}

function Checks({ verdict }: { verdict: Verdict }): VNode {
  const checks = (): VNode[] =>
    verdict.checks.map(({ command, passed, finding }, index) => (
      <p key={index} class="note small">
        <Icon
          name={passed ? "pass" : "error"}
          tone={passed ? "done" : "failed"}
          label={passed ? "Passed" : "Failed"}
        />
        <span>
          <code>{command}</code> {finding}
        </span>
      </p>
    ));
  return (
    <Fold
      open
      summary={
        <>
          Verdict <span class={`verdict ${verdict.verdict}`}>{verdict.verdict}</span>
        </>
      }
      body={checks}
    />
  );
}

const todoIcons = { pending: "circle-large", in_progress: "arrow-circle-right", completed: "pass" };

function Todos({ todos }: { todos: readonly Todo[] }): VNode {
  const done = todos.filter(({ status }) => status === "completed").length;
  const items = (): VNode[] =>
    todos.map(({ content, status }, index) => (
      <p key={index} class="note small">
        <Icon name={todoIcons[status]} label={status.replace("_", " ")} /> {content}
      </p>
    ));
  return <Fold open={done < todos.length} summary={`To do: ${done} of ${todos.length} done`} body={items} />;
}
