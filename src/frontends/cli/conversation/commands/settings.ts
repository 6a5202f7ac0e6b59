/** The commands for the session's model, money and permissions. */
import { listModelChoices } from "../../../../app/index.js";
import { UsageError } from "../../../../platform/errors.js";
import { COORDINATOR, type PermissionMode } from "../../../../protocol/agent.js";
import { formatCost, parseDollars } from "../../../../protocol/format.js";
import { describeModel } from "../../../../protocol/models.js";
import { findAgent } from "../../../../protocol/tree.js";
import { describeSpending, drawTree } from "../../screen/tree-view.js";
import { MODE_WORDS } from "../views/status.js";
import type { CommandHost, SlashCommand } from "./command.js";

const MODES = Object.keys(MODE_WORDS) as PermissionMode[];
/** The modes that one key steps through. The others must be chosen by name. */
const CYCLE: PermissionMode[] = ["default", "acceptEdits", "plan"];

function setMode({ current }: CommandHost, permissionMode: PermissionMode): Promise<void> {
  return current.change({ permissionMode }, { type: "setPermissionMode", permissionMode });
}

export function cycleMode(host: CommandHost): Promise<void> {
  return setMode(host, CYCLE[CYCLE.indexOf(host.current.tree.permissionMode) + 1] ?? "default");
}

function shownModel({ current: { tree }, shown }: CommandHost): string {
  return findAgent(tree, shown)?.model ?? tree.model;
}

async function pickModel(host: CommandHost): Promise<string | undefined> {
  const { providers } = await listModelChoices(host.project);
  const models = providers.flatMap(({ status, models }) => (status === "ready" ? models : []));
  if (models.length === 0)
    throw new UsageError('No provider is ready. "skein models" says what each one needs.');
  const options = models.map((model) => ({
    label: model.name,
    detail: [...model.aliases, describeModel(model)].join(" · "),
    value: model.name,
  }));
  const at = models.findIndex(({ name, id, aliases }) => [name, id, ...aliases].includes(shownModel(host)));
  return host.dialogs.pick({ title: "Model, with its price for a million tokens" }, options, at);
}

export const settingsCommands: SlashCommand[] = [
  {
    names: ["model"],
    usage: "[MODEL]",
    summary: "Change the model of the agent on screen",
    async run(host, argument) {
      const { current, shown } = host;
      const model = argument || (await pickModel(host));
      if (model === undefined) return;
      if (shown === COORDINATOR) await current.change({ model }, { type: "setModel", model });
      else await current.send({ type: "setModel", model, agentId: shown });
      host.say(`The next request goes to ${shownModel(host)}.`);
    },
  },
  {
    names: ["cost"],
    summary: "Show what each agent has cost",
    run(host) {
      const { tree } = host.current;
      if (tree.agents.length === 0) return host.say(`Spent: ${describeSpending(tree)}.`);
      host.print(({ width, paint }) =>
        drawTree(tree, Date.now(), { columns: width - 1, rows: Infinity, paint }),
      );
    },
  },
  {
    names: ["cap"],
    usage: "[USD]",
    summary: "Change the cost cap of the whole session",
    async run(host, argument) {
      const title = `Spent: ${describeSpending(host.current.tree)}. The new cap, in dollars:`;
      const typed = argument || (await host.dialogs.ask({ title }));
      if (typed === undefined) return;
      const maxCostUsd = parseDollars(typed);
      if (maxCostUsd === undefined)
        throw new UsageError("Give an amount in dollars above 0, such as 5 or 0.50.");
      await host.current.change({ maxCostUsd }, { type: "setCap", maxCostUsd });
      host.say(`The cap is ${formatCost(maxCostUsd)}.`);
    },
  },
  {
    names: ["mode", "permissions"],
    usage: "[MODE]",
    summary: "Choose what needs asking (Shift-Tab)",
    async run(host, argument) {
      const { dialogs, current } = host;
      const options = MODES.map((mode) => ({ label: mode, detail: MODE_WORDS[mode].detail, value: mode }));
      const mode = argument
        ? MODES.find((name) => name.toLowerCase() === argument.toLowerCase())
        : await dialogs.pick(
            { title: "Permission mode" },
            options,
            MODES.indexOf(current.tree.permissionMode),
          );
      if (argument && !mode)
        throw new UsageError(`There is no mode ${argument}. There are: ${MODES.join(", ")}.`);
      if (!mode) return;
      const title = "Let every agent edit files and run commands without asking?";
      if (mode === "bypassPermissions" && !(await dialogs.confirm({ title }, "bypass permissions"))) return;
      await setMode(host, mode);
      host.say(`Permission mode: ${mode}. ${MODE_WORDS[mode].detail}.`);
    },
  },
];
