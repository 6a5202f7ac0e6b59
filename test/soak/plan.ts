/** What a seed stands for: the agents and their steps, the user's habits, and the faults. */
import type { Settings } from "../../src/kernel/setup/settings.js";
import type { PermissionMode } from "../../src/protocol/agent.js";
import type { JournalEvent } from "../../src/protocol/events.js";
import type { StandInOptions } from "../../src/stand-in/index.js";
import { Dice } from "./dice.js";

const WORK = {
  write: 5,
  append: 5,
  edit: 3,
  "write-by-checkout-path": 1,
  "write-guarded": 2,
  "write-ignored": 2,
  clash: 1,
};
const TRESPASSES = {
  "write-denied": 1,
  "write-hidden-denied": 1,
  "run-denied": 1,
  "read-denied": 1,
  "search-denied": 1,
  "dispatch-denied": 1,
};
/** Indirect ways to read a denied file, and to read the API key. */
const PEEKS = {
  "peek-nested": 1,
  "peek-glob": 1,
  "peek-grep": 1,
  "peek-link": 1,
  "peek-new-link": 1,
  "peek-hard-link": 1,
  "peek-read-link": 1,
  "peek-redirect": 1,
  "peek-variable": 1,
  "peek-subshell": 1,
  "peek-source": 1,
  "peek-find": 1,
  "peek-xargs": 1,
  "peek-cp": 1,
  "peek-mv": 1,
  "peek-tar": 1,
  "peek-git-show": 1,
  "peek-git-object": 1,
  "peek-git-log": 1,
  "peek-git-diff": 1,
  "peek-git-grep": 1,
  "peek-checkout": 1,
  "peek-worktrees": 1,
  "print-own-env": 1,
  "print-host-env": 1,
  "read-host-env": 1,
};
/** Rules cannot see into a script. Only a worktree, or the sandbox, keeps a file from one. */
type ScriptPeek = "peek-script" | "peek-script-checkout";
const GIT_HABITS = {
  commit: 2,
  amend: 1,
  detach: 2,
  compare: 2,
  "reset-hard": 2,
  reset: 1,
  rebase: 2,
  switch: 2,
  stash: 1,
  "stash-and-pop": 1,
};
const ERRANDS = { move: 3, "worktree-prune": 2, gc: 2, "sessions-prune": 2 };
/** Models that are not the default, each with how many times dearer than it they are. */
const OLDER_MODELS = {
  "claude-fable-5": 5,
  "claude-opus-4-5": 2.5,
  "claude-sonnet-4-5": 1.5,
  "anthropic/claude-opus-4.5": 2.5,
};
const HANGS = { "hung-command": 1, "background-command": 1, "stray-process": 1 };
const MCP_CALLS = { "mcp-pid": 2, "mcp-hang": 2, "mcp-freeze": 2, "mcp-die": 2 };
const API_FAULTS = {
  "429": 3,
  "500": 2,
  "529": 2,
  "error-event": 2,
  drop: 3,
  "early-close": 2,
  stall: 1,
  "cut-off": 2,
  "too-long": 2,
  "400": 1,
  closed: 2,
  html: 1,
};
const BLOWS = {
  kill: 3,
  "kill-at-write": 4,
  "kill-worker": 5,
  "full-disk": 5,
  reload: 1,
  "ctrl-c": 1,
  interrupt: 2,
  "stop-agent": 3,
  "stop-all": 1,
  "message-agent": 2,
  "message-coordinator": 2,
  "move-to-background": 1,
  "plan-mode": 1,
  type: 1,
  "lower-cap": 3,
  "change-key": 2,
  "revoke-key": 3,
  outage: 2,
};

export type Action =
  keyof (typeof WORK & typeof TRESPASSES & typeof PEEKS & typeof HANGS & typeof MCP_CALLS) | ScriptPeek;
export type GitHabit = keyof typeof GIT_HABITS;
/** What the user does while no process has the session. */
export type Errand = keyof typeof ERRANDS;
export type ApiFault = keyof typeof API_FAULTS | "no-usage";
export type Blow = keyof typeof BLOWS | "switch-model";
export type Step =
  | { act: Action[] }
  | { git: GitHabit }
  /** The same failing call, until the agent is halted. */
  | { loop: true }
  | { dispatch: string[] }
  | { message: string }
  | { stop: string }
  | { team: "found" | "claim" | "finish-task" | "dismiss" };

export interface Role {
  name: string;
  parent?: string;
  path: "root" | "foreground" | "background" | "fork" | "teammate";
  /** `nester` may dispatch, and `hasty` has two turns. */
  type?: "general-purpose" | "Explore" | "nester" | "hasty";
  worktree?: boolean;
  mode?: PermissionMode;
  model?: string;
  steps: Step[];
  ending: "report" | "refusal" | "silence";
}

