import type { Course } from "./session-state.js";

const SAVE_REQUESTS = 2;

/** What Skein knows of a remote agent beyond its events. */
export interface Situation {
  /** A message that wakes it is waiting here. */
  hasMail: boolean;
  /** The service has refused a message since its status last changed, as it does from the moment the budget is passed. */
  refusesMail: boolean;
  /** Some of its share of the cap is left. */
  hasShare: boolean;
  /** A tool that runs there unasked must now ask. */
  mustTighten: boolean;
  /** Its changes would be taken, so they are worth saving. */
  mayChange: boolean;
  /** It is to end, and may do nothing but save. */
  isWindingUp: boolean;
  /** It has been asked to save since it began to wind up. */
  wasAskedToSave: boolean;
  /** It has been interrupted, and its status has not changed since. */
  isInterrupting: boolean;
}

export type Step =
  | "wait"
  | "interrupt"
  | "tighten"
  | "top-up"
  | "send-mail"
  | "go-on"
  | "ask-to-save"
  | "retry"
  | "fail"
  | "end";

/** What to do next for a remote session, apart from answering its calls. */
export function nextStep(course: Course, now: Situation): Step {
  const { rest } = course;
  if (course.over) return "end";
  if (rest === undefined) {
    // Tools can be changed only at rest, and the change holds from the next turn, so this one must end.
    if (now.mustTighten || (now.isWindingUp && !now.wasAskedToSave))
      return now.isInterrupting || course.waiting.size > 0 ? "wait" : "interrupt";
    const takesMail = !now.refusesMail && !now.isWindingUp && !course.isBlocked && course.waiting.size === 0;
    return now.hasMail && takesMail ? "send-mail" : "wait";
  }
  // The service takes no message while it waits for a confirmation or is at its budget.
  if (rest === "requires_action") return "wait";
  const canRun = now.hasShare && !course.isAtBudget;
  const needsSave = now.mayChange && course.isUnsaved;
  if (now.isWindingUp) {
    if (!needsSave || !canRun || now.wasAskedToSave) return "end";
    return now.mustTighten ? "tighten" : "ask-to-save";
  }

  const step = atRest(course, now.hasMail, needsSave);
  if (step === "end" || step === "fail" || step === "retry") return step;
  if (now.mustTighten && rest !== "budget_reached") return "tighten";
  return canRun ? step : "top-up";
}

function atRest(course: Course, hasMail: boolean, needsSave: boolean): Step {
  if (course.rest === "budget_reached") return "top-up";
  if (hasMail) return "send-mail";
  if (course.rest !== "end_turn") return course.rest === "retries_exhausted" ? "retry" : "fail";
  if (course.wasInterrupted && course.saveRequests === 0) return "go-on";
  return needsSave && course.saveRequests < SAVE_REQUESTS ? "ask-to-save" : "end";
}
