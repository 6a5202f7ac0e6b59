import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { fitsDialog, revealHidden } from "../../src/protocol/request-display.js";
import { plural } from "../../src/protocol/format.js";
import type { PermissionAnswer } from "../../src/protocol/requests.js";
import type { Waiting } from "../../src/protocol/session-list.js";
import { host } from "../host.js";
import type { Answer } from "../state.js";
import { AnswerButtons, Button, Card, Icon, LinkButton, TextWithCode } from "./controls.js";

/** What the cards of a request and of a question share. Either may be of a session that is not on screen. */
export interface CardProps {
  sessionId: string;
  /** Names the session, in a window that has several. */
  origin: VNode | undefined;
  answer: Answer;
  onWrite: (answer: Answer | undefined) => void;
}

interface Props extends CardProps, Extract<Waiting, { request: unknown }> {
  /** Opens the page of the agent that asks. */
  onOpen: () => void;
}

export function PermissionCard(props: Props): VNode {
  const { request, others, label, requester, sessionId, origin, onWrite, onOpen } = props;
  const reason = props.answer.words;
  const [more, setMore] = useState(reason !== "");
  const { requestId, broader } = request;
  const answer = (answer: PermissionAnswer): void => {
    host.send({ type: "answerPermission", requestId, answer }, sessionId);
    onWrite(undefined);
  };
  const deny = (): void => answer({ decision: "deny", reason: reason.trim() || undefined });
  const detail = revealHidden(request.detail);
  const action = revealHidden(request.action);
  const title = (
    <>
      <LinkButton title={requester} onPress={onOpen}>
        {label}
      </LinkButton>
      {others > 0 ? ` and ${plural(others, "other")} want` : " wants"} to {action}
    </>
  );
  return (
    <Card tone="asking" icon="shield" title={title} label={`Request to ${action}`} above={origin}>
      {fitsDialog(detail) ? (
        <pre>{detail}</pre>
      ) : (
        <p>
          {request.tool === "Workflow" ? "Its script is long." : "It is too long to show here."}{" "}
          <LinkButton onPress={() => host.run("openRequest", { sessionId, requestId })}>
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
            onInput={(event) => onWrite({ picked: [], words: event.currentTarget.value })}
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
