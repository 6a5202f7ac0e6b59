import { realpath } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { localFeature } from "../drivers/local/index.js";
import { managedFeature } from "../drivers/managed/index.js";
import { filesFeature } from "../features/files/index.js";
import { hooksFeature } from "../features/hooks/index.js";
import { openLanding } from "../features/landing/index.js";
import { mcpFeature } from "../features/mcp/index.js";
import { SessionMessaging } from "../features/messaging/index.js";
import { gateFeature, openGate } from "../features/permissions/index.js";
import {
  commandsFeature,
  openCommands,
  Sandbox,
  SandboxCheck,
  setupRunner,
  shellFeature,
} from "../features/shell/index.js";
import { skillsFeature } from "../features/skills/index.js";
import { teamsFeature } from "../features/teams/index.js";
import { webFeature } from "../features/web/index.js";
import { openWorktrees } from "../features/worktrees/index.js";
import { traitsOf } from "../kernel/budget/models.js";
import { Scheduler } from "../kernel/budget/scheduler.js";
import { Stagger } from "../kernel/budget/stagger.js";
import { Journal } from "../kernel/journal/journal.js";
import type { CredentialSource, ListedModel, ModelTraits } from "../kernel/model/model.js";
import { AgentEndings } from "../kernel/session/agent-endings.js";
import { AgentPrompts } from "../kernel/session/agent-prompts.js";
import { Agents } from "../kernel/session/agents.js";
import { InFlightWork, WriteLocks } from "../kernel/session/concurrency.js";
import { Dispatcher } from "../kernel/session/dispatcher.js";
import { Features, type SessionContext } from "../kernel/session/feature.js";
import { LiveSession } from "../kernel/session/live-session.js";
import { Messenger } from "../kernel/session/messenger.js";
import { consultWith } from "../kernel/session/model-requests.js";
import { Pauses } from "../kernel/session/pauses.js";
import { Questions } from "../kernel/session/questions.js";
import { Tasks } from "../kernel/session/tasks.js";
import { agentTool } from "../kernel/session/tools/agent.js";
import { askUserQuestionTool } from "../kernel/session/tools/ask-user-question.js";
import { enterPlanModeTool } from "../kernel/session/tools/enter-plan-mode.js";
import { exitPlanModeTool } from "../kernel/session/tools/exit-plan-mode.js";
import { sendMessageTool } from "../kernel/session/tools/send-message.js";
import { demandVerdicts, structuredOutputTool } from "../kernel/session/tools/structured-output.js";
import { taskOutputTool } from "../kernel/session/tools/task-output.js";
import { taskStopTool } from "../kernel/session/tools/task-stop.js";
import { todoWriteTool } from "../kernel/session/tools/todo-write.js";
import type { Settings } from "../kernel/setup/settings.js";
import { placeOf, type Place } from "../kernel/tools/place.js";
import { ToolPool } from "../kernel/tools/pool.js";
import { lazyFetch } from "../platform/network/fetch.js";
import type { Session } from "../protocol/session.js";
import type { Endpoint } from "../providers/anthropic/index.js";
import { loopWorld } from "./loop-setup.js";
import type { SessionOptions } from "./options.js";
import { isFolder, type Project } from "./project.js";
import type { OwnedSession } from "./session-store.js";

export interface SessionInputs {
  options: SessionOptions;
  project: Project;
  endpoint: Endpoint;
  credentials: CredentialSource;
  listed: ListedModel[];
  owned: OwnedSession;
  journal: Journal;
}

/**
 * Builds a session around a journal that has its `session.started`, and recovers what an earlier owner left.
 * Each part is given only parts that were made before it.
 */
