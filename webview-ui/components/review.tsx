import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { plural } from "../../src/protocol/format.js";
import {
  describeInstalls,
  describeLeftBehind,
  describeOutcome,
  leftBehindBy,
  landingStepWords,
  overlapsOf,
  someOf,
  type Landing,
} from "../../src/protocol/landing.js";
import { findAgent, labelOf, type AgentNode, type Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { Button, Card, Icon, LinkButton, TextWithCode } from "./controls.js";
import { LineCounts } from "./tree-row.js";

interface Props {
  tree: Tree;
  /** The agent whose page is open. Absent: everyone's work. */
  agent: AgentNode | undefined;
  comments: Record<string, number>;
}

/** The work that has not landed, with buttons to review and land it, and the latest landing. */
export function Review({ tree, agent, comments }: Props): VNode {
  const { changes, landings, discarded, leftOut, leftBehind } = tree.landing;
  const [dismissed, dismiss] = useState<string>();
  const agentId = agent?.agentId;
  const concerns = ([id]: [string, unknown]): boolean => agentId === undefined || id === agentId;
  const work = Object.entries(changes).filter(concerns);
  const files = work.flatMap(([id, { files }]) => files.filter(({ path }) => !leftOut[id]?.includes(path)));
  const unsent = Object.entries(comments)
    .filter(concerns)
    .reduce((sum, [, count]) => sum + count, 0);
  const overlaps = overlapsOf(tree.landing).filter(
    ({ agentIds }) => agentId === undefined || agentIds.includes(agentId),
  );
  const latest = landings.at(-1);
  const underWay = latest !== undefined && !latest.outcome;
  const ready = work.some(([id]) => findAgent(tree, id)?.end);
  return (
    <section class="review" aria-label="Review">
      {latest && !latest.undone && latest.landingId !== dismissed && (
        <LandingCard tree={tree} landing={latest} onDismiss={() => dismiss(latest.landingId)} />
      )}
      {overlaps.length > 0 && (
        <p class="note small">
          <Icon name="git-merge" tone="stuck" /> More than one agent changes{" "}
          {someOf(
            overlaps.map(({ path }) => path),
            3,
          )}
        </p>
      )}
      {Object.entries(leftBehind)
        .filter(concerns)
        .map(([id, items]) => {
          const owner = findAgent(tree, id);
          return (
            <p key={id} class="note small">
              <Icon name="warning" tone="stuck" /> {owner && !agent && `${labelOf(owner)}: `}
              <TextWithCode text={describeLeftBehind(items)} />
            </p>
          );
        })}
      {unsent > 0 && (
        <div class="buttons">
          <span class="grow">{plural(unsent, "comment")} not sent</span>
          <Button onPress={() => host.run("sendComments", { agentId })}>Send Comments</Button>
        </div>
      )}
      {work.length > 0 && (
        <div class="buttons">
          <span class="grow">
            {plural(new Set(files.map(({ path }) => path)).size, "file")}{" "}
            <span class="small">
              <LineCounts files={files} />
            </span>
          </span>

          {agent ? (
            <Button disabled={!ready || underWay} onPress={() => host.run("discard", { agentId })}>
              Discard
            </Button>
          ) : (
            <Button title="Open the combined diff" onPress={() => host.run("openCombinedDiff")}>
              Review
            </Button>
          )}
          <Button
            primary
            title={ready ? "Merge, check and apply the work" : "Work can land once its agent has ended"}
            disabled={!ready || underWay}
            onPress={() => host.run("land", { agentId })}
          >
            Land…
          </Button>
        </div>
      )}
      {agentId !== undefined && discarded[agentId] && (
        <p>
          Its worktree was discarded.{" "}
          <LinkButton onPress={() => host.send({ type: "restoreDiscarded", agentId })}>Restore it</LinkButton>
        </p>
      )}
    </section>
  );
}

function LandingCard({
  tree,
  landing,
  onDismiss,
}: {
  tree: Tree;
  landing: Landing;
  onDismiss: () => void;
}): VNode {
  const { outcome, landingId, branches, check, addedCheck, toBranch } = landing;
  if (!outcome) {
    return (
      <div class="line" role="status">
        <Icon name="loading codicon-modifier-spin" tone="running" />
        <span class="grow">{landingStepWords[landing.step]}…</span>
        {landing.step !== "applying" && (
          <Button onPress={() => host.send({ type: "cancelLanding" })}>Cancel</Button>
        )}
      </div>
    );
  }
  const title = <TextWithCode text={describeOutcome(outcome)} />;
  if (outcome.status === "landed" || outcome.status === "empty") {
    const verified = outcome.status === "empty" || (outcome.passed !== undefined && !outcome.differs);
    return (
      <Card
        tone={verified ? "done" : "stuck"}
        icon={verified ? "pass" : "unverified"}
        title={title}
        label="Landing"
        onDismiss={onDismiss}
      >
        {leftBehindBy(outcome).map((line) => (
          <p key={line}>
            <TextWithCode text={line} />
          </p>
        ))}
        {outcome.status === "landed" && outcome.installs && (
          <p>
            <TextWithCode text={describeInstalls(outcome.installs)} />
          </p>
        )}
        {outcome.status === "landed" && (
          <div class="buttons">
            {outcome.installs && (
              <Button primary onPress={() => host.run("installDependencies")}>
                Install
              </Button>
            )}
            <Button onPress={() => host.run("showLanding")}>Show Changes</Button>
            {!outcome.toBranch && <Button onPress={() => host.run("undo")}>Undo</Button>}
          </div>
        )}
      </Card>
    );
  }
  const culpritId = outcome.status === "refused" ? undefined : outcome.culprit?.agentId;
  const culprit = culpritId === undefined ? undefined : findAgent(tree, culpritId);
  const land = (anyway: boolean): void =>
    host.send({ type: "land", branches, check, addedCheck, toBranch, anyway });
  return (
    <Card tone="failed" icon="error" title={title} label="Landing" onDismiss={onDismiss}>
      {culprit && landing.sentBack && <p class="muted">Sent back to {labelOf(culprit)}.</p>}
      <div class="buttons">
        {culprit && !landing.sentBack ? (
          <Button
            primary
            title={`To ${labelOf(culprit)}`}
            onPress={() => host.send({ type: "sendBack", landingId })}
          >
            Send Back
          </Button>
        ) : (
          <Button onPress={() => land(landing.anyway ?? false)}>Try Again</Button>
        )}
        {outcome.status !== "refused" && <Button onPress={() => host.run("showLanding")}>Output</Button>}
        {outcome.status === "check-failed" && (
          <Button title="Land it, marked unverified" onPress={() => land(true)}>
            Land Anyway
          </Button>
        )}
      </div>
    </Card>
  );
}
