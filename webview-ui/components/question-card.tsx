import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Question } from "../../src/protocol/requests.js";
import { host } from "../host.js";
import { AnswerButtons, Button, Card, Markdown } from "./controls.js";

export function QuestionCard({ question }: { question: Question }): VNode {
  const [picked, setPicked] = useState<string[]>([]);
  const [words, setWords] = useState("");
  const { requestId, multiSelect } = question;
  const answer = (answers: string[]): void => host.send({ type: "answerQuestion", requestId, answers });
  const answers = [...picked, words.trim()].filter(Boolean);
  const pick = (label: string): void => {
    if (!multiSelect) setPicked([label]);
    else setPicked(picked.includes(label) ? picked.filter((other) => other !== label) : [...picked, label]);
  };
  return (
    <Card tone="asking" icon="question" title={question.title} label="Question">
      {question.detail && <Markdown text={question.detail} agentId={question.agentId} />}
      {question.options.map(({ label, description }) => (
        <label key={label} class="option">
          <input
            {...(multiSelect ? { type: "checkbox" } : { type: "radio" })}
            name={requestId}
            checked={picked.includes(label)}
            onChange={() => pick(label)}
          />
          <span>
            {label} {description && <span class="small muted">{description}</span>}
          </span>
        </label>
      ))}
      <input
        aria-label="Your own answer"
        placeholder="Or answer in your own words"
        value={words}
        onInput={(event) => setWords(event.currentTarget.value)}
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
