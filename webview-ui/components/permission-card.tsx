import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { requesterOf, fitsDialog, revealHidden } from "../../src/protocol/request-display.js";
import { plural } from "../../src/protocol/format.js";
import type { PermissionAnswer, PermissionRequest } from "../../src/protocol/requests.js";
import { findAgent, labelOf, type Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { AnswerButtons, Button, Card, Icon, LinkButton, TextWithCode } from "./controls.js";

interface Props {
  tree: Tree;
  request: PermissionRequest;
  /** Identical requests that the same answer settles. */
  others: number;
  onOpen: (agentId: string) => void;
}

export function PermissionCard({ tree, request, others, onOpen }: Props): VNode {
  const [more, setMore] = useState(false);
  const [reason, setReason] = useState("");
  const { requestId, agentId, broader } = request;
  const answer = (answer: PermissionAnswer): void =>
    host.send({ type: "answerPermission", requestId, answer });
  const deny = (): void => answer({ decision: "deny", reason: reason.trim() || undefined });
  const agent = findAgent(tree, agentId);
  const detail = revealHidden(request.detail);
  const action = revealHidden(request.action);
  const title = (
    <>
      <LinkButton title={requesterOf(tree, agentId)} onPress={() => onOpen(agentId)}>
        {agent ? labelOf(agent) : agentId}
      </LinkButton>
      {others > 0 ? ` and ${plural(others, "other")} want` : " wants"} to {action}
    </>
  );
  return (
    <Card tone="asking" icon="shield" title={title} label={`Request to ${action}`}>
      {fitsDialog(detail) ? (
        <pre>{detail}</pre>
      ) : (
        <p>
          It is too long to show here.{" "}
          <LinkButton onPress={() => host.run("openRequest", { requestId })}>
            Read all {plural(detail.split("\n").length, "line")}
          </LinkButton>
        </p>
      )}
      <AnswerButtons>
        <Button primary onPress={() => answer({ decision: "allow", scope: "once" })}>
          Allow Once
        </Button>
        <Button onPress={deny}>Deny</Button>
        <button type="button" class="flat" aria-expanded={more} onClick={() => setMore(!more)}>
          More <Icon name={more ? "chevron-up" : "chevron-down"} />
        </button>
      </AnswerButtons>
      {more && (
        <>
          <div class="small muted">
            <TextWithCode text={revealHidden(request.reason)} />
          </div>
          <input
            aria-label="Deny with a reason"
            placeholder="Deny with a reason, then Enter"
            value={reason}
            onInput={(event) => setReason(event.currentTarget.value)}
            onKeyDown={(event) => event.key === "Enter" && !event.isComposing && deny()}
          />
        </>
      )}
      {/* The widest rule prevents the most further requests, so it is always shown. */}
      {request.rules.length > 0 && (more || !broader) && (
        <RuleOffer
          label="calls that match"
          rules={request.rules}
          onAllow={(scope) => answer({ decision: "allow", scope })}
        />
      )}
      {broader && (
        <RuleOffer {...broader} onAllow={(scope) => answer({ decision: "allow", scope, broader: true })} />
      )}
    </Card>
  );
}

/** The rules that a lasting answer would add. `label` completes "Allow …". */
function RuleOffer(props: {
  label: string;
  rules: string[];
  onAllow: (scope: "session" | "always") => void;
}): VNode {
  const title = `Allow ${revealHidden(props.label)}`;
  return (
    <div class="rule-offer" role="group" aria-label={title}>
      <span class="small">{title}</span>
      <pre>{revealHidden(props.rules.join("\n"))}</pre>
      <AnswerButtons>
        <Button onPress={() => props.onAllow("session")}>For This Session</Button>
        <Button onPress={() => props.onAllow("always")}>Always</Button>
      </AnswerButtons>
    </div>
  );
}
