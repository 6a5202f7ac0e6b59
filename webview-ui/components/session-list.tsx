import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { costOf, spentOf } from "../../src/protocol/format.js";
import { describeStages, stageLabels, type OpenSession } from "../../src/protocol/session-list.js";
import { host } from "../host.js";
import { Icon, IconButton, SectionToggle, StatusIcon } from "./controls.js";

interface Props {
  sessions: readonly OpenSession[];
  current: string | undefined;
  /** Otherwise the list is left out while it would hold only the session on screen. */
  always?: boolean;
}

/** The window's sessions, in the order in which they were opened, so that no row moves when its state changes. */
export function SessionList({ sessions, current, always }: Props): VNode | null {
  const [shown, setShown] = useState(true);
  if (!always && sessions.every(({ id }) => id === current)) return null;
  const navigate = (event: KeyboardEvent): void => {
    const rows = [...(event.currentTarget as HTMLElement).querySelectorAll<HTMLElement>(".session-name")];
    const at = rows.findIndex((row) => row.parentElement?.contains(event.target as Node));
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    rows[to]?.focus();
  };
  const tabStop = sessions.find(({ id }) => id === current) ?? sessions[0];
  return (
    <nav class="sessions" aria-label="Sessions">
      <div class="line section-header">
        <SectionToggle title="Sessions" shown={shown} onToggle={setShown} />
        {!shown && <span class="grow small muted">{describeStages(sessions.map(({ stage }) => stage))}</span>}
        {always && <IconButton icon="add" label="New Session" onPress={() => host.run("newSession")} />}
      </div>
      {shown && (
        <ul onKeyDown={navigate}>
          {sessions.map((session) => (
            <SessionRow
              key={session.id}
              session={session}
              isCurrent={session.id === current}
              tabIndex={session === tabStop ? 0 : -1}
            />
          ))}
        </ul>
      )}
    </nav>
  );
}

function SessionRow(props: { session: OpenSession; isCurrent: boolean; tabIndex: number }): VNode {
  const { session, isCurrent, tabIndex } = props;
  const { id: sessionId, stage, isBusy } = session;
  const title = session.title || "New session";
  return (
    <li class={isCurrent ? "row selected" : "row"}>
      <button
        type="button"
        class="line lines session-name"
        aria-current={isCurrent}
        tabIndex={tabIndex}
        title={`${title}\n${session.headline} · ${costOf(session)}\n${session.cwd}`}
        onClick={() => host.post({ type: "select", sessionId })}
      >
        <StageIcon {...session} />
        <span class="grow">{title}</span>
        {session.overlaps.length > 0 && (
          <Icon name="git-merge" tone="stuck" label="Another session changes the same file" />
        )}
        <span class={`figure small ${stage}-stage`}>{wordsFor(session)}</span>
        <span class="figure small session-cost">{session.costUnknown ? "unknown" : spentOf(session)}</span>
      </button>
      {!isBusy && (
        <span class="on-hover">
          <IconButton
            icon="close"
            label="Close Session"
            tabIndex={tabIndex}
            onPress={() => host.run("closeSession", { sessionId })}
          />
        </span>
      )}
    </li>
  );
}

/** A session needs the user for an answer, after a failure, or to resume it. */
function causeOf({ status, headline, isBusy }: OpenSession): "asking" | "failed" | "paused" {
  if (status === "failed") return "failed";
  return isBusy && headline !== "paused" ? "asking" : "paused";
}

function wordsFor(session: OpenSession): string {
  const { stage, status } = session;
  if (stage === "finished" && status === "interrupted") return "stopped";
  return stage === "needs-you" && causeOf(session) !== "asking" ? causeOf(session) : stageLabels[stage];
}

function StageIcon(session: OpenSession): VNode {
  const { stage, status } = session;
  if (stage === "review") return <Icon name="diff-multiple" tone="done" />;
  if (stage === "finished") return <StatusIcon status={status === "interrupted" ? "stopped" : "done"} />;
  return <StatusIcon status={stage === "working" ? "running" : causeOf(session)} />;
}
