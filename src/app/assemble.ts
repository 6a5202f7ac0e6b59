import { realpath } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { threadId } from "node:worker_threads";
import { LocalDriver, WorkerPool } from "../drivers/local/index.js";
import { openRemote } from "../drivers/managed/index.js";
import { openTeams } from "../features/teams/index.js";
import { webSearchTool } from "../features/web/index.js";
import { traitsOf, type ListedModel } from "../kernel/budget/models.js";
import { Scheduler } from "../kernel/budget/scheduler.js";
import { Stagger } from "../kernel/budget/stagger.js";
import type { Journal } from "../kernel/journal/journal.js";
import type { LoopRunner } from "../kernel/loop/link.js";
import { runLoop } from "../kernel/loop/loop.js";
import { Agents } from "../kernel/session/agents.js";
import { consultWith } from "../kernel/session/consult.js";
import { Dispatcher } from "../kernel/session/dispatcher.js";
import { Endings } from "../kernel/session/endings.js";
import { firstOf, type Feature, type Post } from "../kernel/session/feature.js";
import { LiveSession } from "../kernel/session/live-session.js";
import { Messenger } from "../kernel/session/messenger.js";
import { Openings } from "../kernel/session/openings.js";
import { Pauses } from "../kernel/session/pauses.js";
import { Questions } from "../kernel/session/questions.js";
import { Tasks } from "../kernel/session/tasks.js";
import { agentTool } from "../kernel/session/tools/agent.js";
import { askUserQuestionTool } from "../kernel/session/tools/ask-user-question.js";
import { enterPlanModeTool } from "../kernel/session/tools/enter-plan-mode.js";
import { exitPlanModeTool } from "../kernel/session/tools/exit-plan-mode.js";
import { sendMessageTool } from "../kernel/session/tools/send-message.js";
import { structuredOutputTool } from "../kernel/session/tools/structured-output.js";
import { taskOutputTool } from "../kernel/session/tools/task-output.js";
import { taskStopTool } from "../kernel/session/tools/task-stop.js";
import { todoWriteTool } from "../kernel/session/tools/todo-write.js";
import { Underway } from "../kernel/session/underway.js";
import { demandVerdicts } from "../kernel/session/verdicts.js";
import { WriteLocks } from "../kernel/session/write-locks.js";
import type { Settings } from "../kernel/setup/settings.js";
import { placeOf, type Place } from "../kernel/tools/place.js";
import { ToolPool } from "../kernel/tools/pool.js";
import type { Tool } from "../kernel/tools/tool.js";
import { asset } from "../platform/assets.js";
import { Semaphore } from "../platform/async.js";
import { messageOf } from "../platform/errors.js";
import { COORDINATOR } from "../protocol/agent.js";
import type { Session } from "../protocol/session.js";
import type { CredentialSource, Endpoint } from "../providers/anthropic/index.js";
import type { SessionOptions } from "./options.js";
import { isFolder, type Project } from "./project.js";
import { openServices } from "./services.js";
import type { OwnedSession } from "./session-store.js";
import { loopWorld } from "./world.js";

export interface Foundation {
  options: SessionOptions;
  project: Project;
  endpoint: Endpoint;
  credentials: CredentialSource;
  listed: ListedModel[];
  owned: OwnedSession;
  journal: Journal;
}

