import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { plural } from "../../src/protocol/format.js";
import { describeLeftBehind, overlapsOf, someOf, type FileChange } from "../../src/protocol/landing.js";
import { unlandedWork, type UnlandedWork } from "../../src/protocol/review.js";
import { findAgent, labelOf, type AgentNode, type Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { Button, Icon, IconButton, LinkButton, TextWithCode } from "./controls.js";
import { LandingCard } from "./landing-card.js";
import { LineCounts } from "./tree-row.js";

interface Props {
  tree: Tree;
  /** The agent whose page is open. Absent: everyone's work. */
  agent: AgentNode | undefined;
  comments: Record<string, number>;
}

/** The work that has not landed, with buttons to review and land it, and the latest landing. */
export function Review({ tree, agent, comments }: Props): VNode {
  const { landings, discarded, leftBehind } = tree.landing;
  const [dismissed, dismiss] = useState<string>();
  const agentId = agent?.agentId;
  const concerns = ([id]: [string, unknown]): boolean => agentId === undefined || id === agentId;
  // Attempts at one task have a comparison of their own, and do not land together.
  const work = unlandedWork(tree).filter((one) => (agent ? one.agentId === agentId : !one.isAlternative));
  const files = work.flatMap(landingFiles);
  const leftOut = work.reduce((sum, one) => sum + one.files.length, 0) - files.length;
  const unsent = Object.entries(comments)
    .filter(concerns)
    .reduce((sum, [, count]) => sum + count, 0);
  const overlaps = overlapsOf(tree.landing).filter(
    ({ agentIds }) => agentId === undefined || agentIds.includes(agentId),
  );
  const latest = landings.at(-1);
  const underWay = latest !== undefined && !latest.outcome;
  const ready = work.some(({ isReady }) => isReady);
  const own = work.find(({ isEarlier }) => !isEarlier);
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
      {work
        .filter(({ isEarlier }) => isEarlier)
        .map((one) => (
          <EarlierWork key={one.branch} tree={tree} work={one} />
        ))}
      {unsent > 0 && (
        <div class="buttons">
          <span class="grow">{plural(unsent, "comment")} not sent</span>
          <Button onPress={() => host.run("sendComments", { agentId })}>Send Comments</Button>
        </div>
      )}
      {work.length > 0 && (
        <div class="buttons landing-buttons">
          <span class="grow">
            {plural(new Set(files.map(({ path }) => path)).size, "file")}{" "}
            <span class="small">
              <LineCounts files={files} />
              {leftOut > 0 && <span class="muted"> · {leftOut} left out</span>}
            </span>
          </span>

          {agent ? (
            <Button disabled={!own?.isReady} onPress={() => host.run("discard", { agentId })}>
              Discard
            </Button>
          ) : (
            <Button title="Open the combined diff" onPress={() => host.run("openCombinedDiff")}>
              Review
            </Button>
          )}
          <Button
            primary
            title={
              ready
                ? "Check the work, then apply it or open a pull request"
                : "Work can land once its agent has ended"
            }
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

function landingFiles({ files, leftOut }: UnlandedWork): FileChange[] {
  return files.filter(({ path }) => !leftOut.includes(path));
}

/** A branch that has no row in the tree, because its agent has left it or has a newer one. */
function EarlierWork({ tree, work }: { tree: Tree; work: UnlandedWork }): VNode {
  const { agentId, branch } = work;
  const [isOpen, setOpen] = useState(false);
  const agent = findAgent(tree, agentId);
  return (
    <div role="group" aria-label={branch}>
      <div class="line">
        <IconButton
          icon={isOpen ? "chevron-down" : "chevron-right"}
          label={isOpen ? "Hide Files" : "Show Files"}
          onPress={() => setOpen(!isOpen)}
        />
        <span class="grow" title={branch}>
          {agent && labelOf(agent)}{" "}
          <span class="small muted">earlier work, {plural(landingFiles(work).length, "file")}</span>
        </span>
        <IconButton
          icon="diff-multiple"
          label="Open Diff"
          onPress={() => host.run("openDiff", { agentId, branch })}
        />
        <IconButton icon="trash" label="Discard" onPress={() => host.run("discard", { agentId, branch })} />
      </div>
      {(isOpen ? work.files : []).map(({ path }) => {
        const isLeftOut = work.leftOut.includes(path);
        return (
          <div key={path} class="line earlier-file">
            <span class={isLeftOut ? "grow left-out" : "grow"} title={path}>
              {path}
            </span>
            <IconButton
              icon={isLeftOut ? "add" : "remove"}
              label={isLeftOut ? `Include ${path} in Landing` : `Leave ${path} Out of Landing`}
              onPress={() => host.send({ type: "leaveOut", agentId, branch, path, leftOut: !isLeftOut })}
            />
          </div>
        );
      })}
    </div>
  );
}
