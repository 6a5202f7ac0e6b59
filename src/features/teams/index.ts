import { join, resolve } from "node:path";
import type { Foundation } from "../../app/assemble.js";
import type { Feature } from "../../kernel/session/feature.js";
import type { Backend } from "../../protocol/team.js";
import { gateDisk } from "../permissions/index.js";
import { chooseBackend } from "./backend.js";
import { taskCreateTool, taskListTool, taskUpdateTool } from "./board-tools.js";
import { TaskBoard } from "./board.js";
import { Outside } from "./outside.js";
import type { PaneParts, PaneRunner } from "./pane-runner.js";
import type { Panes, TeamStore } from "./ports.js";
import type { Switchboard } from "./switchboard.js";
import { teamCreateTool, teamDeleteTool } from "./team-tools.js";
import { Teams, type TeamParts } from "./teams.js";
export { type PaneBackend } from "./ports.js";
export { arrive, sendToSession } from "./switchboard.js";
export { type FromPane, type ToPane, type Welcome } from "./pane-runner.js";
export { compileTeamRules, teamPathsFor } from "./allowed-paths.js";

export interface TeamOptions
  extends
    Foundation,
    Pick<TeamParts, "post" | "settings" | "questions" | "gate">,
    Pick<PaneParts, "worldData" | "say" | "fail"> {}

/** Teams, the board and the `uds:` route. What touches files, sockets or terminals is loaded on first use. */
export function openTeams(given: TeamOptions): Feature[] {
  const { journal, post, project, owned, options } = given;
  const { skeinHome, userHome } = project;

  const sockets = (): Promise<typeof import("./switchboard.js")> =>
    import("./switchboard.js");
  let listening: Promise<Switchboard> | undefined;
  const listen = (): Promise<Switchboard> =>
    (listening ??= sockets().then(({ openSwitchboard }) =>
      openSwitchboard(skeinHome, owned.id, (note) => outside.hear(note)),
    ));
  const outside = new Outside({
    ...given,
    staysOpen: options.staysOpen === true,
    listen,
    send: async (sessionId, note) => (await sockets()).sendToSession(skeinHome, sessionId, note),
  });

  const files = async (): Promise<TeamStore> =>
    (await import("./folder.js")).teamStore(skeinHome);
  const board = new TaskBoard(journal, post);
  const panes = openPanes(given, listen);
  const teams = new Teams({
    ...given,
    setup: project.setup,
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
  return [outside, teams, { tools: () => tools, close }];
}

function openPanes(
  given: TeamOptions,
  listen: () => Promise<Switchboard>,
): Panes & Required<Pick<Feature, "close">> {
  const { journal, settings, project, options } = given;
  const { env, cwd } = project;
  const terminals = options.editor?.terminals;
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
    return new PaneRunner({ ...given, switchboard, env, backend: terminal });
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
