import { join, resolve } from "node:path";
import { Gate } from "../../kernel/permissions/gate.js";
import { Agents } from "../../kernel/session/agents.js";
import type { Feature, SessionContext } from "../../kernel/session/feature.js";
import type { Session } from "../../protocol/session.js";
import type { Backend } from "../../protocol/team.js";
import { gateDisk } from "../permissions/index.js";
import { teamRules } from "./allowed-paths.js";
import { chooseBackend } from "./backend.js";
import { taskCreateTool, taskListTool, taskUpdateTool } from "./board-tools.js";
import { TaskBoard } from "./board.js";
import { Outside } from "./outside.js";
import type { PaneRunner } from "./pane-runner.js";
import type { PaneBackend, Panes, TeamStore } from "./ports.js";
import type { Switchboard } from "./switchboard.js";
import { teamCreateTool, teamDeleteTool } from "./team-tools.js";
import { Teams, type TeamParts } from "./teams.js";
export { type PaneBackend } from "./ports.js";
export { arrive, sendToSession } from "./switchboard.js";
export { type FromPane, type ToPane, type Welcome } from "./pane-runner.js";

export interface TeamOptions extends SessionContext, Pick<TeamParts, "settings" | "questions"> {
  gate: Gate;
  worldData: unknown;
  staysOpen: boolean;
  /** The editor's terminals, if there is an editor. */
  terminals: PaneBackend | undefined;
  session: Session;
  agents: Agents;
}

/** Teams, the board and the `uds:` route. What touches files, sockets or terminals is loaded on first use. */
export function teamFeatures(given: TeamOptions): Feature[] {
  const { journal, inboxes, sessionId, skeinHome, userHome } = given;

  const sockets = (): Promise<typeof import("./switchboard.js")> => import("./switchboard.js");
  let listening: Promise<Switchboard> | undefined;
  const listen = (): Promise<Switchboard> =>
    (listening ??= sockets().then(({ openSwitchboard }) =>
      openSwitchboard(skeinHome, sessionId, (note) => outside.hear(note)),
    ));
  const outside = new Outside({
    ...given,
    listen,
    send: async (sessionId, note) => (await sockets()).sendToSession(skeinHome, sessionId, note),
  });

  const files = async (): Promise<TeamStore> => (await import("./team-folder.js")).teamStore(skeinHome);
  given.gate.addRuleSource(teamRules(userHome));
  const board = new TaskBoard(journal, inboxes);
  const panes = openPanes(given, listen);
  const teams = new Teams({
    ...given,
    board,
    panes,
    store: {
      reserve: async (name) => (await files()).reserve(name),
      open: async (name, report) => (await files()).open(name, report),
    },
    resolvePath: (cwd, path) =>
      gateDisk.realPath(
        resolve(
          cwd,
          path.replace(/^~(?=$|[/\\])/, () => userHome),
        ),
      ),
  });

  const tools = [
    teamCreateTool(teams),
    teamDeleteTool(teams),
    taskCreateTool(board),
    taskUpdateTool(board),
    taskListTool(board),
  ];
  const close = async (): Promise<void> => {
    await panes.close();
    await (await listening?.catch(() => undefined))?.close();
  };
  return [
    { routing: outside, start: () => outside.start() },
    {
      tools: () => tools,
      prompts: teams,
      agents: teams,
      routing: teams,
      handle: (command) => teams.handle(command),
      start: () => teams.start(),
      close: () => teams.close(),
    },
    { close },
  ];
}

function openPanes(
  given: TeamOptions,
  listen: () => Promise<Switchboard>,
): Panes & Required<Pick<Feature, "close">> {
  const { journal, settings, env, cwd, terminals, session, agents } = given;
  let chosen: Backend | undefined;
  // Chosen once in a process, so that no teammate has a pane in one place and its loop in another.
  const backend = (): Backend =>
    (chosen ??= chooseBackend(settings().teammateBackend, env, terminals !== undefined));

  async function start(): Promise<PaneRunner> {
    const [{ PaneRunner }, { iterm2Backend, tmuxBackend }, switchboard] = await Promise.all([
      import("./pane-runner.js"),
      import("./terminals.js"),
      listen(),
    ]);
    const around = { cwd, env, provider: settings().provider };
    const announce = (attach: string): void =>
      journal.notice("info", `To see the team's panes, run: ${attach}`);
    const terminal =
      backend() === "tmux"
        ? tmuxBackend(around, join(switchboard.dir, "tmux"), announce)
        : backend() === "editor" && terminals
          ? terminals
          : iterm2Backend(around);
    return new PaneRunner({
      ...given,
      switchboard,
      backend: terminal,
      say: (to, text) => session.send({ type: "message", to, text }),
      fail: (agentId, why) => agents.stop(agentId, why, "fail"),
    });
  }

  let starting: Promise<PaneRunner> | undefined;
  const started = async (): Promise<PaneRunner | undefined> => starting?.catch(() => undefined);
  return {
    backend,
    run: async (...run) => (await (starting ??= start())).run(...run),
    release: async (agentId) => (await started())?.release(agentId),
    close: async () => (await started())?.close(),
  };
}
