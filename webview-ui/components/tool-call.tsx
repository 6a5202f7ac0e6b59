import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import {
  hunksOf,
  inputText,
  subjectOf,
  type Call,
  type Result,
} from "../../src/protocol/conversation-text.js";
import { agentStatusOf, statusLabels } from "../../src/protocol/status.js";
import { findAgent } from "../../src/protocol/tree.js";
import { firstLine } from "../describe.js";
import { host } from "../host.js";
import { TreeContext } from "../state.js";
import { Fold, Icon, LinkButton, StatusIcon } from "./controls.js";

interface Props {
  call: Call;
  result?: Result;
  agentId: string;
  onOpen: (agentId: string) => void;
}

export function ToolCall({ call, result, agentId, onOpen }: Props): VNode {
  const { path, line, diff, agentId: dispatched } = result?.view ?? {};
  const summary = (
    <>
      <span class="tool-name">{call.tool}</span>
      <span class="grow muted">{firstLine(subjectOf(call))}</span>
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
      {diff ? <Diff text={diff} /> : <Output text={inputText(call)} />}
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

function Output({ text }: { text: string }): VNode {
  return (
    <pre class="output" tabIndex={0}>
      {text}
    </pre>
  );
}

const diffTones: Record<string, string> = { "+": "inserted", "-": "removed", "@": "muted" };

export function Diff({ text }: { text: string }): VNode {
  const lines = hunksOf(text).split("\n");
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
