import * as vscode from "vscode";
import { builtInProvider } from "../../../kernel/setup/providers.js";
import { describeModel, type ModelChoices, type ProviderChoice } from "../../../protocol/models.js";
import type { CommandTarget } from "../../../protocol/sidebar.js";
import { pausedByFault } from "../../../protocol/status.js";
import { findAgent, stoppedByFault } from "../../../protocol/tree.js";
import type { Commands } from "../commands/register.js";
import type { WindowSessions } from "../session/window-sessions.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { Refusal, showConfirmation } from "../window/reporter.js";
import { removeApiKey, setApiKey } from "./key-commands.js";
import { modelOptions } from "../session/model-status.js";

const TITLE = "Skein: Choose Model";
/** The first list shows this many of a provider's models, so that the other providers stay in view. */
const IN_OVERVIEW = 5;

/** A model, or a step that leads to one. It gives undefined if the user cancels. */
interface Item extends vscode.QuickPickItem {
  choose?: () => string | Promise<string | undefined>;
}

const separator = (label: string): Item => ({ label, kind: vscode.QuickPickItemKind.Separator });

export function modelCommands(project: Project, sessions: WindowSessions, sidebar: Sidebar): Commands {
  return {
    setApiKey: ({ provider }) => setApiKey(project, provider),
    removeApiKey: () => removeApiKey(project),

    /**
     * Moves the session on screen to a model, or with none on screen, chooses the model of new sessions. `agentId` is
     * an agent whose model has failed: all that are stuck on that model move, and the session only if it has that model.
     */
    async chooseModel({ sessionId, agentId }: CommandTarget) {
      const shown = await sessions.settled(sessionId);
      // A demo has only its script.
      const session = shown?.tree.label === undefined ? shown : undefined;
      const failed = session && agentId !== undefined ? findAgent(session.tree, agentId)?.model : undefined;
      const inUse = failed ?? session?.tree.model ?? sidebar.choices.model;
      const model = await new ModelPicker(project, session?.tree.cwd ?? project.folder, inUse).pick();
      if (model === undefined) return;
      if (session) {
        const { tree } = session;
        const stuck = [...pausedByFault(tree), ...stoppedByFault(tree)].filter(
          (agent) => agent.model === failed,
        );
        if (inUse === tree.model) await session.send({ type: "setModel", model });
        for (const { agentId } of stuck) await session.send({ type: "setModel", model, agentId });
        return showConfirmation(`The next request goes to ${model}`);
      }
      await vscode.workspace
        .getConfiguration("skein")
        .update("model", model, vscode.ConfigurationTarget.Global);
      sidebar.choose({ model });
      showConfirmation(`New sessions use ${model}`);
    },
  };
}

class ModelPicker {
  constructor(
    private readonly project: Project,
    private readonly cwd: string | undefined,
    private readonly inUse: string | undefined,
  ) {}

  pick(): Promise<string | undefined> {
    return show(
      this.list().then(({ current, providers }) => {
        const others = providers.filter(({ status }) => status !== "ready");
        return [
          ...providers.flatMap((provider) => this.overviewOf(provider, current)),
          separator("Add a key"),
          ...others.filter(({ status }) => status === "no-key").map((provider) => this.keyItem(provider)),
          separator("Connect to a server"),
          ...others
            .filter(
              ({ name, status, localUrl }) => localUrl ?? (status === "unreachable" && name !== "vscode"),
            )
            .map((provider) => this.serverItem(provider)),
          {
            label: "$(plug) Another Server…",
            description: "any address that serves Chat Completions",
            choose: () => this.addServer(providers),
          },
        ];
      }),
    );
  }

  private async list(provider?: string, added = {}): Promise<ModelChoices> {
    const [{ listModelChoices }, options] = await Promise.all([
      loadEngine(),
      modelOptions(this.project, this.cwd),
    ]);
    const settings = { ...options.settings, ...(this.inUse && { model: this.inUse }), providers: added };
    return listModelChoices({ ...options, settings }, provider);
  }

