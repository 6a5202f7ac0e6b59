import type { VNode } from "preact";
import { COORDINATOR } from "../../src/protocol/agent.js";
import { formatCost } from "../../src/protocol/format.js";
import { waitingIn } from "../../src/protocol/session-list.js";
import { awaitsResume, pausedByFault } from "../../src/protocol/status.js";
import {
  capHoldOf,
  findAgent,
  isAtCap,
  labelOf,
  stoppedByFault,
  type AgentNode,
  type Tree,
} from "../../src/protocol/tree.js";
import { host } from "../host.js";
import type { Answer } from "../state.js";
import { Button, Card, LinkButton } from "./controls.js";
import { PermissionCard, type CardProps } from "./permission-card.js";
import { QuestionCard } from "./question-card.js";
import type { Screen } from "./shared-panes.js";

const noAnswer: Answer = { picked: [], words: "" };

/** Everything that waits for the user, above whatever else is on screen. */
export function Pinned(screen: Screen): VNode {
  const { tree, windowState } = screen;
  return (
    <section class="pinned" aria-label="Waiting for you" aria-live="polite">
      <Queue {...screen} />
      {tree && (
        <>
          {awaitsResume(tree) ? (
            <ResumeCard tree={tree} coldCacheUsd={windowState.coldCacheUsd} />
          ) : (
            <CapCard tree={tree} />
          )}
          <FaultCard tree={tree} />
          <FailureCard tree={tree} />
        </>
      )}
    </section>
  );
}

/** The requests and questions of all the window's sessions, oldest first. */
function Queue({ tree, sessions, kept, change, open }: Screen): VNode {
  const listed = sessions.flatMap(({ id, title, waiting }) => waiting.map((one) => ({ ...one, id, title })));
  // The tree is more recent than the list, so it has the say for its own session.
  const own = (tree ? waitingIn(tree) : []).map((one) => {
    const turn = listed.find(({ requestId }) => requestId === one.requestId)?.turn ?? Number.MAX_VALUE;
    return { ...one, turn, id: tree?.sessionId ?? "", title: tree?.title ?? "" };
  });
  const queue = [...listed.filter(({ id }) => id !== tree?.sessionId), ...own].sort(
    (a, b) => a.turn - b.turn,
  );
  const hasSeveral = sessions.some(({ id }) => id !== tree?.sessionId);
  const cards = queue.map(({ id: sessionId, title, ...waiting }) => {
    const select = (): void => host.post({ type: "select", sessionId });
    // After a reload the same thing is asked under a new id, so the key is made of what is asked.
    const asked =
      "request" in waiting ? waiting.request.key : `${waiting.question.agentId} ${waiting.question.title}`;
    const key = `${sessionId} ${asked}`;
    const card: CardProps = {
      sessionId,
      origin: hasSeveral ? (
        <div class="origin small">
          <LinkButton title="Show this session" onPress={select}>
            {title}
          </LinkButton>
        </div>
      ) : undefined,
      answer: kept.answers?.[key] ?? noAnswer,
      onWrite: (answer) => change({ type: "answer", key, answer }),
    };
    if ("question" in waiting) return <QuestionCard key={waiting.requestId} {...card} {...waiting} />;
    const onOpen = sessionId === tree?.sessionId ? () => open(waiting.request.agentId) : select;
    return <PermissionCard key={waiting.requestId} {...card} {...waiting} onOpen={onOpen} />;
  });
  return <>{cards}</>;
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
        <ModelButtons agent={first} />
        <Button onPress={() => agents.forEach(({ agentId }) => host.send({ type: "stop", taskId: agentId }))}>
          Stop {agents.length > 1 ? "Them" : "It"}
        </Button>
      </div>
    </Card>
  );
}

/** For an agent that its provider has failed. */
function ModelButtons({ agent }: { agent: AgentNode | undefined }): VNode | null {
  if (!agent?.lastRequestRetryable) return null;
  const { needsKey: provider, agentId } = agent;
  return (
    <>
      {provider && <Button onPress={() => host.run("setApiKey", { provider })}>Set API Key</Button>}
      <Button onPress={() => host.run("chooseModel", { agentId })}>Change Model…</Button>
    </>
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
        <ModelButtons agent={stoppedByFault(tree)[0]} />
        <Button onPress={() => host.run("showLog")}>Show Log</Button>
      </div>
    </Card>
  );
}
