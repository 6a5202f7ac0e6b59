import type { VNode } from "preact";
import type { Question } from "../../src/protocol/requests.js";
import { host } from "../host.js";
import { AnswerButtons, Button, Card, Markdown } from "./controls.js";
import type { CardProps } from "./permission-card.js";

export function QuestionCard(props: CardProps & { question: Question }): VNode {
  const { question, sessionId, origin, answer: written, onWrite } = props;
  const { picked, words } = written;
  const { requestId, multiSelect } = question;
  const answer = (answers: string[]): void => {
    host.send({ type: "answerQuestion", requestId, answers }, sessionId);
    onWrite(undefined);
  };
  // A question with one answer takes whichever came last. The words stay in their field, in case the user goes back.
  const answers = !multiSelect && picked.length > 0 ? picked : [...picked, words.trim()].filter(Boolean);
  const toggled = (label: string): string[] =>
    picked.includes(label) ? picked.filter((other) => other !== label) : [...picked, label];
  const wordsAreUnused = !multiSelect && picked.length > 0 && words.trim() !== "";
  return (
    <Card tone="asking" icon="question" title={question.title} label="Question" above={origin}>
      {question.detail && (
        <Markdown text={question.detail} agentId={question.agentId} sessionId={sessionId} />
      )}
      {question.options.map(({ label, description }) => (
        <label key={label} class="option">
          <input
            {...(multiSelect ? { type: "checkbox" } : { type: "radio" })}
            name={requestId}
            checked={picked.includes(label)}
            onChange={() => onWrite({ words, picked: multiSelect ? toggled(label) : [label] })}
          />
          <span>
            {label} {description && <span class="small muted">{description}</span>}
          </span>
        </label>
      ))}
      <input
        aria-label="Your own answer"
        placeholder="Or answer in your own words"
        class={wordsAreUnused ? "left-out" : ""}
        value={words}
        onInput={(event) => onWrite({ words: event.currentTarget.value, picked: multiSelect ? picked : [] })}
        onKeyDown={(event) =>
          event.key === "Enter" && !event.isComposing && answers.length > 0 && answer(answers)
        }
      />
      <AnswerButtons>
        <Button primary disabled={answers.length === 0} onPress={() => answer(answers)}>
          Answer
        </Button>
        <Button onPress={() => answer([])}>Skip</Button>
      </AnswerButtons>
    </Card>
  );
}
