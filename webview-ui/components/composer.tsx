import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { COORDINATOR } from "../../src/protocol/agent.js";
import { emptyDraft, type Draft } from "../../src/protocol/sidebar.js";
import { labelOf, stateOf, type AgentNode, type Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { readImage } from "../images.js";
import { useCompletion } from "./completion.js";
import { IconButton } from "./controls.js";

interface Props {
  tree: Tree | undefined;
  recipient: AgentNode | undefined;
  draft: Draft;
  focusRequests: number;
  onWrite: (draft: Draft) => void;
  /** Appends to the latest draft, which may have changed while a pasted image was being read. */
  onAdd: (more: Draft) => void;
  onSubmit: (draft: Draft) => void;
  /** The pickers. */
  children: ComponentChildren;
}

export function Composer({
  tree,
  recipient,
  draft,
  focusRequests,
  onWrite,
  onAdd,
  onSubmit,
  children,
}: Props): VNode {
  const box = useRef<HTMLTextAreaElement>(null);
  const [unreadable, setUnreadable] = useState(false);
  const completion = useCompletion(box, (text) => onWrite({ ...draft, text }));
  useLayoutEffect(() => {
    if (focusRequests > 0) box.current?.focus();
  }, [focusRequests]);

  const isEmpty = draft.text.trim() === "";
  // The host hands the draft back if it cannot be sent.
  const submit = (): void => {
    if (isEmpty) return;
    onSubmit(draft);
    onWrite(emptyDraft);
  };
  const press = (event: KeyboardEvent): void => {
    if (event.isComposing || completion.takes(event) || event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    submit();
  };
  const paste = async (event: ClipboardEvent): Promise<void> => {
    const files = [...(event.clipboardData?.files ?? [])].filter(({ type }) => type.startsWith("image/"));
    if (files.length === 0) return;
    event.preventDefault();
    const images = await Promise.all(files.map(readImage)).catch(() => undefined);
    setUnreadable(!images);
    if (images) onAdd({ ...emptyDraft, images });
  };

  const interruptible =
    tree && recipient?.agentId === COORDINATOR && ["running", "waiting"].includes(stateOf(tree, recipient));
  const label = promptFor(recipient);
  return (
    <div class="composer">
      {completion.list}
      {unreadable && (
        <p class="padded small failed-text" role="alert">
          That image cannot be read. Paste a PNG, JPEG, GIF or WebP.
        </p>
      )}
      <div class="chips">
        {draft.attachments.map(({ label }, index) => (
          <Chip
            key={index}
            label={label}
            onRemove={() => onWrite({ ...draft, attachments: draft.attachments.toSpliced(index, 1) })}
          />
        ))}
        {draft.images.map((_, index) => (
          <Chip
            key={`image${index}`}
            label={`Image ${index + 1}`}
            onRemove={() => onWrite({ ...draft, images: draft.images.toSpliced(index, 1) })}
          />
        ))}
      </div>
      <div class="writing">
        <textarea
          ref={box}
          rows={1}
          aria-label={label}
          placeholder={label}
          value={draft.text}
          {...completion.attributes}
          onInput={(event) => {
            onWrite({ ...draft, text: event.currentTarget.value });
            completion.update();
            setUnreadable(false);
          }}
          onBlur={completion.close}
          onKeyDown={press}
          onPaste={(event) => void paste(event)}
        />
        {interruptible && isEmpty ? (
          <IconButton
            icon="stop-circle"
            label="Interrupt the coordinator"
            onPress={() => host.send({ type: "interrupt" })}
          />
        ) : (
          <IconButton icon="send" label="Send" disabled={isEmpty} onPress={submit} />
        )}
      </div>
      {children}
    </div>
  );
}

function promptFor(recipient: AgentNode | undefined): string {
  if (!recipient) return "Describe a task, with @files";
  if (recipient.agentId === COORDINATOR) return "Message the coordinator";
  return `Message ${labelOf(recipient)}${recipient.state === "ended" ? " to resume it" : ""}`;
}

function Chip({ label, onRemove }: { label: string; onRemove: () => void }): VNode {
  return (
    <span class="chip small">
      <span class="grow">{label}</span>
      <IconButton icon="close" label={`Remove ${label}`} onPress={onRemove} />
    </span>
  );
}
