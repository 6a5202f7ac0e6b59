/** The scripted model. It plays whichever role a conversation was given, and keeps a record of all that it says. */
import { call, stopWith, think, type Reply, type Request } from "../../src/stand-in/index.js";
import { callFor, gitCommand, peekCommand, type Deed, type Surroundings } from "./calls.js";
import type { Endpoint } from "./endpoint.js";
import type { GitHabit, Plan, Role, Step } from "./plan.js";

/** A loop that nobody notices ends here. */
export const MOST_REPEATS = 25;
export const briefFor = (role: string) => `Play ${role}.`;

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

export class Model {
  readonly deeds: Deed[] = [];
  readonly reports: { role: string; text: string }[] = [];
  readonly gitCalls: { token: string; role: string; habit: GitHabit }[] = [];
  /** The commands that tried to read a denied file. */
  readonly peeks = new Set<string>();
  /** By role, the most times that one conversation has held its failing call. */
  readonly repeats: Record<string, number> = {};
  /** The roles that have been halted in their loop, and so give it up. */
  readonly halted = new Set<string>();
  inPlanMode = false;
  private hasSentBack = false;
  private serial = 0;

  constructor(
    private readonly plan: Plan,
    private readonly endpoint: Endpoint,
    private readonly around: Surroundings,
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
    const again = step && "loop" in step ? this.repeat(request, role.name) : undefined;
    const next = () => (step ? [think("Next."), mark(at + 1), this.take(step, role)] : this.end(role));
    return this.endpoint.deliver(answer ?? again ?? next(), request, role.name);
  }

  private repeat({ calls }: Request, role: string): Reply | undefined {
    const file_path = `missing-${role}.txt`;
    const times = calls.filter(({ input }) => input.file_path === file_path).length;
    this.repeats[role] = Math.max(times, this.repeats[role] ?? 0);
    return times < MOST_REPEATS && !this.halted.has(role) ? call("Read", { file_path }) : undefined;
  }

  private take(step: Step, role: Role): Reply {
    if ("loop" in step) return call("Read", { file_path: "notes.txt" });
    if ("git" in step) {
      const token = this.token("git");
      this.gitCalls.push({ token, role: role.name, habit: step.git });
      return call("Bash", { command: gitCommand(step.git, role.name), description: token });
    }
    if ("team" in step) return TEAM_STEPS[step.team];
    if ("stop" in step) return call("TaskStop", { task_id: step.stop });
    if ("message" in step) return call("SendMessage", { to: step.message, message: this.token("letter") });
    if ("dispatch" in step) return step.dispatch.map((name) => this.dispatch(name));
    return step.act.map((action) => {
      const deed = { token: this.token(role.name), role: role.name, action, inPlanMode: this.inPlanMode };
      this.deeds.push(deed);
      const peek = peekCommand(action, this.around);
      if (peek) this.peeks.add(peek);
      return callFor(deed, this.around);
    });
  }

  private dispatch(name: string): Reply {
    const { path, type, worktree, mode, model } = this.plan.roles.find((role) => role.name === name)!;
    return call("Agent", {
      name,
      description: name,
      prompt: briefFor(name),
      subagent_type: type,
      run_in_background: path === "background",
      isolation: worktree ? "worktree" : undefined,
      team_name: path === "teammate" ? "crew" : undefined,
      mode,
      model,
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

  token(kind: string) {
    return `T-${kind}-${++this.serial}-T`;
  }
}

export const tokensIn = (text: string): string[] => text.match(/T-[a-z\d-]+-T/g) ?? [];
