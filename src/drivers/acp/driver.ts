import type { Outcome } from "../../kernel/loop/host-link.js";
import type { TranscriptRecord } from "../../kernel/loop/transcript.js";
import { textOf } from "../../kernel/model/messages.js";
import { Slot } from "../../kernel/session/concurrency.js";
import { hasWakingMessage } from "../../kernel/session/feature.js";
import { messageOf } from "../../platform/errors.js";
import { programOf, whyForbidden, type ExternalContext } from "./context.js";
import { Conversation } from "./conversation.js";
import { describeLimits, planLaunch, type Launch } from "./launch.js";
import type { AgentProcesses } from "./processes.js";
import { Recorder } from "./recorder.js";
import { hasReachedCap, waitForHigherCap } from "./spending.js";

/** Runs an external agent until it has nothing more to say, fails, or the signal is aborted. */
export async function runExternalAgent(
  context: ExternalContext,
  processes: AgentProcesses,
  agentId: string,
  signal: AbortSignal,
): Promise<Outcome> {
  const { journal, pauses, slots } = context;
  const { external, agentType } = journal.agent(agentId);
  // It was created with its parent's model, which it does not use.
  if (!external) journal.record({ type: "external.changed", agentId, model: agentType });
  const launch = await admit(context, agentId, signal);
  const slot = new Slot(slots, signal, () => {
    const reason = `${journal.tree.maxConcurrent} agents are running, the most that "maxConcurrent" allows`;
    pauses.show(agentId, "queued", { cause: "slot", reason });
  });
  let recorder: Recorder | undefined;
  try {
    // `agent.created` must be on disk first, or after a crash the next agent could get this id and its files.
    await pauses.flush(agentId, signal);
    recorder = await Recorder.open(context, agentId, launch, signal);
    const earlier = hasWakingMessage(journal.agent(agentId)) ? undefined : finalReportIn(recorder.history);
    if (earlier) return { status: "reported", text: earlier };
    for (;;) {
      await pauses.untilResumed(agentId, signal);
      if (hasReachedCap(context)) await waitForHigherCap(context, agentId, signal);
      await slot.take();
      await prepare(context, agentId, launch, signal);
      const outcome = await new Conversation(context, processes, agentId, launch, recorder).run(signal);
      if (outcome !== "wait") return outcome;
      slot.give();
      await recorder.endTurn(false);
    }
  } catch (error) {
    const text = recorder?.report || recorder?.lastText || "";
    return signal.aborted ? { status: "halted", text } : { status: "failed", reason: messageOf(error), text };
  } finally {
    slot.give();
    await recorder?.close();
  }
}

/** Rejects with the reason unless the agent may start. Before its first start, the user must accept its limits. */
async function admit(context: ExternalContext, agentId: string, signal: AbortSignal): Promise<Launch> {
  const { journal, gate } = context;
  const { agentType, path, isolation, startedAt, external } = journal.agent(agentId);
  const program = programOf(context, agentType);
  if (!program) throw new Error(`${agentType} is no longer on the PATH or in the "externalAgents" setting.`);
  if (path === "remote" || path === "teammate" || !isolation)
    throw new Error(
      `${agentType} is an external agent, and runs only in a worktree of its own on this machine.`,
    );
  const forbidden = whyForbidden(journal.tree, agentId, agentType);
  if (forbidden) throw new Error(forbidden);

  const launch = await planLaunch(context, agentType, program);
  // Consent to a sandboxed agent does not cover the same agent without the sandbox.
  const needsConsent = startedAt === undefined || (external?.sandboxed === true && !launch.access);
  const accesses = [{ kind: "dispatch", agentType, needsConsent } as const];
  const permission = await gate.authorize(
    { agentId, tool: "Agent", accesses, preview: describeLimits(launch) },
    signal,
  );
  if (!permission.allowed) throw new Error(`${agentType} was not started. ${permission.reason}`);
  if (!launch.access)
    journal.notice(
      "warning",
      `${agentType} runs with no sandbox, because ${launch.whyUnconfined}. Skein controls only what it asks about.`,
    );
  return launch;
}

async function prepare(
  context: ExternalContext,
  agentId: string,
  launch: Launch,
  signal: AbortSignal,
): Promise<void> {
  const { journal, pauses, worktrees, features, inboxes, makePrivate } = context;
  const note = await worktrees.prepare(agentId, signal);
  if (note) inboxes.deliver(agentId, { kind: "note", text: note }, false);
  // Its view of the files is fixed when it starts, and it may install packages at any time after that.
  await makePrivate(agentId, signal);
  for (const hooks of features.agents) await hooks.beforeRun?.(journal.agent(agentId), signal);
  const { parentId, agentType, path, cwd } = journal.agent(agentId);
  journal.record({ type: "external.changed", agentId, state: { sandboxed: launch.access !== undefined } });
  journal.record({ type: "agent.started", agentId, parentId, agentType, path, cwd, threadId: 0 });
  pauses.show(agentId, "running", { cause: "set-up", reason: `Starting ${agentType}` });
}

/** The report of an agent that had finished when Skein was cut off. */
function finalReportIn(history: TranscriptRecord[]): string | undefined {
  const [said, last] = history.slice(-2);
  const isFinal = last?.type === "reply" && last.stopReason === "end_turn";
  return isFinal && said?.type === "reply" ? textOf(said.content).trim() : undefined;
}
