import type { AgentSpec } from "../../src/protocol/agent.js";
import type { EventBody, JournalEvent } from "../../src/protocol/events.js";
import { foldTree } from "../../src/protocol/fold.js";
import { emptyTree } from "../../src/protocol/tree.js";

/** Writes a journal by hand, on a clock that moves only when it is told to. */
export function story(sessionId = "s1") {
  const events: JournalEvent[] = [];
  let now = 0;
  let ids = 0;
  const self = {
    events,
    tree: () => events.reduce(foldTree, emptyTree),
    record(body: EventBody) {
      events.push({ ...body, time: new Date(now).toISOString() });
      return self;
    },
    pass(ms: number) {
      now += ms;
      return self;
    },
    open(resumed = false) {
      const { mode, permissionMode, allow, ask, deny } = emptyTree;
      const terms = { cwd: "/project", model: "sonnet", maxCostUsd: 10, maxConcurrent: 16 };
      return self.record({
        type: "session.started",
        sessionId,
        resumed,
        mode,
        permissionMode,
        allow,
        ask,
        deny,
        ...terms,
      });
    },
    create(agentId: string, spec: Partial<AgentSpec> = {}) {
      return self.record({
        type: "agent.created",
        agentId,
        parentId: "coordinator",
        agentType: "general-purpose",
        path: "background",
        description: agentId,
        brief: "Work.",
        model: "sonnet",
        cwd: "/project",
        depth: 1,
        tools: [],
        readOnly: false,
        ...spec,
      });
    },
    start(agentId: string) {
      const { parentId, agentType, path, cwd } = self.tree().agents.find((one) => one.agentId === agentId)!;
      return self.record({ type: "agent.started", agentId, parentId, agentType, path, cwd, threadId: 1 });
    },
    dispatch: (agentId: string, spec: Partial<AgentSpec> = {}) => self.create(agentId, spec).start(agentId),
    request(
      agentId: string,
      ms: number,
      { costUsd = 0, fresh = 0, cached = 0, fault = undefined as string | undefined } = {},
    ) {
      const attemptId = `a${++ids}`;
      const usage = { inputTokens: fresh, cacheReadTokens: cached, cacheWriteTokens: 0, outputTokens: 1 };
      const charge = { costUsd, unpricedTokens: 0 };
      return self
        .record({ type: "request.started", agentId, attemptId, reserved: charge })
        .pass(ms)
        .record({ type: "request.ended", agentId, attemptId, usage, estimated: false, fault, ...charge });
    },
    call(agentId: string, tool: string, subject: string, during = () => {}, isError = false) {
      const callId = `c${++ids}`;
      self.record({ type: "tool.started", agentId, callId, tool, subject });
      during();
      return self.record({ type: "tool.ended", agentId, callId, tool, isError });
    },
    end: (agentId: string, status: "completed" | "failed" | "killed" = "completed", result = "Done.") =>
      self.record({ type: "agent.ended", agentId, status, result, costUsd: 0 }),
  };
  const root = { parentId: null, path: "root", agentType: "coordinator", depth: 0, brief: "" } as const;
  return self.open().dispatch("coordinator", root);
}
