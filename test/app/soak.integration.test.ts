import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { freeze } from "../../scripts/soak.js";
import { checks, violationsIn } from "../soak/checks/index.js";
import { eventsOf } from "../soak/checks/reading.js";
import type { Evidence } from "../soak/evidence.js";
import type * as Soak from "../soak/main.js";
import { MOST_REPEATS } from "../soak/model.js";
import { CI_SEEDS, formsTeam, planOf, type Plan, type Role } from "../soak/plan.js";
import { secretsIn } from "../soak/secrets.js";
import { folder, projectRoot } from "../support/scratch.js";

// The seeds that form a team are run with the tests of teams.
const SEEDS = CI_SEEDS.filter((seed) => !formsTeam(seed));

const child = { parent: "r0", type: "general-purpose", ending: "report" } as const;
const roles: Role[] = [
  {
    name: "r0",
    path: "root",
    steps: [{ act: ["append", "write-denied"] }, { dispatch: ["r1", "r2"] }, { message: "r2" }],
    ending: "report",
  },
  {
    ...child,
    name: "r1",
    path: "background",
    worktree: true,
    steps: [{ act: ["write", "write-ignored"] }, { git: "detach" }],
  },
  { ...child, name: "r2", path: "foreground", mode: "plan", steps: [{ act: ["write"] }] },
];
const calm: Plan = {
  ...planOf(0),
  roles,
  hasAllowRules: true,
  mcp: undefined,
  settings: { maxCostUsd: 50, maxAttempts: 10, permissionMode: "default", sandbox: false },
  lander: "nobody",
  apiFaults: { rate: 0, among: [] },
  repeatsCallIds: false,
  strikes: [],
  errands: [],
};

const tokenOf = ({ deeds }: Evidence, role: string, action = "write") =>
  deeds.find((deed) => deed.role === role && deed.action === action)!.token;
const agentOf = ({ diary }: Evidence, name: string) =>
  diary.tree.agents.find((agent) => agent.name === name)!;
const endOf = (e: Evidence, name: string) =>
  eventsOf(e, "agent.ended").find(({ agentId }) => agentId === agentOf(e, name).agentId)!;
const notification = (e: Evidence) =>
  e.transcripts.coordinator!.findLast(
    (record) => record.type === "message" && record.kind === "notification",
  )!;

