import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Mode, PermissionMode } from "../../src/protocol/agent.js";
import { dollarsProblem, formatCost, parseDollars } from "../../src/protocol/format.js";
import { permissionModeWords, type SessionChoices, type WindowState } from "../../src/protocol/sidebar.js";
import type { Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { Icon } from "./controls.js";

const MORE_MODELS = " more";
const lines: Record<string, string> = { haiku: "Haiku", sonnet: "Sonnet", opus: "Opus", fable: "Fable" };
const modes: Record<Mode, string> = { lead: "Lead", delegate: "Delegate" };

interface Props {
  tree: Tree | undefined;
  /** For the next session. */
  choices: SessionChoices | undefined;
  usualProvider?: string;
  onChoose: (choices: Partial<SessionChoices>) => void;
}

/** Once a session has started, its mode is fixed, and its cap is in the summary. */
export function Pickers({ tree, choices, usualProvider, onChoose }: Props): VNode | null {
  const shown = tree ?? choices;
  if (!shown) return null;
  const permit = (permissionMode: PermissionMode): void =>
    tree ? host.send({ type: "setPermissionMode", permissionMode }) : onChoose({ permissionMode });
  return (
    <div class="pickers small">
      <ModelPicker
        tree={tree}
        model={shown.model}
        provider={usualProvider}
        onChoose={(model) => onChoose({ model })}
      />
      <Picker
        label="Mode"
        options={modes}
        value={shown.mode}
        fixed={!!tree}
        onPick={(mode) => onChoose({ mode })}
      />
      <Picker
        label="Permissions"
        options={permissionModeWords}
        value={shown.permissionMode}
        onPick={permit}
      />
      {!tree && <CapField cap={shown.maxCostUsd} onChoose={(maxCostUsd) => onChoose({ maxCostUsd })} />}
    </div>
  );
}

/** Offers the small, usual and strongest models of the provider in use, and the editor's picker for all the rest. */
function ModelPicker(props: {
  tree: Tree | undefined;
  model: string;
  provider: string | undefined;
  onChoose: (model: string) => void;
}): VNode {
  const { tree, model, provider, onChoose } = props;
  const aliases = tree?.aliases ?? {};
  const nameOf = ([line, title]: [string, string]): string | undefined => {
    if (!tree) return provider ? `${provider}:${line}` : title;
    return aliases[line]?.includes(":") ? aliases[line] : aliases[line] && title;
  };
  // Several lines can stand for one model.
  const offered = Object.entries(lines)
    .flatMap((entry) => (nameOf(entry) ? [[entry[0], nameOf(entry) ?? ""] as const] : []))
    .filter(([, name], index, all) => all.findIndex(([, other]) => other === name) === index);
  // A session knows its model by id. The picker keeps the name that the user chose.
  const value = offered.find(([line]) => aliases[line] === model)?.[0] ?? model;
  const pick = (picked: string): void => {
    if (picked === MORE_MODELS) host.run("chooseModel");
    else if (tree) host.send({ type: "setModel", model: picked });
    else onChoose(picked);
  };
  const own = offered.some(([line]) => line === value) ? {} : { [value]: value };
  const options = { ...own, ...Object.fromEntries(offered), [MORE_MODELS]: "More Models…" };
  return (
    <Picker label="Model" options={options} value={value} fixed={tree?.label !== undefined} onPick={pick} />
  );
}

function CapField({ cap, onChoose }: { cap: number; onChoose: (cap: number) => void }): VNode {
  const [problem, setProblem] = useState<string>();
  const read = (input: HTMLInputElement): void => {
    const amount = parseDollars(input.value);
    setProblem(dollarsProblem(input.value));
    input.value = String(amount ?? cap);
    if (amount !== undefined) onChoose(amount);
  };
  return (
    <>
      <label class="cap" title="The most that this session may cost">
        Cap $
        <input
          inputMode="decimal"
          defaultValue={cap}
          key={cap}
          onChange={(event) => read(event.currentTarget)}
        />
      </label>
      {problem && (
        <p class="cap-problem failed-text" role="alert">
          {problem} The cap is still {formatCost(cap)}.
        </p>
      )}
    </>
  );
}

/** For a window with several folders. If the user sends a task without choosing, the editor asks. */
export function FolderPicker(props: {
  folders: NonNullable<WindowState["folders"]>;
  chosen: string | undefined;
  onChoose: (folder: string) => void;
}): VNode {
  const { folders, chosen, onChoose } = props;
  const options = Object.fromEntries(folders.map(({ name, path }) => [path, name]));
  const value = chosen !== undefined && chosen in options ? chosen : "";
  return (
    <div class="pickers small">
      <Icon name="folder" />
      <Picker
        label="Folder"
        options={value ? options : { "": "Which folder?", ...options }}
        value={value}
        onPick={onChoose}
      />
    </div>
  );
}

function Picker<Value extends string>(props: {
  label: string;
  options: Record<Value, string>;
  value: Value;
  fixed?: boolean;
  onPick: (value: Value) => void;
}): VNode {
  const { label, options, value, fixed, onPick } = props;
  if (fixed)
    return (
      <span class="fixed" title={`${label}: fixed for this session`}>
        {options[value]}
      </span>
    );
  return (
    <select
      aria-label={label}
      title={label}
      value={value}
      onChange={({ currentTarget }) => {
        const picked = currentTarget.value as Value;
        // The list shows a choice only once it has taken effect, since it may be refused or cancelled.
        currentTarget.value = value;
        onPick(picked);
      }}
    >
      {Object.entries<string>(options).map(([option, text]) => (
        <option key={option} value={option}>
          {text}
        </option>
      ))}
    </select>
  );
}
