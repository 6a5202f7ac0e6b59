import type { RefObject, VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { bestMatches, nameIn } from "../../src/protocol/completions.js";
import { WORD_AT_CARET } from "../../src/protocol/conversation-text.js";
import type { Completion } from "../../src/protocol/sidebar.js";
import { host } from "../host.js";
import { Icon } from "./controls.js";

const icons = { file: "file", folder: "folder", agent: "hubot", command: "terminal" };

interface CompletionList {
  list: VNode | null;
  /** ARIA attributes for the text box. */
  attributes: Record<string, string>;
  update: () => void;
  close: () => void;
  /** Handles a key press, and returns true if the list consumed it. */
  takes: (event: KeyboardEvent) => boolean;
}

/** Offers files, agents and commands for the word at the caret. */
export function useCompletion(
  box: RefObject<HTMLTextAreaElement | null>,
  write: (text: string) => void,
): CompletionList {
  const [word, setWord] = useState<string>();
  const [answered, setOffered] = useState<Completion[]>([]);
  const [active, setActive] = useState(0);

  useLayoutEffect(() => {
    setActive(0);
    if (word === undefined) return setOffered([]);
    host.post({ type: "complete", word });
    return host.listen((message) => {
      if (message.type !== "completions" || message.word !== word) return;
      setOffered(message.completions);
    });
  }, [word]);

  // Until the extension has answered for this word, the last answer is narrowed, so that a quick Enter takes no stale one.
  const offered = word === undefined ? [] : bestMatches(answered, ({ text }) => nameIn(text), nameIn(word));
  const close = (): void => setWord(undefined);
  const accept = (completion: Completion | undefined): void => {
    const element = box.current;
    if (!element || !completion || word === undefined) return;
    // A folder's files are offered next. Taking the folder again ends the mention there.
    const goesOn = completion.kind === "folder" && completion.text !== word;
    const text = goesOn ? completion.text : `${completion.text} `;
    element.setRangeText(text, element.selectionStart - word.length, element.selectionStart, "end");
    write(element.value);
    setWord(goesOn ? text : undefined);
  };
  const isOpen = word !== undefined && offered.length > 0;
  const keys: Record<string, () => void> = {
    ArrowDown: () => setActive((active + 1) % offered.length),
    ArrowUp: () => setActive((active + offered.length - 1) % offered.length),
    Enter: () => accept(offered[active]),
    Tab: () => accept(offered[active]),
    Escape: close,
  };

  return {
    close,
    update: () =>
      setWord(WORD_AT_CARET.exec(box.current?.value.slice(0, box.current.selectionStart) ?? "")?.[0]),
    takes(event) {
      // Enter runs a command that is typed in full, whatever other commands hold its name.
      const isTyped =
        event.key === "Enter" && offered[active]?.kind === "command" && offered[active].text === word;
      const action = isOpen && !isTyped ? keys[event.key] : undefined;
      if (!action) {
        // The caret may leave the word without any input.
        if (/^(Arrow|Home|End|Enter)/.test(event.key)) close();
        return false;
      }
      event.preventDefault();
      action();
      return true;
    },
    attributes: isOpen
      ? { "aria-controls": "completions", "aria-activedescendant": `completion-${active}` }
      : {},
    list: isOpen ? (
      <div id="completions" class="completions" role="listbox" aria-label="Suggestions">
        {offered.map((completion, index) => (
          <div
            key={completion.text}
            id={`completion-${index}`}
            class="line"
            role="option"
            aria-selected={index === active}
            onMouseDown={(event) => {
              event.preventDefault();
              accept(completion);
            }}
          >
            <Icon name={icons[completion.kind]} />
            <span class="grow">
              {completion.text} <span class="small">{completion.detail}</span>
            </span>
          </div>
        ))}
      </div>
    ) : null,
  };
}