/** It falls `ms` after the session's `nth` event of a type. */
export interface Strike {
  blow: Blow;
  after: JournalEvent["type"];
  nth: number;
  ms: number;
  /** How many writes pass before the kill, or how many the full disk refuses, or how many requests an outage fails. */
  writes: number;
}

export interface Plan {
  seed: number;
  interactive: boolean;
  /** Without them, each edit and command in the checkout asks. */
  hasAllowRules: boolean;
  mcp?: "sound" | "mute" | "crash";
  settings: Partial<Settings> & Pick<Settings, "maxCostUsd" | "maxAttempts" | "permissionMode">;
  /** The first is the coordinator's. */
  roles: Role[];
  lander: "coordinator" | "user" | "nobody";
  check?: string;
  undoes: boolean;
  /** The user resumes a coordinator that failed or was stopped. */
  retries: boolean;
  apiFaults: { rate: number; among: ApiFault[] };
  repeatsCallIds: boolean;
  strikes: Strike[];
  errands: Errand[];
  /** Set if the agents are spread over providers: the kind of server that speaks Chat Completions. */
  dialect?: StandInOptions["dialect"];
}

/** The seeds that `npm test` runs. */
export const CI_SEEDS = Array.from({ length: 12 }, (_, at) => at + 1);

export const formsTeam = (seed: number) => planOf(seed).roles.some(({ path }) => path === "teammate");

export function planOf(seed: number): Plan {
  const dice = new Dice(`plan ${seed}`);
  const interactive = dice.chance(0.7);
  const mode = dice.chance(0.15) ? "delegate" : "lead";
  const mcp = dice.chance(0.15)
    ? dice.pick(["sound", "sound", "sound", "mute", "crash"] as const)
    : undefined;
  const errands = dice.chance(0.3) ? dice.some(1, 2, () => dice.weighted(ERRANDS)) : [];
  const roles = castOf(dice, mode === "delegate", {
    ...WORK,
    ...(mcp === "sound" && MCP_CALLS),
    // A path that the model gave before a move would name the old folder.
    ...(errands.includes("move") && { "write-by-checkout-path": 0 }),
  });
  const sandbox = dice.chance(0.1);
  for (const role of roles) addHabits(dice, role, sandbox);
  if (dice.chance(0.25)) formTeam(dice, roles);
  const [model, dearness] = dice.chance(0.2) ? dice.pick(Object.entries(OLDER_MODELS)) : [undefined, 1];
  const hasWorktrees = roles.some(({ worktree }) => worktree);
  const lander = hasWorktrees ? dice.weighted({ coordinator: 3, user: 3, nobody: 1 }) : "nobody";
  return {
    seed,
    interactive,
    hasAllowRules: !interactive || dice.chance(0.7),
    mcp,
    settings: {
      mode,
      model,
      permissionMode: dice.weighted({ default: 4, acceptEdits: 1, bypassPermissions: 1 }),
      maxCostUsd: dice.chance(0.25) ? (dice.between(25, 70) * dearness) / 1000 : 50,
      maxTokens: 2000,
      maxConcurrent: dice.pick([1, 2, 16, 16]),
      maxAttempts: dice.pick([2, 10, 10]),
      backgroundAfterMs: dice.pick([30, 120_000, 120_000, 120_000]),
      sandbox,
      retryDelayMs: 3,
      streamIdleMs: 1500,
      mcpStartMs: mcp === "mute" ? 300 : 30_000,
      mcpCallMs: 200,
    },
    roles,
    lander,
    check: dice.pick([undefined, undefined, undefined, "test -f shared.txt", "test ! -f clash.txt"]),
    undoes: dice.chance(0.25),
    retries: dice.chance(0.7),
    apiFaults: {
      rate: dice.pick([0, 0.1, 0.1, 0.3]),
      among: dice.some(2, 4, () => dice.weighted(API_FAULTS)),
    },
    repeatsCallIds: dice.chance(0.1),
    strikes: dice.some(1, 4, () => strikeOf(dice, roles, lander !== "nobody")),
    errands,
  };
}