  private overviewOf(provider: ProviderChoice, current: string | undefined): Item[] {
    const { title, models } = provider;
    const shown = models.filter(({ name }, index) => index < IN_OVERVIEW || name === current);
    const more = { label: `$(ellipsis) All ${models.length} Models…`, description: title };
    return [
      ...(shown.length > 0 ? [separator(title)] : []),
      ...modelItems({ ...provider, models: shown }, current),
      ...(shown.length < models.length
        ? [{ ...more, choose: () => show(modelItems(provider, current)) }]
        : []),
    ];
  }

  private keyItem({ name, title, keyEnv }: ProviderChoice): Item {
    const choose = async (): Promise<string | undefined> => {
      const provider = await setApiKey(this.project, name);
      return provider && this.pickAt(provider);
    };
    return { label: `$(key) ${title}…`, description: `paste a key, or set ${keyEnv}`, choose };
  }

  /** A local server is contacted only now, when the user asks for it. */
  private serverItem({ name, title, status, localUrl }: ProviderChoice): Item {
    const isNew = status === "not-asked";
    return {
      label: `$(server) ${title}…`,
      description: isNew
        ? `${URL.parse(localUrl ?? "")?.host}, counted as free`
        : "did not answer; try again",
      choose: () => this.pickAt(name, isNew ? { free: true } : undefined),
    };
  }

  private async addServer(providers: ProviderChoice[]): Promise<string | undefined> {
    const typed = await vscode.window.showInputBox({
      title: "Skein: Connect to a Server",
      prompt: "Its address. A server on this machine is counted as free.",
      placeHolder: "http://localhost:8080/v1",
      ignoreFocusOut: true,
      validateInput: (text) =>
        addressOf(text) ? undefined : "Give an address such as http://localhost:8080/v1.",
    });
    const url = addressOf(typed ?? "");
    if (!url) return undefined;
    const isLocal = ["localhost", "127.0.0.1", "[::1]"].includes(url.hostname);
    const base = isLocal ? "local" : "server";
    let name = base;
    for (let n = 2; providers.some((one) => one.name === name); n++) name = `${base}${n}`;
    const baseUrl = url.pathname === "/" ? `${url.origin}/v1` : url.href;
    return this.pickAt(name, { api: "openai-chat", baseUrl, ...(isLocal && { free: true }) });
  }

  /** `entry` is saved in the user's settings file once they have chosen one of the provider's models. */
  private async pickAt(name: string, entry?: object): Promise<string | undefined> {
    const listing = this.list(name, entry && { [name]: entry }).then(({ providers: [provider] }) => {
      if (provider?.status === "ready") return modelItems(provider);
      const hint = builtInProvider(name) ? "" : ' If it needs a key, add it to the "providers" setting.';
      throw new Refusal(`${provider?.advice}${hint}`, { "Choose Model": "chooseModel" });
    });
    const model = await show(listing);
    if (model !== undefined && entry) await (await loadEngine()).saveProvider(name, entry);
    return model;
  }
}

function modelItems({ models }: ProviderChoice, current?: string): Item[] {
  return models.map((model) => ({
    // A server names its own models, and the editor would draw "$(name)" as an icon.
    label: model.name.replaceAll("$(", "\\$("),
    iconPath: new vscode.ThemeIcon(model.name === current ? "check" : "blank"),
    description: [describeModel(model), ...model.aliases.slice(0, 1)].join(" · "),
    choose: () => model.name,
  }));
}

async function show(items: Item[] | Promise<Item[]>): Promise<string | undefined> {
  const picked = await vscode.window.showQuickPick(items, {
    title: TITLE,
    placeHolder: "Search the models. Prices are per million tokens.",
    matchOnDescription: true,
    ignoreFocusOut: true,
  });
  return picked?.choose?.();
}

/** People leave out the scheme of a local server's address. */
function addressOf(text: string): URL | undefined {
  const given = text.trim();
  const scheme = /^(localhost|[\d.]+|\[::1\])(:|\/|$)/.test(given) ? "http" : "https";
  const url = URL.parse(given.includes("://") ? given : `${scheme}://${given}`);
  return url && /^https?:$/.test(url.protocol) && !url.username ? url : undefined;
}
