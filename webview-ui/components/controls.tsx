import { createContext, type ComponentChildren, type VNode } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { formatDuration } from "../../src/protocol/format.js";
import type { AgentStatus } from "../../src/protocol/status.js";
import { host } from "../host.js";
import { renderMarkdown, type Rendered } from "../markdown.js";
import { notePress, useSettled, useSteady } from "../double-click-guard.js";

/** False for buttons that have just appeared or moved, which ignore clicks for a moment. */
const Steady = createContext(true);

export function Icon({ name, tone = "", label }: { name: string; tone?: string; label?: string }): VNode {
  const meaning = label
    ? ({ role: "img", "aria-label": label, title: label } as const)
    : { "aria-hidden": true };
  return <i class={`codicon codicon-${name} ${tone}`} {...meaning} />;
}

const statusIcons: Record<AgentStatus, string> = {
  asking: "bell-dot",
  stuck: "warning",
  failed: "error",
  running: "loading codicon-modifier-spin",
  paused: "debug-pause",
  queued: "circle-large",
  idle: "watch",
  stopped: "circle-slash",
  done: "pass",
};

export function StatusIcon({ status, label }: { status: AgentStatus; label?: string }): VNode {
  return <Icon name={statusIcons[status]} tone={status} label={label} />;
}

interface Pressable {
  onPress: () => void;
  disabled?: boolean;
}

export function Button(
  props: Pressable & { primary?: boolean; title?: string; children: ComponentChildren },
): VNode {
  const { onPress, primary, ...rest } = props;
  const steady = useContext(Steady);
  // The first half of a double click can bring another button under the pointer.
  const press = ({ detail: clicks }: MouseEvent): void => {
    if (steady && clicks < 2) onPress();
  };
  // `aria-disabled` is used because the `disabled` attribute would drop the keyboard focus.
  return (
    <button
      type="button"
      class={primary ? "button primary" : "button"}
      aria-disabled={!steady || undefined}
      onClick={press}
      {...rest}
    />
  );
}

/** A row of buttons that answer a request. They ignore clicks just after they appear or move. */
export function AnswerButtons({ children }: { children: ComponentChildren }): VNode {
  const row = useRef<HTMLDivElement>(null);
  return (
    <div ref={row} class="buttons">
      <Steady.Provider value={useSteady(row)}>{children}</Steady.Provider>
    </div>
  );
}

export function LinkButton(props: Pressable & { title?: string; children: ComponentChildren }): VNode {
  const { onPress, ...rest } = props;
  return <button type="button" class="link" onClick={onPress} {...rest} />;
}

export function IconButton(props: Pressable & { icon: string; label: string; tabIndex?: number }): VNode {
  const { onPress, icon, label, ...rest } = props;
  const settled = useSettled(label);
  const press = (event: MouseEvent): void => {
    event.stopPropagation();
    // A key press, which counts no clicks, cannot be the second half of a double click.
    if (event.detail > (settled ? 1 : 0)) return;
    notePress(event);
    onPress();
  };
  return (
    <button
      type="button"
      class="icon-button"
      title={label}
      aria-label={label}
      aria-disabled={!settled || undefined}
      onClick={press}
      {...rest}
    >
      <Icon name={icon} />
    </button>
  );
}

const clocks = new Set<() => void>();
// All clocks share one timer, so that 256 rows are laid out once a second and not 256 times.
setInterval(() => clocks.forEach((tick) => tick()), 1000);

/** Shows a duration. Without `until` it updates every second, re-rendering only itself. */
export function Elapsed({ since, until }: { since: number; until?: number }): VNode {
  const [, setTicks] = useState(0);
  useEffect(() => {
    if (until !== undefined) return undefined;
    const tick = (): void => setTicks((ticks) => ticks + 1);
    clocks.add(tick);
    return () => void clocks.delete(tick);
  }, [until]);
  return <>{formatDuration((until ?? Date.now()) - since)}</>;
}

