import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { revealHidden } from "../../src/protocol/request-display.js";
import { readableText } from "../../src/protocol/team-message-text.js";
import { blockersOf, nameIn, type BoardTask, type MessageKind, type Team } from "../../src/protocol/team.js";
import type { Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { Icon, IconButton, LinkButton } from "./controls.js";

/** In the order in which they are listed: what is under way first. */
const stages = {
  "in progress": { icon: "play-circle", tone: "running" },
  ready: { icon: "circle-large", tone: "idle" },
  blocked: { icon: "lock", tone: "idle" },
  completed: { icon: "pass", tone: "done" },
};
type Stage = keyof typeof stages;

const kindIcons: Record<MessageKind, string | undefined> = {
  text: undefined,
  plan_approval_request: "checklist",
  plan_approval_response: "checklist",
  shutdown_request: "sign-out",
  shutdown_response: "sign-out",
  permission_request: "shield",
  permission_response: "shield",
};

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });

/** The colour is on a dot, so that the name can be read in every theme. */
export function MemberName({ team, name }: { team: Team | undefined; name: string }): VNode {
  const color = team?.members.find((member) => member.name === name)?.color;
  return (
    <span class="member-name" data-color={color}>
      {name}
    </span>
  );
}

export function BoardList({ tree }: { tree: Tree }): VNode {
  const { board, team } = tree;
  if (board.tasks.length === 0) return <p class="muted">The board is empty.</p>;
  const order = Object.keys(stages);
  const rows = board.tasks
    .map((task) => {
      const blockers = blockersOf(board, task);
      return { task, blockers, stage: stageOf(task, blockers) };
    })
    .sort((a, b) => order.indexOf(a.stage) - order.indexOf(b.stage));
  return (
    <ul>
      {rows.map(({ task, blockers, stage }) => (
        <li key={task.id} class="line">
          <Icon name={stages[stage].icon} tone={stages[stage].tone} label={stage} />
          <span class="figure small muted task-id">{task.id}</span>
          <span
            class={stage === "completed" ? "grow muted" : "grow"}
            title={[task.subject, task.description].join("\n").trim()}
          >
            {task.subject}
          </span>
          {stage === "blocked" && (
            <span class="small muted task-fact" title={`Waits for ${blockers.join(", ")}`}>
              after {blockers.join(", ")}
            </span>
          )}
          {task.owner && (
            <span class="small task-fact">
              <MemberName team={team} name={nameIn(tree, task.owner)} />
            </span>
          )}
        </li>
      ))}
    </ul>
  );
}

function stageOf({ status }: BoardTask, blockers: string[]): Stage {
  if (status === "pending") return blockers.length > 0 ? "blocked" : "ready";
  return status === "completed" ? status : "in progress";
}

export function MessageList({ team }: { team: Team }): VNode {
  if (team.messages.length === 0) return <p class="muted">No messages yet.</p>;
  return (
    <ul>
      {team.messages.map(({ id, from, to, kind, summary, text, at }) => {
        const icon = kindIcons[kind];
        return (
          <li key={`${to} ${id}`}>
            <div class="line small">
              <span class="grow" title={`${from} to ${to}`}>
                <MemberName team={team} name={from} />{" "}
                <Icon name="arrow-small-right" tone="idle" label="to" /> <MemberName team={team} name={to} />
              </span>
              <span class="figure muted">{clock.format(at)}</span>
            </div>
            <div class="note">
              {icon && <Icon name={icon} tone="idle" />}
              <MessageText
                summary={summary}
                text={text === undefined ? summary : readableText({ from, text })}
              />
            </div>
          </li>
        );
      })}
    </ul>
  );
}

/** Past this length, a message is shown by its summary until the user opens it. */
const SHORT_MESSAGE = 120;

function MessageText({ summary, text }: { summary: string; text: string }): VNode {
  const [isOpen, setOpen] = useState(false);
  if (text === summary && text.length <= SHORT_MESSAGE) return <span>{text}</span>;
  return (
    <span class="lines">
      {isOpen ? <span class="aside">{text} </span> : <span class="trouble">{summary}</span>}
      <LinkButton onPress={() => setOpen(!isOpen)}>{isOpen ? "Show less" : "Read in full"}</LinkButton>
    </span>
  );
}

export function PathList({ team }: { team: Team }): VNode {
  return (
    <ul>
      {team.paths.map(({ path, tools, addedBy, addedAt }) => (
        <li key={path} class="note">
          <span class="lines">
            <div>{revealHidden(path)}</div>
            <div class="small muted">
              {tools.join(", ")} · asked by {addedBy}, {clock.format(Date.parse(addedAt))}
            </div>
          </span>
          <IconButton
            icon="close"
            label="Take Back"
            onPress={() => host.send({ type: "revokeTeamPath", path })}
          />
        </li>
      ))}
    </ul>
  );
}
