import assert from "node:assert/strict";
import fc from "fast-check";
import { SAVE_COMMAND } from "../../../src/drivers/managed/container.js";
import type { RemoteOptions } from "../../../src/drivers/managed/context.js";
import { fitShare } from "../../../src/drivers/managed/cost-shares.js";
import {
  describeNetwork,
  hostsOf,
  isContained,
  reachesWeb,
} from "../../../src/drivers/managed/shared-resources.js";
import { labelFor, type ServiceEvent } from "../../../src/drivers/managed/events.js";
import { canLeaveProject, toolsToAsk } from "../../../src/drivers/managed/permissions.js";
import { EventRecorder } from "../../../src/drivers/managed/recorder.js";
import {
  nextRemoteStep,
  RemoteSessionState,
  type LocalFacts,
} from "../../../src/drivers/managed/session-state.js";
import { REMOTE_TOOLS, remoteAccessesOf } from "../../../src/drivers/managed/tool-calls.js";
import { bashParser } from "../../../src/features/permissions/bash-parser.js";
import { gateDisk } from "../../../src/features/permissions/lookups.js";
import { fitAttempt } from "../../../src/kernel/budget/cap.js";
import { Journal } from "../../../src/kernel/journal/journal.js";
import type { TranscriptRecord } from "../../../src/kernel/loop/transcript.js";
import { PermissionChecker } from "../../../src/kernel/permissions/checker.js";
import { decide } from "../../../src/kernel/permissions/decide.js";
import { defaultSettings } from "../../../src/kernel/setup/settings.js";
import type { Setup } from "../../../src/kernel/setup/setup.js";
import type { EventBody } from "../../../src/protocol/events.js";
import { foldTree } from "../../../src/protocol/fold.js";
import { emptyTree, type Tree } from "../../../src/protocol/tree.js";
import { folder } from "../../support/scratch.js";

const fold = (events: object[], tree = emptyTree) =>
  events.reduce<Tree>(
    (so, event) => foldTree(so, { time: "2026-01-01T00:00:00Z", ...(event as EventBody) }),
    tree,
  );
const spec = {
  agentType: "t",
  description: "d",
  brief: "Work",
  model: "claude-sonnet-5-5",
  cwd: "/",
  depth: 1,
  tools: [],
  readOnly: false,
};
const remoteAgent = (agentId: string, more = {}) => [
  { type: "agent.created", agentId, parentId: "coordinator", path: "remote", ...spec, ...more },
  { type: "remote.opening", agentId, key: "k", address: "a", source: "s", sent: "s", asks: [] },
];
const numbered = (events: object[]) =>
  events.map(
    (event, at) => ({ id: `e${at}`, at: new Date(at * 1000).toISOString(), ...event }) as ServiceEvent,
  );
const idle = (reason: string) => ({ type: "idle", reason, waitsFor: [] });
const brief = { type: "message", texts: [labelFor("a:brief")] };

