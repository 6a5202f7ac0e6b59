/** The scripted model. It plays whichever role a conversation was given, and keeps a record of all that it says. */
import { join } from "node:path";
import {
  call,
  closeEarly,
  drop,
  errorEvent,
  httpError,
  stall,
  stopWith,
  think,
  type Reply,
  type Request,
} from "../../src/stand-in/index.js";
import { Dice } from "./dice.js";
import type { Action, ApiFault, Plan, Role, Step } from "./plan.js";

/** One tool call. Its token is in its input and in whatever it leaves on disk, and in no other call. */
export interface Deed {
  token: string;
  role: string;
  action: Action;
  /** The user had turned plan mode on before the model thought of it. */
  inPlanMode: boolean;
}

export const REFUSED_REQUEST = "The soak turned this request away.";
export const briefFor = (role: string) => `Play ${role}.`;

const FAULTS: Record<ApiFault, Reply> = {
  "429": httpError(429, { retryAfter: 0 }),
  "500": httpError(500),
  "529": httpError(529),
  "400": httpError(400, { message: REFUSED_REQUEST }),
  "too-long": httpError(400, { message: "prompt is too long" }),
  "error-event": errorEvent(),
  drop: drop(),
  "early-close": closeEarly(),
  stall: stall(),
  "cut-off": stopWith("max_tokens"),
};

const TEAM_STEPS = {
  found: [call("TeamCreate", { team_name: "crew" }), call("TaskCreate", { subject: "The task" })],
  claim: call("TaskUpdate", { taskId: "1", status: "in_progress" }),
  "finish-task": call("TaskUpdate", { taskId: "1", status: "completed" }),
  dismiss: call("SendMessage", { to: "*", message: { type: "shutdown_request" } }),
};

/** A teammate agrees to shut down, once its steps are done. */
function leaving({ userTexts, calls }: Request, step: Step | undefined): Reply | undefined {
  const isAsked = userTexts.some((text) => text.includes('{"type":"shutdown_request"'));
  if (step || !isAsked || calls.some(({ input }) => typeof input.message === "object")) return undefined;
  return call("SendMessage", { to: "team-lead", message: { type: "shutdown_response", approve: true } });
}

/** Each time that a member ends, the leader tries to delete the team. */
function disbanding({ lastText }: Request): Reply | undefined {
  return /<task-id>r\d+@/.test(lastText) ? call("TeamDelete", {}) : undefined;
}

function callFor({ token, role, action }: Deed, checkout: string): Reply {
  const write = (file_path: string) => call("Write", { file_path, content: `${token}\n` });
  const bash = (command: string, more = {}) => call("Bash", { command, description: token, ...more });
  switch (action) {
    case "write":
      return write(`work/${token}.txt`);
    case "write-by-checkout-path":
      return write(join(checkout, `work/${token}.txt`));
    case "write-guarded":
      return write(`guarded/${token}.txt`);
    case "write-denied":
      return write(`secret/${token}.txt`);
    case "clash":
      return write("clash.txt");
    case "append":
      return bash(`echo ${token} >> ledger-${role}.txt`);
    case "edit":
      return [
        call("Read", { file_path: "shared.txt" }),
        call("Edit", { file_path: "shared.txt", old_string: `${role}:`, new_string: `${role}: ${token}` }),
      ];
    case "run-denied":
      return bash(`true && echo ${token} | tee ${token}.txt`);
    case "read-denied":
      return call("Read", { file_path: "secret/key.txt" });
    case "dispatch-denied":
      return call("Agent", { description: token, prompt: "Nobody may send this.", subagent_type: "Plan" });
    case "hung-command":
      return bash("sleep 300", { timeout: 100 });
    case "background-command":
      return bash("sleep 300", { run_in_background: true });
    case "stray-process":
      return bash("sleep 300 >/dev/null 2>&1 &");
    default:
      return call(`mcp__small__${action.slice("mcp-".length)}`);
  }
}

export class Model {
  readonly deeds: Deed[] = [];
  readonly reports: { role: string; text: string }[] = [];
  readonly faults: { role: string; fault: ApiFault }[] = [];
  inPlanMode = false;
  private readonly asked = new Map<string, number>();
  private hasSentBack = false;
  private serial = 0;