/** Wires the engine around a journal that has its `session.started`, and recovers what an earlier owner left. */
export async function assemble(foundation: Foundation): Promise<Session> {
  const { options, project, endpoint, listed, owned, journal } = foundation;
  const { setup } = project;
  const { interactive = false, staysOpen = false, editor } = options;
  const settings = (): Settings => setup.current.settings;

  const post: Post = { deliver: (...message) => agents.deliver(...message) };
  const services = await openServices(foundation, post);
  const questions = new Questions(journal, interactive);
  const worldData = { endpoint, sessionDir: owned.dir, keys: journal.secrets.all };
  const teams = openTeams({
    ...foundation,
    post,
    settings,
    questions,
    gate: services.gate,
    worldData,
    say: (to, text) => session.send({ type: "message", to, text }),
    fail: (agentId, why) => agents.stop(agentId, why, "fail"),
  });
  // Teams come before hooks: a leader whose team still has work is not about to stop.
  const features: Feature[] = [...teams, ...services.features, demandVerdicts()];
  const tools: Tool[] = [];

  const world = loopWorld(worldData, journal.secrets);
  const size = settings().workers ?? Math.min(4, Math.ceil(availableParallelism() / 2));
  const workers = new WorkerPool({
    script: asset("worker.js"),
    workerData: worldData,
    size,
    heapMb: settings().workerHeapMb,
  });
  const host: LoopRunner = {
    run(launch, link, { signal, onPlaced }) {
      workers.warm();
      onPlaced(threadId);
      return runLoop(launch, link, world, signal);
    },
  };

  const shared = {
    ...services,
    credentials: foundation.credentials,
    journal,
    setup,
    settings,
    features,
    post,
    interactive,
    staysOpen,
    pool: new ToolPool(tools, features),
    pauses: new Pauses(journal, interactive),
    questions,
    scheduler: new Scheduler(journal, settings),
    stagger: new Stagger(),
    underway: new Underway(),
    sentAt: new Map<string, number>(),
    saveOutput: owned.saveOutput,
    placeOf: (agentId: string): Place =>
      placeOf(journal.tree, agentId, services.worktrees.checkout ?? project.cwd),
    traitsOf: (model: string) => traitsOf(model, listed, settings()),
  };
  // First, so that a stopped remote agent's work is back before the others look at it.
  const allowUpload = options.allowUpload === true;
  features.unshift(openRemote({ ...shared, endpoint, allowUpload, transcripts: world.transcripts }));
  const openings = new Openings({
    ...shared,
    platform: process.platform,
    isRepository: services.worktrees.checkout !== undefined,
  });
  const local = new LocalDriver({
    ...shared,
    openings,
    runnerFor: (agentId) =>
      firstOf(features, (feature) => feature.runnerFor?.(journal.agent(agentId))) ??
      (agentId === COORDINATOR ? host : workers),
    slots: new Semaphore(journal.tree.maxConcurrent),
    locks: new WriteLocks(
      (path) => realpath(path).catch(() => path),
      () => editor?.unsavedFiles() ?? [],
    ),
  });
  const endings = new Endings(shared);
  const agents = new Agents({
    ...shared,
    endings,
    driverFor: (agent) => firstOf(features, (feature) => feature.driverFor?.(agent)) ?? local,
  });
  const tasks = new Tasks(journal, agents, services.commands);
  const dispatcher = new Dispatcher({ ...shared, agents, tasks, isFolder });

  const messenger = new Messenger(journal, post, features);

  tools.push(
    ...world.tools,
    ...services.tools,
    agentTool(dispatcher),
    askUserQuestionTool(shared.questions),
    enterPlanModeTool(journal, shared.questions),
    exitPlanModeTool(journal, shared.questions, messenger),
    sendMessageTool(messenger),
    structuredOutputTool(journal, world.transcripts),
    taskOutputTool(tasks),
    taskStopTool(tasks),
    todoWriteTool,
    webSearchTool(consultWith(shared, world.model)),
  );

  const stopAnnouncing = openings.announceChanges();
  const session = new LiveSession({
    ...shared,
    agents,
    dispatcher,
    tasks,
    endings,
    transcripts: world.transcripts,
    async release() {
      stopAnnouncing();
      const parts = [services.commands, workers, setup, ...features];
      const complain = (error: unknown): void => journal.notice("warning", messageOf(error));
      await Promise.all(parts.map(async (part) => part.close?.().catch(complain)));
    },
    unlock: () => journal.close().finally(owned.unlock),
  });

  try {
    for (const { attemptId } of journal.tree.attempts) shared.scheduler.forfeit(attemptId);
    await services.commands.recover();
    await Promise.all(features.map(async (feature) => feature.start?.()));
    return session;
  } catch (error) {
    await session.close();
    throw error;
  }
}
