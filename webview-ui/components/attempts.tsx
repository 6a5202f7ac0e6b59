import type { VNode } from "preact";
import { useState } from "preact/hooks";
import {
  attemptsOf,
  caveatOf,
  factsOf,
  mayWin,
  nameOfAttempt,
  rankAttempts,
  type Attempt,
  type AttemptFacts,
  type AttemptsJob,
} from "../../src/protocol/attempts.js";
import { agentStatusOf, statusLabels } from "../../src/protocol/status.js";
import { findAgent, isLive, type Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { Button, Fold, Icon, IconButton, LinkButton, SectionToggle, StatusIcon } from "./controls.js";
import type { SectionProps } from "./sections.js";

const SHOWN_FILES = 8;
const LOOKS: Record<AttemptFacts["tone"], { icon: string; tone: string }> = {
  good: { icon: "pass", tone: "done" },
  warning: { icon: "warning", tone: "stuck" },
  bad: { icon: "error", tone: "failed" },
  plain: { icon: "circle-large", tone: "queued" },
};

/** Each job of attempts, with its attempts side by side where there is room, and one below the other where not. */
export function AttemptsSections(props: SectionProps): VNode {
  return (
    <>
      {Object.entries(props.tree.attemptsJobs).map(([jobId, job]) => (
        <Comparison key={jobId} {...props} jobId={jobId} job={job} />
      ))}
    </>
  );
}

function Comparison({
  tree,
  hidden,
  onOpen,
  jobId,
  job,
}: SectionProps & { jobId: string; job: AttemptsJob }): VNode {
  const [shown, setShown] = useState(true);
  const attempts = attemptsOf(tree, jobId);
  // The order changes only once, so that no card moves while its neighbours are still being checked.
  const isRanked = job.picked !== undefined || attempts.every(({ result }) => result);
  const ordered = isRanked ? rankAttempts(attempts) : attempts;
  const node = findAgent(tree, jobId);
  const isOutOfDate = node && !isLive(node) && !isRanked && !attempts.some(({ agent }) => isLive(agent));
  const passing = attempts.filter(mayWin).length;
  const caveat = caveatOf(job);
  return (
    <section class="attempts" aria-label="Attempts" hidden={hidden}>
      <div class="line section-header">
        <SectionToggle title="Attempts" shown={shown} onToggle={setShown} />
        <span class="grow small muted" title={job.check}>
          {job.check && `${passing} of ${job.entrants.length} passed · ${job.check}`}
        </span>
        <IconButton
          icon="split-horizontal"
          label="Compare Side by Side"
          onPress={() => host.run("compareAttempts")}
        />
      </div>
      {shown && (
        <div class="attempts-body">
          {caveat && (
            <p class="note small">
              <Icon name="info" /> {caveat}
            </p>
          )}
          {isOutOfDate && (
            <div class="buttons">
              <span class="grow">Some work has not been checked.</span>
              <Button onPress={() => host.send({ type: "resume", agentId: jobId })}>Check Again</Button>
            </div>
          )}
          <div class="attempt-cards">
            {ordered.map((attempt, index) => (
              <AttemptCard
                key={attempt.number}
                {...{ tree, job, attempt, onOpen }}
                isBest={isRanked && index === 0 && mayWin(attempt)}
                isOpen={!attempts.some(({ agent }) => tree.landing.landed.includes(agent.agentId))}
              />
            ))}
          </div>
        </div>
      )}
    </section>
  );
}

interface CardProps {
  tree: Tree;
  job: AttemptsJob;
  attempt: Attempt;
  isBest: boolean;
  /** No attempt has landed, so this one still can. */
  isOpen: boolean;
  onOpen: (agentId: string) => void;
}

function AttemptCard({ tree, job, attempt, isBest, isOpen, onOpen }: CardProps): VNode {
  const { agent, result } = attempt;
  const { agentId } = agent;
  const facts = factsOf(tree, attempt, Date.now());
  const { icon, tone } = LOOKS[facts.tone];
  const status = agentStatusOf(tree, agent);
  const files = result?.files ?? tree.landing.changes[agentId]?.files ?? [];
  const name = nameOfAttempt(attempt);
  const output = result?.output ?? (status === "failed" ? agent.end?.result : undefined);
  const isDiscarded = agentId in tree.landing.discarded;
  const anyway = Boolean(job.check) && result?.status !== "passed";
  const isLanding = tree.landing.landings.some(({ outcome }) => !outcome);
  return (
    <div class={`card attempt ${tone}-edge`} role="group" aria-label={name}>
      <div class="line">
        {status !== "done" && <StatusIcon status={status} label={statusLabels[status]} />}
        <span class="attempt-name">
          <LinkButton title={`Open ${name}`} onPress={() => onOpen(agentId)}>
            {name}
          </LinkButton>
        </span>
        {facts.state === "landed" || isDiscarded ? (
          <span class={`verdict ${isDiscarded ? "muted" : "done"}`}>{facts.state}</span>
        ) : (
          isBest && <span class="verdict done">best</span>
        )}
      </div>
      <div class="attempt-result">
        <p class="note">
          <Icon name={icon} tone={tone} /> <span>Check: {facts.check}</span>
        </p>
        {result && (
          <p class={`note ${result.changedTests.length > 0 ? "" : "attempt-detail"}`}>
            <Icon name="beaker" tone={result.changedTests.length > 0 ? "stuck" : "muted"} />
            <span>Tests: {facts.tests}</span>
          </p>
        )}
      </div>
      <dl class="attempt-figures">
        {Object.entries({
          Change: facts.change,
          Cost: facts.cost,
          Time: isLive(agent) ? "" : facts.time,
        }).map(
          ([label, value]) =>
            value && (
              <div key={label} class={label === "Time" ? "attempt-detail" : undefined}>
                <dt class="muted">{label}</dt>
                <dd>{value}</dd>
              </div>
            ),
        )}
      </dl>
      <div class="buttons">
        {isDiscarded && (
          <Button onPress={() => host.send({ type: "restoreDiscarded", agentId })}>Restore</Button>
        )}
        {agentId in tree.landing.changes && (
          <Button onPress={() => host.run("openDiff", { agentId })}>Diff</Button>
        )}
        {isOpen && result && files.length > 0 && (
          <Button
            primary={isBest}
            title={`Land this attempt${anyway ? ", marked unverified," : ""} and discard the others`}
            disabled={isLanding}
            onPress={() => host.send({ type: "pickAttempt", agentId, anyway })}
          >
            {anyway ? "Land Anyway" : "Land"}
          </Button>
        )}
      </div>
      <div class="attempt-more attempt-detail">
        {files.slice(0, SHOWN_FILES).map(({ path, added, removed }) => (
          <div key={path} class="line small">
            <span class="grow" title={path}>
              {path}
            </span>
            {added !== undefined && (
              <span class="figure">
                <span class="plus">+{added}</span> <span class="minus">−{removed}</span>
              </span>
            )}
          </div>
        ))}
        {files.length > SHOWN_FILES && <span class="small muted">and {files.length - SHOWN_FILES} more</span>}
        {output && (
          <Fold
            summary={<span class="small">Output</span>}
            body={() => (
              <pre class="output" tabIndex={0}>
                {output}
              </pre>
            )}
          />
        )}
      </div>
    </div>
  );
}
