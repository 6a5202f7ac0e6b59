import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { FileChange } from "../../src/protocol/landing.js";
import { labelOf, type AgentNode, type Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { Icon, IconButton, LinkButton } from "./controls.js";
import { Diff } from "./tool-call.js";
import { LineCounts } from "./tree-row.js";

/** Files listed at first, and added by each "Show more". */
const PAGE = 50;
/** Each open file is read from git and drawn in full, so only the first few small ones start open. */
const OPEN_AT_FIRST = { files: 6, lines: 200 };
const MAX_LINES = 1500;

/** The files that wait to land, each with its patch: one agent's, or without `agent` everyone's. */
export function Changes({ tree, agent }: { tree: Tree; agent: AgentNode | undefined }): VNode | null {
  const [count, setCount] = useState(PAGE);
  const { changes, leftOut, earlier } = tree.landing;
  // The user may have edited the worktree by hand, which no event reports.
  useEffect(() => {
    if (agent?.worktree) host.send({ type: "refreshChanges", agentIds: [agent.agentId] });
  }, []);
  const all = (agent ? [agent] : tree.agents).flatMap((owner) => {
    const work = changes[owner.agentId];
    return work?.files.map((file) => ({ owner, file, tip: work.tip })) ?? [];
  });
  // Work in a worktree that its agent has left is listed in the review above.
  const hasEarlier = Object.values(earlier).some(({ agentId }) => agentId === (agent?.agentId ?? agentId));
  if (all.length === 0 && hasEarlier) return null;
  if (all.length === 0)
    return (
      <p class="empty muted">
        {agent ? `${labelOf(agent)} has no changes that wait to land.` : "No changes wait to land."}
      </p>
    );
  return (
    <section class="changes" aria-label="Changed files">
      <p class="small muted">
        Changes since {agent ? "it" : "each agent"} began.{" "}
        <LinkButton
          onPress={() =>
            agent ? host.run("openDiff", { agentId: agent.agentId }) : host.run("openCombinedDiff")
          }
        >
          Review what would land
        </LinkButton>
      </p>
      {all.slice(0, count).map(({ owner, file, tip }, index) => (
        <ChangedFile
          key={`${owner.agentId} ${file.path}`}
          agentId={owner.agentId}
          author={agent ? undefined : labelOf(owner)}
          file={file}
          tip={tip}
          leftOut={leftOut[owner.agentId]?.includes(file.path) ?? false}
          startsOpen={index < OPEN_AT_FIRST.files && linesOf(file) <= OPEN_AT_FIRST.lines}
        />
      ))}
      {all.length > count && (
        <LinkButton onPress={() => setCount(count + PAGE)}>Show more ({all.length - count})</LinkButton>
      )}
    </section>
  );
}

function linesOf({ added = 0, removed = 0 }: FileChange): number {
  return added + removed;
}

interface FileProps {
  agentId: string;
  file: FileChange;
  tip: string;
}

function ChangedFile(props: FileProps & { author?: string; leftOut: boolean; startsOpen: boolean }): VNode {
  const { agentId, author, file, leftOut } = props;
  const { path } = file;
  const [isOpen, setOpen] = useState(props.startsOpen);
  return (
    <div class="changed-file" role="group" aria-label={path}>
      <div class="line">
        <button type="button" class="line lines" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Icon name={isOpen ? "chevron-down" : "chevron-right"} />
          <span class="grow" title={file.from ? `${file.from} → ${path}` : path}>
            <span class={leftOut ? "left-out" : ""}>{path}</span>{" "}
            <span class="small muted">
              {[file.status !== "modified" && file.status, author].filter(Boolean).join(" · ")}
            </span>
          </span>
          <span class="figure small">{leftOut ? "left out" : <LineCounts files={[file]} />}</span>
        </button>
        <IconButton
          icon={leftOut ? "add" : "remove"}
          label={leftOut ? "Include in Landing" : "Leave Out of Landing"}
          onPress={() => host.send({ type: "leaveOut", agentId, path, leftOut: !leftOut })}
        />
        <IconButton
          icon="go-to-file"
          label="Open Diff to Comment"
          onPress={() => host.run("openDiff", { agentId, path })}
        />
      </div>
      {isOpen && <Patch {...props} />}
    </div>
  );
}

function Patch({ agentId, file, tip }: FileProps): VNode | null {
  const { path } = file;
  const [patch, setPatch] = useState<{ text?: string }>();
  const isDrawn = linesOf(file) > 0 && linesOf(file) <= MAX_LINES;
  useEffect(() => {
    if (!isDrawn) return undefined;
    host.post({ type: "readPatch", agentId, path });
    return host.listen((message) => {
      if (message.type === "patch" && message.tip === tip && message.path === path) setPatch(message);
    });
  }, [tip, isDrawn]);
  if (linesOf(file) === 0)
    return <p class="small muted">{file.added === undefined ? "A binary file." : "No line has changed."}</p>;
  if (isDrawn && !patch) return null;
  if (isDrawn && patch?.text) return <Diff text={patch.text} />;
  return (
    <p class="small muted">
      This change cannot be shown here.{" "}
      <LinkButton onPress={() => host.run("openDiff", { agentId, path })}>Open its diff</LinkButton>
    </p>
  );
}
