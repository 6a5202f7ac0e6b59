import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import {
  call,
  calls,
  type Conversation,
  type Reply,
  type Request,
  type Script,
} from "../../../support/stand-in.js";

/** Inputs of the Agent tool, for the team `crew`. */
export const teammate = (name: string, prompt = "Work from the board", more = {}) => ({
  description: `The ${name}`,
  prompt,
  name,
  team_name: "crew",
  ...more,
});
export const createTeam = call("TeamCreate", { team_name: "crew" });
export const send = (to: string, message: unknown) => call("SendMessage", { to, message });
export const setStatus = (taskId: string, status: string) => call("TaskUpdate", { taskId, status });

/** A teammate's name, or undefined for any other agent. */
export const nameOf = ({ firstText }: Conversation) => /Your name is ([\w-]+)\./.exec(firstText)?.[1];

export const teamDir = ({ env }: { env?: Record<string, string | undefined> }, name = "crew") =>
  join(env!.SKEIN_HOME!, "teams", name);
export const jsonIn = (file: string) => JSON.parse(readFileSync(file, "utf8"));
export const linesIn = (file: string): any[] =>
  existsSync(file)
    ? readFileSync(file, "utf8")
        .trimEnd()
        .split("\n")
        .map((line) => JSON.parse(line))
    : [];

/** Task N waits for these. Three can start at once, and the last waits for all the rest. */
export const TWELVE = [[], [], [], [1], [1, 2], [2, 3], [3], [4, 5], [5, 6], [6, 7], [8, 9], [10, 11]];
export const FOUR = ["ada", "bo", "cy", "planner"];

/**
 * A team of four and a board of twelve. Each task writes `task-N.txt`. Task 1 is the planner's, whose first plan
 * is rejected. Members are shut down one after another. Every reply follows from the conversation alone.
 */
export const boardJob: Script = (request) => (nameOf(request) ? memberStep(request) : leaderStep(request));

function leaderStep({ turns, userTexts, calls: made }: Request): Reply {
  if (turns === 0) {
    const tasks = TWELVE.map((blockedBy, at) => ({
      subject: `Write part ${at + 1}`,
      blockedBy: blockedBy.map(String),
      owner: at === 0 ? "planner" : undefined,
    }));
    const members = FOUR.map((name) => teammate(name, undefined, name === "planner" ? { mode: "plan" } : {}));
    return [createTeam, calls("Agent", members), calls("TaskCreate", tasks)];
  }
  const heard = (text: string) => userTexts.filter((one) => one.includes(text)).length;
  const sent = (type: string) => made.filter(({ input }) => (input.message as any)?.type === type).length;
  const answered = sent("plan_approval_response");
  if (heard('"plan_approval_request"') > answered) {
    const answer =
      answered === 0 ? { approve: false, feedback: "Say how you will test it" } : { approve: true };
    return send("planner", { type: "plan_approval_response", ...answer });
  }
  if (!heard("Every task on the board is completed")) return "The team is at work.";
  const gone = heard("<task-notification>");
  if (sent("shutdown_request") > gone) return "Waiting for a member to go.";
  if (gone < FOUR.length) return send(FOUR[gone]!, { type: "shutdown_request" });
  return made.some(({ name }) => name === "TeamDelete")
    ? "All twelve are done."
    : call("TeamDelete", { team_name: "crew" });
}

function memberStep(request: Request): Reply {
  const { userTexts, calls: made } = request;
  const heard = (text: string) => userTexts.filter((one) => one.includes(text)).length;
  if (heard('"shutdown_request"')) {
    if (made.at(-1)?.name === "SendMessage") return `${nameOf(request)} has finished.`;
    return send("team-lead", { type: "shutdown_response", approve: true });
  }
  if (nameOf(request) === "planner" && !heard('"approve":true')) {
    const plans = made.filter(({ name }) => name === "ExitPlanMode").length;
    if (plans > heard('"approve":false')) return "Waiting for the answer.";
    const tooSoon = call("Write", { file_path: `too-soon-${plans}.txt`, content: "" });
    return [tooSoon, call("ExitPlanMode", { plan: plans === 0 ? "Write it" : "Write it, and test it" })];
  }
  const updates = (status: string) =>
    made.filter(({ name, input }) => name === "TaskUpdate" && input.status === status);
  const isIn = (list: typeof made, id: unknown) => list.some(({ input }) => input.taskId === id);
  const held = updates("in_progress").find(
    ({ input, isError }) => !isError && !isIn(updates("completed"), input.taskId),
  );
  if (held) {
    const id = String(held.input.taskId);
    return [
      call("Write", { file_path: `task-${id}.txt`, content: nameOf(request) }),
      setStatus(id, "completed"),
    ];
  }
  const told = userTexts.flatMap((text) => /Task (\d+) is (free|yours)/.exec(text)?.[1] ?? []);
  const next = told.find((id) => !isIn(updates("in_progress"), id));
  return next ? setStatus(next, "in_progress") : "Nothing to do.";
}
