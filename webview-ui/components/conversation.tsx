import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { COORDINATOR } from "../../src/protocol/agent.js";
import { summaryOf, type Result } from "../../src/protocol/conversation-text.js";
import { readableText } from "../../src/protocol/team-message-text.js";
import type { Entry } from "../../src/protocol/transcript.js";
import { labelOf, type AgentNode, type Notice } from "../../src/protocol/tree.js";
import { firstLine } from "../describe.js";
import type { Conversation } from "../state.js";
import { Fold, Icon, LinkButton, Markdown } from "./controls.js";
import { ToolCall } from "./tool-call.js";

/** Entries drawn at first, and added by each "Show earlier". */
const PAGE = 60;
const NEAR_END_PX = 24;

interface Props {
  agent: AgentNode | undefined;
  conversation: Conversation | undefined;
  notices: readonly Notice[];
  onOpen: (agentId: string) => void;
  /** Drawn above the entries. */
  children?: ComponentChildren;
}

export function ConversationView({ agent, conversation, notices, onOpen, children }: Props): VNode {
  const agentId = agent?.agentId ?? COORDINATOR;
  const entries = conversation?.entries;
  const { text = "", thinking = "" } = conversation?.streamed ?? {};
  const scroller = useRef<HTMLElement>(null);
  // While the user reads further up, the first entry stays put. Otherwise the view follows the end.
  const [heldStart, holdStart] = useState<number>();
  const start = heldStart ?? Math.max(0, (entries?.length ?? 0) - PAGE);

  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element || heldStart !== undefined) return undefined;
    const follow = new ResizeObserver(() => (element.scrollTop = element.scrollHeight));
    for (const watched of [element, ...element.children]) follow.observe(watched);
    return () => follow.disconnect();
  }, [heldStart]);

  const lastTop = useRef(0);
  const scrolled = ({ scrollTop, scrollHeight, clientHeight }: HTMLElement): void => {
    if (scrollHeight - scrollTop - clientHeight < NEAR_END_PX) holdStart(undefined);
    else if (scrollTop < lastTop.current) holdStart(start);
    lastTop.current = scrollTop;
  };

  const past = useMemo(
    () => drawEntries(entries ?? [], start, { agentId, onOpen }),
    [entries, start, agentId, onOpen],
  );
  // Streamed parts use the keys of the entries that they will become, so a finished reply is not remounted.
  const live = (
    [
      { type: "thinking", text: thinking },
      { type: "text", text },
    ] as const
  )
    .filter((entry) => entry.text)
    .map((entry, index) => (
      <EntryView key={(entries?.length ?? 0) + index} entry={entry} agentId={agentId} onOpen={onOpen} />
    ));
  const own = notices.filter((notice) => agentId === COORDINATOR || notice.agentId === agentId);
  return (
    <section
      class="conversation"
      aria-label={`Conversation with ${agent ? labelOf(agent) : "the coordinator"}`}
      tabIndex={0}
      ref={scroller}
      onScroll={(event) => scrolled(event.currentTarget)}
    >
      <div class="entries">
        {children}
        {start > 0 && (
          <LinkButton onPress={() => holdStart(Math.max(0, start - PAGE))}>Show earlier ({start})</LinkButton>
        )}
        {[...past, ...live]}
        {agent?.inbox
          .filter(({ kind }) => kind === "user")
          .map((message) => (
            <div key={message.id} class="said">
              {message.text}
              <div class="small muted">Arrives at its next step</div>
            </div>
          ))}
        {own.length > 0 && <Notices notices={own} />}
      </div>
    </section>
  );
}

interface EntryContext {
  agentId: string;
  onOpen: (agentId: string) => void;
}

function drawEntries(entries: readonly Entry[], start: number, reader: EntryContext): VNode[] {
  const shown = entries.slice(start);
  const results = new Map<string, Result>();
  for (const entry of shown) if (entry.type === "result") results.set(entry.callId, entry);
  return shown.map((entry, index) => (
    <EntryView
      key={start + index}
      entry={entry}
      result={entry.type === "call" ? results.get(entry.callId) : undefined}
      {...reader}
    />
  ));
}

function EntryView({
  entry,
  result,
  ...reader
}: EntryContext & { entry: Entry; result?: Result }): VNode | null {
  const { agentId } = reader;
  switch (entry.type) {
    case "text":
      return <Markdown text={entry.text} agentId={agentId} />;
    case "thinking":
      return <Aside title="Thinking" text={entry.text} />;
    case "call":
      return <ToolCall call={entry} result={result} {...reader} />;
    case "result":
      return null;
    case "compaction":
      return <Aside title="Earlier turns were summarised" text={entry.summary} />;
    case "message":
      if (entry.kind === "notification") return <Aside title={summaryOf(entry.text)} text={entry.text} />;
      if (entry.kind === "note")
        return <Aside title={firstLine(entry.text.replace(/<[^>]*>/g, ""))} text={entry.text} />;
      return (
        <div class="said">
          {entry.kind !== "user" && (
            <div class="small muted">{entry.kind === "brief" ? "Brief" : `From ${entry.from}`}</div>
          )}
          {readableText(entry)}
          {entry.images > 0 && <Icon name="file-media" label={`Images: ${entry.images}`} />}
        </div>
      );
  }
}

function Aside({ title, text }: { title: string; text: string }): VNode {
  return (
    <Fold summary={<span class="grow muted">{title}</span>} body={() => <p class="aside muted">{text}</p>} />
  );
}

const noticeTones = { info: "info", warning: "stuck", error: "failed" };

/** The latest notice is always shown. Earlier ones are collapsed. */
function Notices({ notices }: { notices: readonly Notice[] }): VNode {
  const lines = notices.map(({ level, text }, index) => (
    <p key={index} class="note small">
      <Icon name={level} tone={noticeTones[level]} label={level} /> {text}
    </p>
  ));
  return (
    <>
      {lines.length > 1 && (
        <Fold
          summary={<span class="muted">Earlier notices ({lines.length - 1})</span>}
          body={() => lines.slice(0, -1)}
        />
      )}
      {lines.at(-1)}
    </>
  );
}
