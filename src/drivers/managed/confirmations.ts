import { mayCall } from "../../kernel/tools/filter.js";
import { messageOf } from "../../platform/errors.js";
import type { CallAdvice } from "../../kernel/session/feature.js";
import { accessesOf, errandOf, previewOf, type RemoteCall } from "./tool-calls.js";
import type { Course } from "./session-state.js";
import { isContained } from "./network.js";
import { definitionOf, topOf, type RemoteParts } from "./context.js";
import { toolsToAsk } from "./permissions.js";
import type { Order } from "./service.js";

type Answer = Extract<Order, { type: "confirmation" }>;

const ONLY_SAVE = "You may do nothing now but run the save command, to the letter, and end your turn.";

/** The tools that must wait for the gate, by the agent's rights now. */
export async function asksOf(parts: RemoteParts, agentId: string): Promise<string[]> {
  const { journal, setup, gate, settings } = parts;
  const agent = journal.agent(agentId);
  const hooks = [...setup.current.hooks, ...(definitionOf(parts, agent)?.hooks ?? [])];
  return toolsToAsk(agent.tools, await gate.rightsOf(agentId), {
    contained: isContained(settings(), parts.service),
    hasHooks: hooks.some(({ event }) => event === "PreToolUse"),
  });
}

/** Takes a remote agent's waiting calls to the gate, side by side, and gathers the answers. */
export class Confirmations {
  private readonly underWay = new Map<string, AbortController>();
  private readonly answers = new Map<string, Answer>();

  constructor(
    private readonly parts: RemoteParts,
    private readonly agentId: string,
    private readonly course: Course,
    private readonly onAnswer: () => void,
  ) {}

  /** The answers that the service does not have yet. With `onlySave`, every other call is refused. */
  gather(onlySave: boolean): Answer[] {
    const { waiting } = this.course;
    for (const [callId, asking] of this.underWay) {
      if (waiting.has(callId) && !onlySave) continue;
      asking.abort();
      this.underWay.delete(callId);
      this.answers.delete(callId);
    }
    return [...waiting.values()].flatMap((call): Answer | [] => {
      const { callId } = call;
      const errand = errandOf(call);
      if (errand) return { type: "confirmation", callId };
      if (onlySave) return { type: "confirmation", callId, refusal: ONLY_SAVE };
      if (!this.underWay.has(callId)) this.begin(call);
      return this.answers.get(callId) ?? [];
    });
  }

  close(): void {
    for (const asking of this.underWay.values()) asking.abort();
  }

  private begin(call: RemoteCall): void {
    const asking = new AbortController();
    const { callId } = call;
    this.underWay.set(callId, asking);
    void this.refusalOf(call, asking.signal)
      .catch(messageOf)
      .then((refusal) => {
        if (asking.signal.aborted) return;
        this.answers.set(callId, { type: "confirmation", callId, refusal });
        this.onAnswer();
      });
  }

  private async refusalOf(call: RemoteCall, signal: AbortSignal): Promise<string | undefined> {
    const { journal, gate, features, settings } = this.parts;
    const { agentId } = this;
    const { tool } = call;
    const agent = journal.agent(agentId);
    if (!mayCall(agent, tool)) return `You may not call ${tool}. Your tools are: ${agent.tools.join(", ")}.`;
    const accesses = accessesOf(call, await topOf(this.parts, agentId));

    // Hooks know files by their paths here.
    const [file] = accesses.flatMap((access) => ("path" in access ? access.path : []));
    const input = "file_path" in call.input ? { ...call.input, file_path: file } : call.input;
    const opinions: CallAdvice[] = [];
    for (const hooks of features.calls)
      opinions.push((await hooks.beforeCall?.(agent, { ...call, input }, signal)) ?? {});
    const saying = (decision: CallAdvice["decision"]): CallAdvice | undefined =>
      opinions.find((opinion) => opinion.decision === decision);
    if (saying("deny")) return saying("deny")?.reason ?? "A hook refused this call.";
    if (opinions.some((opinion) => opinion.input !== undefined))
      return "A hook would change this call, which cannot be done for a remote agent.";
    const decision = (["ask", "allow"] as const).find(saying);
    const advice = decision && { decision, reason: saying(decision)?.reason ?? "A hook said so." };

    const contained = isContained(settings(), this.parts.service);
    const permission = await gate.authorize(
      { agentId, tool, accesses, input, preview: previewOf(call), advice, contained },
      signal,
    );
    return permission.allowed ? undefined : permission.reason;
  }
}