describe("a remote session's state", () => {
  const after = (...events: object[]) => {
    const state = new RemoteSessionState();
    for (const event of numbered([brief, { type: "running" }, ...events])) state.take(event);
    return state;
  };

  it("is not idle while a message is unread, or has been read since it went idle", () => {
    const message = { type: "message", id: "m", texts: [labelFor("m")] };
    assert.equal(after({ ...message, at: undefined }, idle("end_turn")).stopReason, undefined);
    assert.equal(after({ ...message, at: undefined }, idle("end_turn"), message).stopReason, undefined);
    assert.equal(after({ ...message, at: undefined }, message, idle("end_turn")).stopReason, "end_turn");
    assert.equal(after(idle("budget_reached"), { ...message, at: undefined }).stopReason, "budget_reached");
  });

  it("tells a turn that was interrupted from one that ended, though the service calls both end_turn", () => {
    const interrupt = { type: "interrupt", id: "" };
    assert.ok(after(interrupt, idle("end_turn")).wasInterrupted);
    assert.ok(!after(idle("end_turn"), interrupt).wasInterrupted);
    assert.ok(
      !after(idle("requires_action"), interrupt, { type: "running" }, { type: "request" }, idle("end_turn"))
        .wasInterrupted,
    );
  });

  it("goes on after an interrupt while a message is unread, unless the service stays still", () => {
    const unread = { type: "message", id: "m", texts: [labelFor("m")], at: undefined };
    const state = after(unread, { type: "interrupt" }, idle("end_turn"));
    assert.deepEqual([state.stopReason, state.isDueToRestart], [undefined, true]);
    state.noteStillIdle();
    assert.deepEqual([state.stopReason, state.isDueToRestart], ["end_turn", false]);
  });

  it("knows whether a call waits, though what refers to the call comes before it", () => {
    const call = (asks?: boolean) => ({ type: "call", id: "c", name: "bash", input: {}, asks });
    const waits = (...events: object[]) => after(...events).waiting.has("c");
    assert.ok(waits({ ...idle("requires_action"), waitsFor: ["c"] }, call()));
    assert.ok(!waits({ type: "confirmation", callId: "c", allowed: true }, call(true)));
    assert.ok(!waits({ type: "result", callId: "c", text: "", isError: false }, call(true)));
  });

  it("is at work, however long, while it is idle for a worker, and is sent no message", () => {
    const call = { type: "call", id: "c", name: "bash", input: {}, asks: false };
    const listed = { ...idle("requires_action"), waitsFor: ["c"] };
    for (const state of [after(call, listed), after(listed, call)]) {
      state.noteStillIdle();
      assert.deepEqual([state.stopReason, state.waiting.size, state.wasInterrupted], [undefined, 0, false]);
      assert.equal(nextRemoteStep(state, { hasMessage: true, hasShare: true } as LocalFacts), "wait");
    }
    const result = { type: "result", callId: "c", text: "", isError: false };
    assert.equal(after(call, result, result).counts.results, 1);
  });

  it("has its tools changed only between turns, since a change holds from the next", () => {
    const step = (...events: object[]) =>
      nextRemoteStep(after(...events), { mustRestrictTools: true, hasShare: true } as LocalFacts);
    const asking = { type: "call", id: "c", name: "bash", input: {}, asks: true };
    assert.equal(step(asking, idle("requires_action")), "wait");
    assert.equal(
      step(asking, idle("requires_action"), { type: "confirmation", callId: "c", allowed: true }),
      "interrupt",
    );
    assert.equal(step(idle("budget_reached")), "top-up");
    assert.equal(step({ type: "interrupt" }, idle("end_turn")), "tighten");
  });

  it("is unsaved after any call that may change a file, and after a save that failed", () => {
    const bash = (id: string, command: string, text = "", isError = false) => [
      { type: "call", id, name: "bash", input: { command }, asks: false },
      { type: "result", callId: id, text, isError },
    ];
    const said = `Saved as saved-${"0".repeat(40)}.patch`;
    assert.ok(!after(...bash("1", "make"), ...bash("2", SAVE_COMMAND, said)).isUnsaved);
    assert.ok(after(...bash("1", SAVE_COMMAND, said), ...bash("2", "make")).isUnsaved);
    assert.ok(after(...bash("1", "make"), ...bash("2", SAVE_COMMAND, said, true)).isUnsaved);
    assert.ok(after(...bash("1", `${SAVE_COMMAND}; make`, said)).isUnsaved);
  });
});

describe("the recorder", () => {
  const usage = { inputTokens: 10, outputTokens: 20, cacheReadTokens: 0, cacheWriteTokens: 0 };
  const kinds = fc.array(fc.constantFrom("text", "call", "reply", "totals", "compaction"), { maxLength: 12 });
  const historyOf = (list: string[]) =>
    numbered([
      brief,
      ...list.flatMap((type, n): object[] =>
        type === "call"
          ? [
              { type, id: `c${n}`, name: "glob", input: {} },
              { type: "result", callId: `c${n}`, text: "x", isError: false },
            ]
          : [{ type, text: `t${n}`, usage, activeSeconds: n, searches: 0, cents: 0 }],
      ),
    ]);

  /** One process's reading of some events, on top of what the two files hold. */
  async function read(events: ServiceEvent[], journalled: object[], records: TranscriptRecord[]) {
    const logTo = <T>(list: T[]) => ({
      append: (one: T) => void list.push(one),
      flush: async () => {},
      close: async () => {},
      size: 0,
    });
    const journal = new Journal(logTo(journalled), fold([...remoteAgent("a"), ...journalled]));
    const transcripts = { open: async () => ({ records: [...records], log: logTo(records) }) };
    const recorder = await EventRecorder.open(
      { journal, transcripts, settings: () => defaultSettings } as unknown as RemoteOptions,
      "a",
    );
    for (const event of events) recorder.take(event);
    return { journalled: journalled.map(({ time, ...event }: any) => event), records };
  }

  it("writes each event once, wherever a crash cut the journal and the transcript, and whatever comes twice", async () => {
    const property = fc.asyncProperty(
      kinds,
      fc.nat(20),
      fc.nat(20),
      fc.nat(20),
      async (list, journalCut, transcriptCut, overlap) => {
        const history = historyOf(list);
        const whole = await read(history, [], []);
        const again = [...history.slice(0, overlap), ...history];
        const resumed = await read(
          again,
          whole.journalled.slice(0, journalCut),
          whole.records.slice(0, transcriptCut),
        );
        assert.ok(
          whole.records.length + whole.journalled.length > list.filter((type) => type !== "totals").length,
        );
        assert.deepEqual(resumed, whole);
      },
    );
    await fc.assert(property, { seed: 7, numRuns: 300 });
  });
});

