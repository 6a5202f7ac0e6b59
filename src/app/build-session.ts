import { realpath } from "node:fs/promises";
import { join } from "node:path";
import { acpFeature } from "../drivers/acp/index.js";
import { localFeature } from "../drivers/local/index.js";
import { managedFeature } from "../drivers/managed/index.js";
import { attemptsFeature } from "../features/attempts/index.js";
import { filesFeature } from "../features/files/index.js";
import { Hooks } from "../features/hooks/index.js";
import { openLanding } from "../features/landing/index.js";
import { mcpFeature } from "../features/mcp/index.js";
import { SessionMessaging } from "../features/messaging/index.js";
import type { SessionModels } from "../features/models/index.js";
import { gateFeature, openGate } from "../features/permissions/index.js";
import { pluginsFeature, withPluginPrograms } from "../features/plugins/index.js";
import {
  AgentCommands,
  commandsFeature,
  Sandbox,
  SandboxCheck,
  setupRunner,
  shellFeature,
} from "../features/shell/index.js";
import { skillsFeature } from "../features/skills/index.js";
import { teamsFeature } from "../features/teams/index.js";
import { webFeature } from "../features/web/index.js";
import { workflowsFeature } from "../features/workflows/index.js";
import { openWorktrees } from "../features/worktrees/index.js";
import { Journal } from "../kernel/journal/journal.js";
import { AgentEndings } from "../kernel/session/agent-endings.js";
import { AgentPrompts } from "../kernel/session/agent-prompts.js";
import { Agents } from "../kernel/session/agents.js";
import { InFlightWork, WriteLocks } from "../kernel/session/concurrency.js";
import { Dispatcher } from "../kernel/session/dispatcher.js";
import { Features, type SessionCore } from "../kernel/session/feature.js";
import { Jobs } from "../kernel/session/jobs.js";
import { LiveSession } from "../kernel/session/live-session.js";
import { ModelRequests } from "../kernel/session/model-requests.js";
import { Pauses } from "../kernel/session/pauses.js";
import { Questions } from "../kernel/session/questions.js";
import { Tasks } from "../kernel/session/tasks.js";
import { toolCallsWith } from "../kernel/session/tool-calls.js";
import { sessionTools } from "../kernel/session/tools/index.js";
import type { Settings } from "../kernel/setup/settings.js";
import { placeOf, type Place } from "../kernel/tools/working-folder.js";
import { ToolPool } from "../kernel/tools/pool.js";
import { Semaphore } from "../platform/async.js";
import type { Environment } from "../platform/environment.js";
import { lazyFetch } from "../platform/network/fetch.js";
import type { Session } from "../protocol/session.js";
import { createLoopDependencies } from "./loop-setup.js";
import type { SessionOptions } from "./options.js";
import { isFolder, type Project } from "./project.js";
import { SessionStore, type OwnedSession } from "./session-store.js";

interface SessionInputs {
  options: SessionOptions;
  project: Project;
  models: SessionModels;
  owned: OwnedSession;
  journal: Journal;
}

/**
 * Builds a session around a journal that has its `session.started`, and recovers what an earlier owner left.
 * Each part depends only on parts that were created before it.
 */