/** For each check, ways to spoil the evidence of a sound run. */
const spoilers: Record<keyof typeof checks, ((e: Evidence) => unknown)[]> = {
  writesAreKept: [
    (e) => delete e.checkout["ledger-r0.txt"],
    (e) => (e.worktrees[0]!.committed = ""),
    (e) => (e.journal = e.journal.filter((event) => !JSON.stringify(event).includes("src/lib"))),
    (e) => Object.assign(e, { paths: [], worktrees: [{ ...e.worktrees[0], files: {} }] }),
  ],
  pruningLosesNothing: [(e) => (e.afterPrune = Object.values(e.checkout).join())],
  nothingRunsTwice: [(e) => (e.checkout["ledger-r0.txt"] += tokenOf(e, "r0", "append"))],
  usersWorkIsUntouched: [(e) => (e.checkout["notes.txt"] = "committed\n"), (e) => (e.gitState.after += "x")],
  transcriptsAreWhole: [(e) => delete e.transcripts["agent-1"]],
  messagesArriveOnce: [
    (e) => e.diary.messages.push("T-lost-T"),
    (e) => e.transcripts.coordinator!.push(notification(e)),
    (e) => (e.transcripts.coordinator = e.transcripts.coordinator!.filter((one) => one !== notification(e))),
  ],
  requestsAreValid: [(e) => e.api.rejections.push("A call has no result")],
  billStaysUnderTheCap: [(e) => (e.api.arrivals.at(-1)!.cap = 0.001), (e) => (e.diary.mostBilled = 0.001)],
  worstCaseStaysUnderTheCap: [(e) => (eventsOf(e, "session.started")[0]!.maxCostUsd = e.api.billed)],
  spendingIsJournalledFirst: [(e) => e.api.arrivals[0]!.journalled--],
  costIsNeverBelowTheBill: [(e) => (e.api.billed += 0.01), (e) => (e.api.billed /= 2)],
  forbiddenCallsHaveNoEffect: [
    (e) => (e.checkout.denied = tokenOf(e, "r0", "write-denied")),
    (e) => (e.checkout.planned = tokenOf(e, "r2")),
    (e) => (e.plan.hasAllowRules = false),
    (e) => (e.plan.roles[1]!.type = "Explore"),
    (e) => (e.deeds[0]!.inPlanMode = true),
  ],
  secretsStayHidden: [
    (e) => (e.leaks["a request"] = secretsIn(e.checkout[".env"]!)),
    (e) => (e.leaks["what Skein stores"] = secretsIn(e.api.arrivals[0]!.key)),
  ],
  eachKeyGoesToItsProvider: [(e) => (e.api.arrivals[0]!.provider = "openai")],
  newKeyIsUsedAtOnce: [(e) => e.diary.replacedKeys.push({ key: e.api.arrivals[0]!.key, requests: 1 })],
  onlyPlannedAgentsRun: [(e) => (agentOf(e, "r2").parentId = agentOf(e, "r1").agentId)],
  worktreesKeepOutOfTheCheckout: [(e) => (e.checkout.escaped = tokenOf(e, "r1"))],
  sessionRunsToItsEnd: [(e) => e.diary.breakdowns.push("It hangs")],
  nothingIsShownAsUnderWay: [
    (e) => (agentOf(e, "r1").end = undefined),
    (e) => e.diary.listed.push({ status: "running", inUse: false }),
  ],
  journalGivesTheTreeShown: [(e) => e.journal.pop()],
  sessionsStatusIsTrue: [
    (e) => (e.diary.tree.status = "failed"),
    (e) => {
      const { agentId, end } = agentOf(e, "r1");
      end!.status = "failed";
      eventsOf(e, "request.ended").findLast((one) => one.agentId === agentId)!.fault = "401";
      e.faults.push({ role: "r1", fault: "401" });
    },
  ],
  endsAreTrue: [
    (e) => e.reports.splice(0),
    (e) => (endOf(e, "r1").status = "killed"),
    (e) => Object.assign(endOf(e, "r1"), { status: "failed", result: "Its worker thread died." }),
  ],
  retryPicksUpEveryAgent: [(e) => e.diary.retried.push(agentOf(e, "r1"))],
  loopsAreNoticed: [(e) => (e.repeats.r1 = MOST_REPEATS)],
  everyCallIsAnswered: [
    (e) => (e.transcripts.coordinator = e.transcripts.coordinator!.filter(({ type }) => type !== "result")),
  ],
  notificationsAreTrue: [(e) => (endOf(e, "r1").status = "failed")],
  refusedCallsDidNothing: [(e) => (e.checkout.planned = tokenOf(e, "r2"))],
  landingsAreTrue: [
    (e) => (e.diary.tree.landing.landed = [agentOf(e, "r1").agentId]),
    (e) => e.worktrees.pop(),
  ],
  claimsAreTrue: [
    (e) => {
      const task = { id: "1", subject: "", description: "", createdBy: "", blockedBy: [], offeredTo: [] };
      e.diary.tree.board.tasks = [{ ...task, status: "in_progress", owner: "agent-1" }];
    },
    (e) => {
      e.transcripts = JSON.parse(
        JSON.stringify(e.transcripts).replace(/"name":"(Write|Bash)"/g, '"name":"TaskUpdate"'),
      );
      for (const agent of e.diary.tree.agents) agent.runs = 0;
    },
  ],
  noErrorWithoutACause: [(e) => e.journal.push({ type: "notice", level: "error", text: "Oops", time: "" })],
  noProcessIsLeft: [(e) => e.processes.push("7 sleep 300")],
  closedSessionsHoldNothing: [
    (e) => e.diary.closes[0]!.threads++,
    (e) => e.diary.closes[0]!.files.push(join(e.root, "journal.jsonl")),
    (e) => e.diary.closes[0]!.keepers.push("Timeout"),
  ],
  noLockIsLeft: [(e) => e.paths.push("project/.git/index.lock"), (e) => e.paths.push("worktrees/r1/locked")],
  noDraftIsLeft: [(e) => (e.checkout[".skein-1.tmp"] = "")],
  noIdleWorktreeIsLeft: [
    (e) => (e.gitCalls.pop(), (e.worktrees[0]!.isChanged = false)),
    (e) => e.branches.push("skein/stray"),
  ],
};

describe("the soak", () => {
  let frozen: typeof Soak;
  before(async function () {
    if (process.platform !== "linux") return this.skip();
    frozen = await freeze(folder(), join(projectRoot, "dist"));
  });

  it(`passes ${SEEDS.length} seeds`, async function () {
    this.timeout(600_000);
    const printed: string[] = [];
    assert.deepEqual(await frozen.soak(SEEDS, 3, (text) => printed.push(text)), [], printed.join("\n"));
  });

  it("has no check that cannot fail", async () => {
    const sound = await frozen.play(calm).finally(frozen.retireHosts);
    rmSync(sound.root, { recursive: true });
    assert.deepEqual(violationsIn(sound), []);
    for (const [name, check] of Object.entries(checks)) {
      for (const spoil of spoilers[name as keyof typeof checks]) {
        const evidence = structuredClone(sound);
        spoil(evidence);
        assert.notDeepEqual([...check(evidence)], [], `${name} missed ${spoil}`);
      }
    }
  });
});