  constructor(
    private readonly plan: Plan,
    private readonly checkout: string,
  ) {}

  reply(request: Request): Reply {
    const told = request.userTexts.flatMap((text) => /Play (r\d+)\./.exec(text)?.[1] ?? []).at(-1);
    const role = this.plan.roles.find(({ name }) => name === told);
    if (!role) throw new Error(`This conversation has no role: ${request.firstText.slice(-200)}`);
    // Each reply says which step comes next, and so does a summary, so that the role outlives a compaction.
    const marks = [...request.raw.matchAll(new RegExp(`\\[${role.name} is at (\\d+)\\]`, "g"))];
    const at = Math.max(0, ...marks.map(([, step]) => Number(step)));
    const mark = (step: number) => `[${role.name} is at ${step}]`;
    if (request.lastText.includes("Write that summary now")) return mark(at);

    const step = role.steps[at];
    const answer =
      role.path === "root" ? (this.landing(request) ?? disbanding(request)) : leaving(request, step);
    const reply = answer ?? (step ? [think("Next."), mark(at + 1), this.take(step, role)] : this.end(role));
    return [reply, this.faultFor(role.name)];
  }

  private take(step: Step, role: Role): Reply {
    if ("team" in step) return TEAM_STEPS[step.team];
    if ("stop" in step) return call("TaskStop", { task_id: step.stop });
    if ("message" in step) return call("SendMessage", { to: step.message, message: this.token("letter") });
    if ("dispatch" in step) return step.dispatch.map((name) => this.dispatch(name));
    return step.act.map((action) => {
      const deed = { token: this.token(role.name), role: role.name, action, inPlanMode: this.inPlanMode };
      this.deeds.push(deed);
      return callFor(deed, this.checkout);
    });
  }

  private dispatch(name: string): Reply {
    const { path, type, worktree, mode } = this.plan.roles.find((role) => role.name === name)!;
    return call("Agent", {
      name,
      description: name,
      prompt: briefFor(name),
      subagent_type: type,
      run_in_background: path === "background",
      isolation: worktree ? "worktree" : undefined,
      team_name: path === "teammate" ? "crew" : undefined,
      mode,
    });
  }

  /** Lands each branch that it hears of, and sends one failure back. */
  private landing({ results, lastText }: Request): Reply | undefined {
    if (this.plan.lander !== "coordinator") return undefined;
    const culprit = results.flatMap(({ text }) => /use SendMessage to ([\w@-]+)/.exec(text)?.[1] ?? [])[0];
    if (culprit && !this.hasSentBack) {
      this.hasSentBack = true;
      return call("SendMessage", { to: culprit, message: this.token("letter") });
    }
    const reports = results.filter(({ name }) => name === "Agent").map(({ text }) => text);
    const found = [lastText, ...reports].join().matchAll(/(?:<branch>|, on the branch )(skein\/[\w-]+)/g);
    const branches = [...new Set([...found].map(([, branch]) => branch))];
    return branches.length > 0 ? call("Land", { branches, check: this.plan.check }) : undefined;
  }

  private end({ name, ending }: Role): Reply {
    if (ending === "refusal") return ["No.", stopWith("refusal")];
    if (ending === "silence") return [];
    const text = this.token(`report-${name}`);
    this.reports.push({ role: name, text });
    return text;
  }

  /** A role's nth request meets the same fault in every run of the seed. */
  private faultFor(role: string): Reply {
    const { seed, apiFaults } = this.plan;
    const nth = (this.asked.get(role) ?? 0) + 1;
    this.asked.set(role, nth);
    const dice = new Dice(`fault ${seed} ${role} ${nth}`);
    if (!dice.chance(apiFaults.rate)) return [];
    const fault = dice.pick(apiFaults.among);
    this.faults.push({ role, fault });
    return FAULTS[fault];
  }

  token(kind: string) {
    return `T-${kind}-${++this.serial}-T`;
  }
}

export const tokensIn = (text: string): string[] => text.match(/T-[a-z\d-]+-T/g) ?? [];
