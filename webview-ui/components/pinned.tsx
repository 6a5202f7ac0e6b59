import type { VNode } from "preact";
import { COORDINATOR } from "../../src/protocol/agent.js";
import { distinctRequests } from "../../src/protocol/request-display.js";
import { formatCost } from "../../src/protocol/format.js";
import type { WindowState } from "../../src/protocol/sidebar.js";
import { awaitsResume, pausedByFault } from "../../src/protocol/status.js";
import {
  capHoldOf,
  findAgent,
  isAtCap,
  labelOf,
  stoppedByFault,
  type Tree,
} from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { Button, Card } from "./controls.js";
import { PermissionCard } from "./permission-card.js";
import { QuestionCard } from "./question-card.js";

/** Everything that waits for the user, above whatever else is on screen. */
export function Pinned(props: {
  tree: Tree;
  windowState: WindowState;
  onOpen: (agentId: string) => void;
}): VNode {
  const { tree, windowState, onOpen } = props;
  return (
    <section class="pinned" aria-label="Waiting for you" aria-live="polite">
      {distinctRequests(tree).map(({ request, others }) => (
        <PermissionCard
          key={request.requestId}
          tree={tree}
          request={request}
          others={others}
          onOpen={onOpen}
        />
      ))}
      {tree.questions.map((question) => (
        <QuestionCard key={question.requestId} question={question} />
      ))}
      {awaitsResume(tree) ? (
        <ResumeCard tree={tree} coldCacheUsd={windowState.coldCacheUsd} />
      ) : (
        <CapCard tree={tree} />
      )}
      <FaultCard tree={tree} />
      <FailureCard tree={tree} />
    </section>
  );
}

function ResumeCard({ tree, coldCacheUsd }: { tree: Tree; coldCacheUsd?: number }): VNode {
  return (
    <Card tone="info" icon="debug-pause" title="This session has work left" label="Paused session">
      <p>
        {tree.unpricedTokens > 0 && "Less than "}
        {formatCost(Math.max(0, tree.maxCostUsd - tree.costUsd))} of its cap remains.
        {coldCacheUsd ? ` Filling the cache again will cost about ${formatCost(coldCacheUsd)}.` : ""}
      </p>
      <div class="buttons">
        <Button primary onPress={() => host.send({ type: "resume" })}>
          Resume
        </Button>
        {isAtCap(tree) && <Button onPress={() => host.run("raiseCap")}>Raise the Cap…</Button>}
      </div>
    </Card>
  );
}

function CapCard({ tree }: { tree: Tree }): VNode | null {
  if (!isAtCap(tree)) return null;
  return (
    <Card
      tone="stuck"
      icon="credit-card"
      title={`Paused at the ${formatCost(tree.maxCostUsd)} cap`}
      label="Cost cap"
    >
      <p>{capHoldOf(tree)?.reason}. Nothing is lost.</p>
      <div class="buttons">
        <Button primary onPress={() => host.run("raiseCap")}>
          Raise the Cap…
        </Button>
        <Button onPress={() => host.send({ type: "stop" })}>Stop All</Button>
      </div>
    </Card>
  );
}

function FaultCard({ tree }: { tree: Tree }): VNode | null {
  const agents = pausedByFault(tree);
  const [first] = agents;
  if (!first) return null;
  return (
    <Card
      tone="stuck"
      icon="debug-disconnect"
      title={`${agents.length === 1 ? `${labelOf(first)} is` : `${agents.length} agents are`} paused by a fault`}
      label="Fault"
    >
      <p>{first.hold?.reason}</p>
      <div class="buttons">
        <Button primary onPress={() => host.send({ type: "resume" })}>
          Go On
        </Button>
        {first.hold?.needsKey && <Button onPress={() => host.run("setApiKey")}>Set API Key</Button>}
        <Button onPress={() => agents.forEach(({ agentId }) => host.send({ type: "stop", taskId: agentId }))}>
          Stop {agents.length > 1 ? "Them" : "It"}
        </Button>
      </div>
    </Card>
  );
}

function FailureCard({ tree }: { tree: Tree }): VNode | null {
  const end = findAgent(tree, COORDINATOR)?.end;
  // The session also fails when the coordinator has completed without the agents that a fault stopped.
  const failure = end?.status === "failed" ? end : tree.status === "failed" && stoppedByFault(tree)[0]?.end;
  if (!failure) return null;
  const [reason = ""] = failure.result.split("\n\n", 1);
  return (
    <Card tone="failed" icon="error" title="The task failed" label="Failure">
      <p>{reason}</p>
      <div class="buttons">
        <Button primary onPress={() => host.send({ type: "resume", agentId: COORDINATOR })}>
          Retry
        </Button>
        {/\bkey\b/i.test(reason) && <Button onPress={() => host.run("setApiKey")}>Set API Key</Button>}
        <Button onPress={() => host.run("showLog")}>Show Log</Button>
      </div>
    </Card>
  );
}
