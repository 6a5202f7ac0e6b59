import type { VNode } from "preact";
import {
  describeInstalls,
  describeOutcome,
  hasSucceeded,
  landingStepWords,
  leftBehindBy,
  requestOf,
  type Landing,
} from "../../src/protocol/landing.js";
import { describePullRequest } from "../../src/protocol/pull-request.js";
import { findAgent, labelOf, type Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { Button, Card, Icon, TextWithCode } from "./controls.js";

/** A landing under way, or its outcome with what the user can do next. */
export function LandingCard({
  tree,
  landing,
  onDismiss,
}: {
  tree: Tree;
  landing: Landing;
  onDismiss: () => void;
}): VNode {
  const { outcome, landingId } = landing;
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
  const pullRequest = outcome.status === "landed" ? outcome.pullRequest : undefined;
  const title = (
    <TextWithCode text={describeOutcome({ ...outcome, ...(pullRequest && { pullRequest: undefined }) })} />
  );
  if (hasSucceeded(outcome)) {
    const verified = outcome.status === "empty" || (outcome.passed !== undefined && !outcome.differs);
    const isUnopened = pullRequest?.isOpen === false;
    return (
      <Card
        tone={verified && !isUnopened ? "done" : "stuck"}
        icon={verified ? (isUnopened ? "warning" : "pass") : "unverified"}
        title={title}
        label="Landing"
        onDismiss={onDismiss}
      >
        {pullRequest && <p>{describePullRequest({ ...pullRequest, url: undefined })}</p>}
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
            {pullRequest?.url && (
              <Button
                primary
                title={pullRequest.url}
                onPress={() => host.run("openPullRequest", { landingId })}
              >
                {pullRequest.isOpen ? "View Pull Request" : "Open in Browser"}
              </Button>
            )}
            {isUnopened && (
              <Button
                title="Copy the summary and the check's result"
                onPress={() => host.run("copyPullRequest", { landingId })}
              >
                Copy Text
              </Button>
            )}
            <Button onPress={() => host.run("showLanding")}>Show Changes</Button>
            {!pullRequest && <Button onPress={() => host.run("undo", { landingId })}>Undo</Button>}
          </div>
        )}
      </Card>
    );
  }
  const atFault = outcome.status === "refused" ? undefined : outcome.culprit;
  // Work cannot go back to an agent that has left its worktree.
  const culprit =
    atFault?.agentId && !(atFault.branch in tree.landing.earlier)
      ? findAgent(tree, atFault.agentId)
      : undefined;
  const land = (anyway: boolean): void => host.send({ type: "land", ...requestOf(landing), anyway });
  const needsEdits = outcome.status === "refused" && outcome.uncommitted !== undefined;
  return (
    <Card
      tone={needsEdits ? "stuck" : "failed"}
      icon={needsEdits ? "warning" : "error"}
      title={title}
      label="Landing"
      onDismiss={onDismiss}
    >
      {culprit && landing.sentBack && <p class="muted">Sent back to {labelOf(culprit)}.</p>}
      <div class="buttons">
        {needsEdits && (
          <Button
            primary
            title="Choose which of your changes go on the branch"
            onPress={() => host.run("includeEdits", { landingId })}
          >
            Include…
          </Button>
        )}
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
          <Button title="Skip the check, and mark the result unverified" onPress={() => land(true)}>
            {landing.pullRequest ? "Push Anyway" : "Land Anyway"}
          </Button>
        )}
      </div>
    </Card>
  );
}