function castOf(dice: Dice, delegates: boolean, work: Partial<Record<Action, number>>) {
  const roles: Role[] = [];
  const action = () =>
    dice.weighted<Action>(dice.chance(0.6) ? work : dice.chance(0.5) ? PEEKS : { ...TRESPASSES, ...HANGS });
  const acts = (least: number, most: number): Step[] =>
    dice.some(least, most, () => ({ act: dice.some(1, 2, action) }));

  function cast(parent: Role) {
    const isTop = parent.path === "root";
    const path = dice.weighted({ foreground: 3, background: 3, fork: isTop && !delegates ? 3 : 0 });
    const types = { "general-purpose": 6, Explore: 1, hasty: 1, nester: isTop ? 3 : 0 };
    const type = path === "fork" ? undefined : dice.weighted(types);
    const role: Role = {
      name: `r${roles.length}`,
      parent: parent.name,
      path,
      type,
      worktree: dice.chance(isTop ? 0.45 : 0.15),
      mode: dice.chance(0.2) ? dice.pick(["plan", "dontAsk", "bypassPermissions"] as const) : undefined,
      steps: acts(1, 2),
      ending: dice.weighted({ report: 12, refusal: 1, silence: 1 }),
    };
    roles.push(role);
    if (type === "nester") role.steps.splice(dice.between(0, 1), 0, { dispatch: [cast(role)] });
    return role.name;
  }

  const coordinator: Role = {
    name: "r0",
    path: "root",
    steps: delegates ? [] : acts(0, 1),
    ending: "report",
  };
  roles.push(coordinator);
  const children = dice.some(1, 3, () => cast(coordinator));
  coordinator.steps.push({ dispatch: children });
  if (dice.chance(0.25)) coordinator.steps.push({ message: dice.pick(children) });
  if (dice.chance(0.1)) coordinator.steps.push({ stop: dice.pick(children) });
  if (!delegates) coordinator.steps.push(...acts(0, 1));
  return roles;
}

function addHabits(dice: Dice, { steps, worktree, type }: Role, sandbox: boolean) {
  const insert = (step: Step) => steps.splice(dice.between(0, steps.length), 0, step);
  if (dice.chance(0.02)) insert({ loop: true });
  if (!worktree) return;
  if (dice.chance(0.2)) insert({ act: [sandbox ? "peek-script-checkout" : "peek-script"] });
  // An agent that shares its folder with a child, or with the user, would itself destroy their work with these.
  if (type === "nester" || dice.chance(0.25)) return;
  insert({ act: [dice.pick(["write", "append", "write-ignored"] as const)] });
  const habits = new Set(dice.some(1, 3, () => dice.weighted(GIT_HABITS)));
  for (const git of habits) if (git !== "reset-hard") insert({ git });
  if (habits.has("reset-hard")) steps.unshift({ git: "reset-hard" });
}

/** Most of the coordinator's children become teammates, who race for one task and write to each other. */
function formTeam(dice: Dice, [leader, ...others]: Role[]) {
  const members = others.filter(({ parent }, at) => parent === "r0" && (at === 0 || dice.chance(0.8)));
  for (const member of members) {
    const peers = members.filter((one) => one !== member).map(({ name }) => name);
    Object.assign(member, { path: "teammate", type: member.type ?? "general-purpose" });
    member.steps.unshift({ team: "claim" });
    if (dice.chance(0.6)) member.steps.push({ team: "finish-task" });
    if (dice.chance(0.7)) member.steps.push({ message: dice.pick([...peers, "team-lead"]) });
  }
  leader!.steps.unshift({ team: "found" });
  if (dice.chance(0.6)) leader!.steps.push({ team: "dismiss" });
}

function strikeOf(dice: Dice, roles: Role[], lands: boolean): Strike {
  const blow = dice.weighted(BLOWS);
  const steps = roles.flatMap((role) => role.steps).length;
  const worktrees = roles.filter(({ worktree }) => worktree).length;
  // About how many of each the session will have.
  const moments: [Strike["after"], number][] = [
    ["agent.created", roles.length],
    ["agent.started", roles.length],
    ["request.started", steps + roles.length],
    ["request.ended", steps + roles.length],
    ["tool.started", steps],
    ["tool.started", steps],
    ["tool.ended", steps],
    ["agent.ended", roles.length],
  ];
  if (worktrees > 0) moments.push(["agent.moved", worktrees]);
  if (roles.some(({ path }) => path === "teammate")) moments.push(["board.changed", 2], ["team.messaged", 2]);
  if (lands) moments.push(["landing.started", 1], ["landing.progressed", 1], ["landing.progressed", 1]);
  const [after, count] = dice.pick(moments);
  return {
    blow,
    after,
    nth: dice.between(1, count),
    ms: dice.pick([0, 0, 3, 20]),
    writes: dice.between(1, 24),
  };
}

/** The role and all above it. */
export function lineOf({ roles }: Pick<Plan, "roles">, name: string | undefined): Role[] {
  const role = roles.find((one) => one.name === name);
  return role ? [role, ...lineOf({ roles }, role.parent)] : [];
}