/** A long reply is split into parts, so that the browser can skip rendering those that are off screen. */
const BLOCKS_IN_A_PART = 12;

/** Relative links to files start from the agent's folder. */
export function Markdown(props: { text: string; agentId: string; sessionId?: string }): VNode {
  const { text, agentId, sessionId } = props;
  const drawn = useRef<Rendered | undefined>(undefined);
  const { blocks } = (drawn.current = renderMarkdown(text, drawn.current));
  const follow = (event: MouseEvent): void => {
    const { file, line } = (event.target as Element).closest<HTMLElement>("[data-file]")?.dataset ?? {};
    if (file === undefined) return;
    event.preventDefault();
    event.stopPropagation();
    host.run("openFile", { sessionId, agentId, path: file, line: Number(line) });
  };
  return (
    <div class="markdown" onClick={follow}>
      {Array.from({ length: Math.ceil(blocks.length / BLOCKS_IN_A_PART) }, (_, part) => (
        <div key={part} class="part">
          {blocks.slice(part * BLOCKS_IN_A_PART, (part + 1) * BLOCKS_IN_A_PART).map(({ html }, index) => (
            <div key={index} dangerouslySetInnerHTML={{ __html: html }} />
          ))}
        </div>
      ))}
    </div>
  );
}

/** Shows one of Skein's messages, with the parts in backticks as code. The rest is not read as Markdown. */
export function TextWithCode({ text }: { text: string }): VNode {
  return (
    <>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</>
  );
}

/** A collapsible section. Its body is built only while it is open. */
export function Fold(props: {
  summary: ComponentChildren;
  body: () => ComponentChildren;
  open?: boolean;
}): VNode {
  const [open, setOpen] = useState(props.open ?? false);
  return (
    <details class="fold" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Icon name={open ? "chevron-down" : "chevron-right"} />
        {props.summary}
      </summary>
      {open && <div class="fold-body">{props.body()}</div>}
    </details>
  );
}

/** The title of a section, which collapses or expands it. */
export function SectionToggle(props: {
  title: string;
  shown: boolean;
  onToggle: (shown: boolean) => void;
}): VNode {
  const { title, shown, onToggle } = props;
  return (
    <button type="button" class="flat section-title" aria-expanded={shown} onClick={() => onToggle(!shown)}>
      <Icon name={shown ? "chevron-down" : "chevron-right"} /> {title}
    </button>
  );
}

export function Card(props: {
  tone: string;
  icon: string;
  title: ComponentChildren;
  label: string;
  /** A line over the title. */
  above?: ComponentChildren;
  onDismiss?: () => void;
  children?: ComponentChildren;
}): VNode {
  return (
    <div class={`card ${props.tone}-edge`} role="group" aria-label={props.label}>
      {props.above}
      <div class="card-title">
        <Icon name={props.icon} tone={props.tone} />
        <span>{props.title}</span>
        {props.onDismiss && <IconButton icon="close" label="Dismiss" onPress={props.onDismiss} />}
      </div>
      {props.children}
    </div>
  );
}

export function Tabs<Tab extends string>(props: {
  label: string;
  tabs: Tab[];
  current: Tab;
  onChoose: (tab: Tab) => void;
}): VNode {
  const { label, tabs, current, onChoose } = props;
  const navigate = (event: KeyboardEvent): void => {
    const step = { ArrowRight: 1, ArrowLeft: tabs.length - 1 }[event.key];
    if (step === undefined) return;
    const next = (tabs.indexOf(current) + step) % tabs.length;
    onChoose(tabs[next] ?? current);
    ((event.currentTarget as HTMLElement).children[next] as HTMLElement).focus();
  };
  return (
    <div class="tabs small" role="tablist" aria-label={label} onKeyDown={navigate}>
      {tabs.map((tab) => (
        <button
          key={tab}
          type="button"
          role="tab"
          aria-selected={tab === current}
          tabIndex={tab === current ? 0 : -1}
          onClick={() => onChoose(tab)}
        >
          {tab}
        </button>
      ))}
    </div>
  );
}