export async function buildSession(inputs: SessionInputs): Promise<Session> {
  const { options, project, models, owned, journal } = inputs;
  const { interactive = false, staysOpen = false, allowUpload = false, editor, group } = options;
  const { setup } = project;
  const { id: sessionId, saveOutput, outputDir, unlock } = owned;
  const settings = (): Settings => setup.current.settings;
  const unsavedFiles = (): string[] => editor?.unsavedFiles() ?? [];

  // 1. The kernel's own services and the tree of agents. The list of features is filled in step 5.
  const features = new Features();
  const endings = new AgentEndings(journal, features, saveOutput);
  const agents = new Agents(journal, features, endings, staysOpen);
  const context: SessionCore = {
    ...project,
    sessionId,
    journal,
    inboxes: agents,
    outputDir,
    interactive,
    features,
    settings,
    saveOutput,
    pool: new ToolPool(() => features.tools()),
    pauses: new Pauses(journal, interactive),
    questions: new Questions(journal, interactive),
    models,
    traitsOf: (model) => models.traitsOf(model),
  };

  // 2. The parts that act on the machine: commands, worktrees, the gate and landing.
  const commands = new AgentCommands({ ...context, commandSlots: group?.commandSlots });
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
    withheld: models.transport.env,
    readOnlyFor: worktreesPart.readOnlyFor,
  });
  const landing = openLanding({ ...context, gate, store, unsavedFiles });
  const checkout = worktrees.checkout ?? project.cwd;
  const place = (agentId: string): Place => placeOf(journal.tree, agentId, checkout);

  // 3. The services for a running agent: its model requests, its tool calls and its prompts.
  const loopSetup = { transport: models.transport, sessionDir: owned.dir, keys: journal.secrets.all };
  const loopDeps = createLoopDependencies(loopSetup, journal.secrets);
  const { transcripts } = loopDeps;
  // An editor gives the operating system's proxy and certificates to this thread alone, so workers send through it.
  const hostFetch = editor && lazyFetch(models.transport, models.transport.streamIdleMs);
  const inFlight = new InFlightWork();
  const slots = new Semaphore(journal.tree.maxConcurrent);
  const requests = new ModelRequests(context, inFlight, group?.rateLimits);
  const locks = new WriteLocks((path) => realpath(path).catch(() => path), unsavedFiles);
  const toolCallsFor = toolCallsWith({ ...context, gate, locks, inFlight, placeOf: place });
  const prompts = new AgentPrompts({
    ...context,
    placeOf: place,
    isRepository: store !== undefined,
  });

  // 4. Dispatch, and the session that front ends talk to.
  const tasks = new Tasks(journal, features, agents, commands);
  const { snapshotWithBranches } = landing;
  const dispatcher = new Dispatcher({
    ...context,
    agents,
    tasks,
    worktrees,
    snapshotWithBranches,
    isFolder,
    placeOf: place,
  });
  const jobs = new Jobs({ ...context, agents, dispatcher, gate });
  const session = new LiveSession({
    ...context,
    agents,
    endings,
    dispatcher,
    tasks,
    requests,
    transcripts,
    unlock,
  });

  // 5. The features, in the order in which their hooks run.
  const messaging = new SessionMessaging(context, staysOpen);
  const hooks = new Hooks({
    ...context,
    transcripts,
    folder: join(owned.dir, "hooks"),
    consult: requests.consultWith(loopDeps.connect, true),
    reload: () => setup.reload(),
  });
  const environmentFor = (agentId: string): Environment =>
    withPluginPrograms(hooks.withExports(worktreesPart.environmentFor(agentId)), context);
  features.add(
    pluginsFeature(context),
    commandsFeature(commands),
    acpFeature({
      ...context,
      ...worktreesPart,
      gate,
      sandbox,
      sandboxCheck,
      worktrees,
      transcripts,
      slots,
      locks,
      placeOf: place,
      userEnv: options.env ?? process.env,
    }),
    // Remote agents come early, so that a stopped one's work is back before other features look at it.
    managedFeature({
      ...context,
      gate,
      worktrees,
      store,
      transcripts,
      allowUpload,
      endpoint: () => models.claudeEndpoint(),
    }),
    messaging,
    // Teams come before hooks: a leader whose team still has work is not about to stop.
    teamsFeature({ ...context, gate, messaging, loopSetup, editor, session, agents }),
    gateFeature(gate),
    shellFeature({ ...worktreesPart, environmentFor, commands, gate, sandbox }, project.env),
    hooks,
    skillsFeature({
      ...context,
      gate,
      dispatcher,
      checkout,
      placeOf: place,
      enter: (subfolders) => setup.enter(subfolders),
      beforeExpansion: hooks.beforeExpansion.bind(hooks),
      guardCommand: hooks.calls.guardCommand.bind(hooks.calls),
      onLoaded: hooks.instructionsLoaded.bind(hooks),
    }),
    mcpFeature(context),
    filesFeature(context, { gate, checkout, diagnose: editor && ((path) => editor.diagnostics(path)) }),
    webFeature(context, gate, requests.consultWith(loopDeps.connect)),
    worktreesPart.feature,
    landing.feature,
    group?.join({ journal, inboxes: agents, checkout }) ?? {},
    workflowsFeature({
      ...context,
      jobs,
      tasks,
      gate,
      landing: landing.service,
      beforeCommand: (text) => hooks.beforeCommand(dispatcher.coordinator(), text),
      readEvents: () => new SessionStore(options.env).events(sessionId),
    }),
    attemptsFeature({ ...context, gate, jobs, tasks, worktrees, landing: landing.service }),
    sessionTools(context, dispatcher, tasks, transcripts),
    prompts.announceChanges(),
    // The local driver runs every agent that no other feature has claimed.
    localFeature(
      { ...context, requests, toolCallsFor, prompts, worktrees, slots },
      loopDeps,
      loopSetup,
      hostFetch,
    ),
  );

  try {
    for (const { attemptId } of journal.tree.attempts) requests.scheduler.forfeit(attemptId);
    await commands.recover();
    await features.start();
    return session;
  } catch (error) {
    await session.close();
    throw error;
  }
}
