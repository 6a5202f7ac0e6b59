import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { agentStatusOf, statusLabels } from "../../src/protocol/status.js";
import type { Entry } from "../../src/protocol/transcript.js";
import { findAgent } from "../../src/protocol/tree.js";
import { firstLine } from "../describe.js";
import { host } from "../host.js";
import { TreeContext } from "../state.js";
import { Fold, Icon, LinkButton, StatusIcon } from "./controls.js";

export type Result = Extract<Entry, { type: "result" }>;

interface Props {
  call: Extract<Entry, { type: "call" }>;
  result?: Result;
  agentId: string;
  onOpen: (agentId: string) => void;
}

const SUBJECT_FIELDS = [
  "command",
  "file_path",
  "notebook_path",
  "pattern",
  "url",
  "query",
  "subject",
  "description",
  "to",
  "taskId",
  "task_id",
  "skill",
  "team_name",
];

export function ToolCall({ call, result, agentId, onOpen }: Props): VNode {
  const input = (typeof call.input === "object" ? { ...call.input } : {}) as Record<string, unknown>;
  const subject =
    SUBJECT_FIELDS.map((field) => input[field]).find((value) => typeof value === "string") ?? "";
  const { path, line, diff, agentId: dispatched } = result?.view ?? {};
  const summary = (
    <>
      <span class="tool-name">{call.tool}</span>
      <span class="grow muted">{firstLine(subject)}</span>
      {result?.isError && <Icon name="error" tone="failed" label="Failed" />}
      {!result && <Progress agentId={agentId} callId={call.callId} />}
    </>
  );
  const body = (): VNode => (
    <>
      {path && (
        <LinkButton onPress={() => host.run("openFile", { agentId, path, line })}>
          Open {path.split(/[\\/]/).at(-1)}
        </LinkButton>
      )}
      {dispatched && <LinkButton onPress={() => onOpen(dispatched)}>Open its page</LinkButton>}
      {diff ? <Diff text={diff} /> : <Output text={inputText(input)} />}
      {result && !diff && <Output text={result.text} />}
    </>
  );
  return <Fold summary={summary} body={body} />;
}

/** A call that has no result yet may be running, waiting for the user or stuck. The tree knows which. */
function Progress({ agentId, callId }: { agentId: string; callId: string }): VNode | null {
  const tree = useContext(TreeContext);
  const agent = tree && findAgent(tree, agentId);
  if (!tree || !agent) return null;
  const child = tree.agents.find((one) => one.parentId === agentId && one.callId === callId);
  if (!child && agent.end) return <Icon name="circle-slash" tone="stopped" label="Cut off" />;
  const state = agent.activities.find((activity) => activity.callId === callId)?.state;
  if (!child && state !== "running") return null;
  const status = agentStatusOf(tree, child ?? agent);
  return <StatusIcon status={status} label={statusLabels[status]} />;
}

function inputText(input: Record<string, unknown>): string {
  return Object.entries(input)
    .map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`)
    .join("\n");
}

function Output({ text }: { text: string }): VNode {
  return (
    <pre class="output" tabIndex={0}>
      {text}
    </pre>
  );
}

const diffTones: Record<string, string> = { "+": "inserted", "-": "removed", "@": "muted" };

function Diff({ text }: { text: string }): VNode {
  const lines = text.slice(Math.max(0, text.search(/^@@/m))).split("\n");
  return (
    <pre class="output" tabIndex={0}>
      {lines.map((line, index) => (
        <div key={index} class={diffTones[line.charAt(0)]}>
          {line}
        </div>
      ))}
    </pre>
  );
}
