import type { VNode } from "preact";
import type { Mode, PermissionMode } from "../../src/protocol/agent.js";
import { permissionModeWords, type SessionChoices } from "../../src/protocol/sidebar.js";
import type { Tree } from "../../src/protocol/tree.js";
import { host } from "../host.js";

const models: Record<string, string> = { haiku: "Haiku", sonnet: "Sonnet", opus: "Opus", fable: "Fable" };
const modes: Record<Mode, string> = { lead: "Lead", delegate: "Delegate" };

interface Props {
  tree: Tree | undefined;
  /** For the next session. */
  choices: SessionChoices | undefined;
  onChoose: (choices: Partial<SessionChoices>) => void;
}

/** Once a session has started, its model and mode are fixed, and its cap is in the summary. */
export function Pickers({ tree, choices, onChoose }: Props): VNode | null {
  const shown = tree ?? choices;
  if (!shown) return null;
  // A session knows its model by id. The picker keeps the name that the user chose.
  const model = Object.keys(models).find((alias) => tree?.aliases?.[alias] === shown.model) ?? shown.model;
  const permit = (permissionMode: PermissionMode): void =>
    tree ? host.send({ type: "setPermissionMode", permissionMode }) : onChoose({ permissionMode });
  const cap = (input: HTMLInputElement): void => {
    if (input.valueAsNumber > 0) onChoose({ maxCostUsd: input.valueAsNumber });
    else input.value = String(shown.maxCostUsd);
  };
  return (
    <div class="pickers small">
      <Picker
        label="Model"
        options={{ [model]: model, ...models }}
        value={model}
        fixed={!!tree}
        onPick={(model) => onChoose({ model })}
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
      {!tree && (
        <label class="cap" title="The most that this session may cost">
          Cap $
          <input
            type="number"
            min={0}
            step="any"
            defaultValue={shown.maxCostUsd}
            key={shown.maxCostUsd}
            onChange={(event) => cap(event.currentTarget)}
          />
        </label>
      )}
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
      onChange={(event) => onPick(event.currentTarget.value as Value)}
    >
      {Object.entries<string>(options).map(([option, text]) => (
        <option key={option} value={option}>
          {text}
        </option>
      ))}
    </select>
  );
}
