import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { spentOf } from "../../src/protocol/format.js";
import { statusLabels } from "../../src/protocol/status.js";
import { findAgent, isLive, labelOf, type AgentNode, type Tree } from "../../src/protocol/tree.js";
import {
  describeLeft,
  workflowProgress,
  type PhaseProgress,
  type WorkCounts,
} from "../../src/protocol/workflow.js";
import { firstLine } from "../describe.js";
import { host } from "../host.js";
import { AgentActions } from "./agent-actions.js";
import { Fold, Icon, IconButton, LinkButton, Markdown, SectionToggle, StatusIcon } from "./controls.js";
import type { SectionProps } from "./sections.js";

/** Failures listed at first, and added by each "Show more". */
const FAILURES_AT_ONCE = 3;
const MORE_FAILURES = 20;

/** The runs that are under way, and the latest. An earlier one is on its own page in the tree. */
export function WorkflowSections({ tree, hidden, onOpen }: SectionProps): VNode {
  const runs = Object.keys(tree.workflows).flatMap((runId) => findAgent(tree, runId) ?? []);
  const shown = hidden ? [] : runs.filter((run) => isLive(run) || run === runs.at(-1));
  return (
    <>
      {shown.map((run) => (
        <WorkflowSection key={run.agentId} tree={tree} job={run} onOpen={onOpen} />
      ))}
    </>
  );
}

interface Props {
  tree: Tree;
  job: AgentNode;
  onOpen: (agentId: string) => void;
}

function WorkflowSection(props: Props): VNode {
  const { tree, job } = props;
  const [shown, setShown] = useState(true);
  const name = tree.workflows[job.agentId]?.name;
  return (
    <section class="workflow" aria-label={`Workflow ${name}`}>
      <div class="line section-header">
        <SectionToggle title="Workflow" shown={shown} onToggle={setShown} />
        <span class="grow small muted" title={name}>
          {name}
        </span>
        <span class="actions">
          <AgentActions agent={job} hasChanges={false} />
        </span>
      </div>
      {shown && <Progress {...props} />}
    </section>
  );
}

function Progress({ tree, job, onOpen }: Props): VNode | null {
  const [listed, setListed] = useState(FAILURES_AT_ONCE);
  // Text that streams redraws the view many times a second, and changes none of these.
  const progress = useMemo(
    () => workflowProgress(tree, job.agentId),
    [tree.agents, tree.workflows, tree.status, tree.permissions],
  );
  if (!progress) return null;
  const { phases, status, run } = progress;
  const agents = phases.flatMap((phase) => phase.agents);
  const failed = agents.filter(({ end }) => end?.status === "failed");
  const left = describeLeft(progress);
  const isPlain = phases.length === 1 && phases[0]?.title === "";
  return (
    <div class="workflow-body small">
      <p class="line">
        <StatusIcon status={status} label={statusLabels[status]} />
        <span class="grow">
          {status === "paused" && <b>Paused: </b>}
          {describeWork(progress)}
        </span>
        <span class="figure">{costOfWork(progress, agents)}</span>
      </p>
      {isPlain ? (
        <Bar counts={progress} label={run.name} />
      ) : (
        <ol class="phases" aria-label="Phases">
          {phases.map((phase) => (
            <Phase key={phase.title} phase={phase} />
          ))}
        </ol>
      )}
      {left && <p class="muted">{left}</p>}
      {failed.slice(0, listed).map((agent) => (
        <p key={agent.agentId} class="line">
          <StatusIcon status="failed" label="failed" />
          <span class="grow" title={agent.end?.result}>
            <LinkButton onPress={() => onOpen(agent.agentId)}>{labelOf(agent)}</LinkButton>{" "}
            <span class="muted">{firstLine(agent.end?.result ?? "")}</span>
          </span>
          <IconButton
            icon="debug-restart"
            label={`Retry ${labelOf(agent)}`}
            onPress={() => host.send({ type: "resume", agentId: agent.agentId })}
          />
        </p>
      ))}
      {failed.length > listed && (
        <LinkButton onPress={() => setListed(listed + MORE_FAILURES)}>
          Show more failures ({failed.length - listed})
        </LinkButton>
      )}
      {run.savedAs && (
        <p class="muted">
          Saved as{" "}
          <LinkButton title={run.savedAs} onPress={() => host.run("openFile", { path: run.savedAs })}>
            /{run.name}
          </LinkButton>
        </p>
      )}
    </div>
  );
}

function describeWork({ total, done, failed, stopped }: WorkCounts): string {
  if (total === 0) return "No agent yet";
  return [`${done} of ${total} done`, failed && `${failed} failed`, stopped && `${stopped} stopped`]
    .filter(Boolean)
    .join(", ");
}

function costOfWork({ costUsd }: WorkCounts, agents: AgentNode[]): string {
  const estimatedUsd = agents.reduce((sum, agent) => sum + agent.estimatedUsd, 0);
  return spentOf({ costUsd, estimatedUsd, costUnknown: agents.some((agent) => agent.costUnknown) });
}

function Phase({ phase }: { phase: PhaseProgress }): VNode {
  const { state, total, done, agents } = phase;
  const title = phase.title || "Other";
  return (
    <li class={state === "ahead" ? "muted" : ""} aria-current={state === "active" ? "step" : undefined}>
      <span class="grow" title={title}>
        {title}
      </span>
      <Bar counts={phase} label={title} />
      <span class="figure">{total > 0 && `${done}/${total}`}</span>
      <span class="figure muted">{total > 0 && costOfWork(phase, agents)}</span>
    </li>
  );
}

function Bar({ counts, label }: { counts: WorkCounts; label: string }): VNode {
  const { total, done, failed, stopped, running } = counts;
  const words = `${describeWork(counts)}${running > 0 ? `, ${running} running` : ""}`;
  const part = (name: string, count: number): VNode | false =>
    count > 0 && <div class={name} style={{ width: `${(100 * count) / total}%` }} />;
  return (
    <div
      class="meter"
      role="progressbar"
      title={words}
      aria-label={label}
      aria-valuenow={done + failed + stopped}
      aria-valuemax={total}
      aria-valuetext={words}
    >
      {part("done-part", done)}
      {part("failed-part", failed + stopped)}
      {part("reserved", running)}
    </div>
  );
}

/** A job has no conversation. Its page has what its script logged, its result, and the script. */
export function JobPage(props: Props & { withProgress: boolean }): VNode {
  const { tree, job, withProgress } = props;
  const { agentId, end } = job;
  const run = tree.workflows[agentId];
  const isJson = /^[[{]/.test(end?.result ?? "");
  return (
    <>
      {withProgress && <Progress {...props} />}
      {run?.description && <p class="muted">{run.description}</p>}
      {run && (
        <Fold
          summary="Script"
          body={() => (
            <pre class="output" tabIndex={0}>
              {run.script}
            </pre>
          )}
        />
      )}
      {run?.log.map((line, index) => (
        <p key={index} class="note small">
          <Icon name="output" tone="idle" /> {line}
        </p>
      ))}
      {end && !end.continues && (
        <div class="job-result" role="group" aria-label="Result">
          <h2>
            {end.status === "completed" ? "Result" : end.status === "failed" ? "It failed" : "It was stopped"}
          </h2>
          {isJson || end.status !== "completed" ? (
            <pre>{end.result}</pre>
          ) : (
            <Markdown text={end.result} agentId={agentId} />
          )}
        </div>
      )}
    </>
  );
}