export async function buildSession(inputs: SessionInputs): Promise<Session> {
  const { options, project, endpoint, credentials, listed, owned, journal } = inputs;
  const { interactive = false, staysOpen = false, allowUpload = false, editor } = options;
  const { setup } = project;
  const { saveOutput, outputDir } = owned;
  const settings = (): Settings => setup.current.settings;
  const modelTraits = (model: string): ModelTraits => traitsOf(model, listed, settings());
  const unsavedFiles = (): string[] => editor?.unsavedFiles() ?? [];

  // 1. The tree of agents. Features are added to the list in step 5.
  const features = new Features();
  const endings = new AgentEndings(journal, features, saveOutput);
  const agents = new Agents({ journal, features, endings, staysOpen });
  const context: SessionContext = {
    ...project,
    sessionId: owned.id,
    journal,
    inboxes: agents,
    outputDir,
    interactive,
  };

  // 2. What works on the machine: commands, worktrees, the gate and landing.
  const commands = openCommands(context, availableParallelism());
  const { worktrees, store, ...worktreesPart } = await openWorktrees({
    ...context,
    runSetup: setupRunner(commands, setup),
  });
  const sandboxCheck = new SandboxCheck(context);
  const gate = openGate(context, worktrees.checkout, () => sandboxCheck.isAvailable());
  const sandbox = new Sandbox({
    ...context,
    gate,
    check: sandboxCheck,
    readOnlyFor: worktreesPart.readOnlyFor,
  });
  const landing = openLanding({ ...context, gate, store, unsavedFiles });
  const checkout = worktrees.checkout ?? project.cwd;
  const place = (agentId: string): Place => placeOf(journal.tree, agentId, checkout);

  // 3. What serves a running agent: its model requests, its tool calls and its prompts.
  const worldData = { endpoint, sessionDir: owned.dir, keys: journal.secrets.all };
  const world = loopWorld(worldData, journal.secrets);
  const { transcripts } = world;
  const pauses = new Pauses(journal, interactive);
  const questions = new Questions(journal, interactive);
  const inFlight = new InFlightWork();
  const scheduler = new Scheduler(journal, settings);
  const pool = new ToolPool(() => features.tools());
  const locks = new WriteLocks((path) => realpath(path).catch(() => path), unsavedFiles);
  const requests = {
    journal,
    credentials,
    scheduler,
    pauses,
    inFlight,
    settings,
    stagger: new Stagger(),
    sentAt: new Map<string, number>(),
  };
  const calls = {
    journal,
    pool,
    gate,
    features,
    pauses,
    locks,
    inFlight,
    settings,
    saveOutput,
    placeOf: place,
  };
  const prompts = new AgentPrompts({
    ...context,
    pool,
    features,
    placeOf: place,
    traitsOf: modelTraits,
    platform: process.platform,
    isRepository: store !== undefined,
  });

  // 4. Dispatch, and the session that front ends talk to.
  const tasks = new Tasks(journal, agents, commands);
  const dispatcher = new Dispatcher({
    journal,
    setup,
    pool,
    agents,
    tasks,
    features,
    worktrees,
    combine: landing.combine,
    isFolder,
    placeOf: place,
  });
  const messenger = new Messenger(journal, agents, features.routing);
  const unlock = (): Promise<void> => journal.close().finally(owned.unlock);
  const session = new LiveSession({
    journal,
    credentials,
    agents,
    dispatcher,
    tasks,
    endings,
    scheduler,
    inFlight,
    pauses,
    questions,
    transcripts,
    features,
    setup,
    interactive,
    unlock,
  });
  const sessionTools = [
    agentTool(dispatcher),
    askUserQuestionTool(questions),
    enterPlanModeTool(journal, questions),
    exitPlanModeTool(journal, questions, messenger),
    sendMessageTool(messenger),
    structuredOutputTool(journal, transcripts),
    taskOutputTool(tasks),
    taskStopTool(tasks),
    todoWriteTool,
  ];

  // 5. The features, in the order in which their hooks run.
  const messaging = new SessionMessaging(context, staysOpen);
  features.add(
    commandsFeature(commands),
    // Remote agents come early, so that a stopped one's work is back before other features look at it.
    managedFeature({
      ...context,
      settings,
      gate,
      worktrees,
      store,
      transcripts,
      pauses,
      questions,
      features,
      saveOutput,
      traitsOf: modelTraits,
      allowUpload,
      endpoint,
      credentials,
    }),
    messaging,
    // Teams come before hooks: a leader whose team still has work is not about to stop.
    teamsFeature({ ...context, questions, gate, messaging, worldData, editor, session, agents }),
    gateFeature(gate),
    shellFeature({ ...worktreesPart, commands, gate, sandbox }, project.env),
    hooksFeature(context),
    skillsFeature(context),
    mcpFeature({ ...context, fetch: lazyFetch(endpoint) }),
    filesFeature(context, { gate, checkout, diagnose: editor && ((path) => editor.diagnostics(path)) }),
    webFeature(context, gate, consultWith(requests, world.model)),
    worktreesPart.feature,
    landing.feature,
    demandVerdicts(),
    { tools: () => sessionTools },
    prompts.announceChanges(),
    // The local driver runs every agent that no other feature has claimed.
    localFeature(
      { requests, calls, prompts, worktrees, inboxes: agents, traitsOf: modelTraits },
      world,
      worldData,
    ),
  );

  try {
    for (const { attemptId } of journal.tree.attempts) scheduler.forfeit(attemptId);
    await commands.recover();
    await features.start();
    return session;
  } catch (error) {
    await session.close();
    throw error;
  }
}