describe("a remote agent's rights", () => {
  const inputs = [
    { command: "rm -r src", file_path: "project/src/a.ts", url: "https://a.invalid/" },
    { command: "ls && $UNKNOWN > src/b", file_path: "/workspace/project/b", url: "https://b.invalid/" },
  ];
  const rule = fc.constantFrom(
    "Bash",
    "Bash(rm *)",
    "Edit",
    "Edit(src/**)",
    "Write",
    "Write(b)",
    "Read",
    "Grep",
    "WebFetch",
    "WebFetch(domain:a.invalid)",
    "WebSearch",
  );
  const rules = fc.array(rule, { maxLength: 2 });
  const mode = fc.constantFrom("default", "acceptEdits", "plan", "dontAsk", "bypassPermissions");

  it("let a tool run unasked only if the gate would allow its calls", async () => {
    const cwd = folder();
    const checker = new PermissionChecker({
      checkout: cwd,
      userHome: folder(),
      skeinHome: folder(),
      disk: gateDisk,
      parser: bashParser,
    });
    const setup = { rules: [], additionalDirectories: [] } as unknown as Setup;
    const tools = Object.keys(REMOTE_TOOLS);
    const freed = new Set<string>();
    const terms = fc.record({ allow: rules, ask: rules, deny: rules, permissionMode: mode });
    const own = fc.record({ permissionMode: fc.option(mode, { nil: undefined }), readOnly: fc.boolean() });
    const property = fc.asyncProperty(terms, own, fc.boolean(), async (given, agent, contained) => {
      const root = {
        type: "agent.created",
        agentId: "coordinator",
        parentId: null,
        path: "root",
        ...spec,
        cwd,
      };
      const tree = fold([root, ...remoteAgent("a", { ...agent, cwd })], { ...emptyTree, ...given, cwd });
      const rights = await checker.rightsOf(tree, setup, "a");
      const asks = toolsToAsk(tools, rights, { contained, hasHooks: false });
      for (const tool of tools.filter((one) => !asks.includes(one)))
        for (const input of inputs) {
          const call = await checker.examine(tool, remoteAccessesOf({ callId: "", tool, input }, cwd), cwd);
          const { decision, reason } = decide(
            { ...call, sandbox: contained && tool === "Bash" ? "inside" : undefined },
            rights,
          );
          assert.equal(decision, "allow", `${tool}: ${reason}`);
          freed.add(tool);
        }
    });
    await fc.assert(property, { seed: 7, numRuns: 150 });
    assert.deepEqual([...freed].sort(), tools);
  });

  it("take no link that can lead out of the project", () => {
    for (const target of ["/etc/passwd", "C:\\x", "../../x", "..\\..\\x", "b/../../x", "../.git/config"])
      assert.ok(canLeaveProject("a/link", target), target);
    for (const target of ["x", "./x/y", "../x", "."]) assert.ok(!canLeaveProject("a/link", target), target);
  });
});

describe("a container's network", () => {
  it("has only the hosts that the service can be given, and is described as it is", () => {
    const settings = { ...defaultSettings, sandboxDomains: ["b.example", "c.example:8443", "*.a.example"] };
    const hosted = { isSelfHosted: false };
    assert.deepEqual(hostsOf(settings), ["*.a.example", "b.example"]);
    assert.match(
      describeNetwork(settings, hosted),
      /^only .*code hosts such as GitHub, \*\.a\.example, b\.example$/,
    );
    assert.equal(describeNetwork({ ...defaultSettings, remoteNetwork: "none" }, hosted), "no host");
    assert.deepEqual([reachesWeb(settings, hosted), reachesWeb(defaultSettings, hosted)], [true, false]);
    assert.deepEqual(
      [isContained(settings, hosted), isContained(settings, { isSelfHosted: true })],
      [true, false],
    );
  });
});

describe("a share of the cap", () => {
  const treeWith = (maxCostUsd: number, ...more: object[]) =>
    fold([...remoteAgent("a"), ...remoteAgent("b"), ...more], { ...emptyTree, maxCostUsd });
  const held = (heldUsd: number) => ({ type: "remote.share", agentId: "a", heldUsd });

  it("is an equal part of what is free, up to the setting", () => {
    const shares = [
      treeWith(10),
      treeWith(1),
      treeWith(1, held(0.5)),
      treeWith(1, held(0.95)),
      treeWith(0.05),
    ];
    assert.deepEqual(
      shares.map((tree) => fitShare(tree, defaultSettings)),
      [200, 40, 40, "wait", "pause"],
    );
  });

  it("is kept from requests here", () => {
    const want = { model: spec.model, promptTokens: 0, maxTokens: 16_000 };
    assert.deepEqual(fitAttempt(treeWith(1, held(0.995)), want, defaultSettings), { fit: "wait" });
    const fit = fitAttempt(treeWith(1, held(0.9)), want, defaultSettings);
    assert.ok(fit.fit === "go" && fit.reserved.costUsd <= 0.1);
  });
});
