/** What goes wrong between the model and Skein. It keeps a record of each fault. */
import {
  closeEarly,
  drop,
  errorEvent,
  httpError,
  reset,
  stall,
  stopWith,
  webPage,
  withoutUsage,
  type Reply,
  type Request,
} from "../../src/stand-in/index.js";
import { combine } from "../../src/stand-in/messages/replies.js";
import { Dice } from "./dice.js";
import type { ApiFault, Plan } from "./plan.js";

export const REFUSED_REQUEST = "The soak turned this request away.";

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
  closed: reset(),
  html: webPage(),
  "no-usage": withoutUsage(),
};

const sentKeyOf = ({ headers }: Request) =>
  headers.authorization?.replace("Bearer ", "") ?? String(headers["x-api-key"] ?? headers["x-goog-api-key"]);

/** The user replaces all their keys at once, so Anthropic's stands for the others of its time. */
export const keyOf = (request: Request) => sentKeyOf(request).replace(/(?<=api-key-\d+-)[a-z]+/, "anthropic");

/** Some gateways give every call the same id. */
function withOneCallId(reply: Reply): Reply {
  const whole = combine(reply);
  const content = whole.content?.map((block) =>
    block.type === "tool_use" ? { ...block, id: "call_0" } : block,
  );
  return { ...whole, content };
}

/** Whether a role's latest fault was one that holds until the user acts, or the endpoint is back. */
export function isLasting(faults: Endpoint["faults"], role: string) {
  return ["401", "outage", "html"].includes(faults.findLast((one) => one.role === role)?.fault ?? "");
}

export class Endpoint {
  readonly faults: { role: string; fault: ApiFault | "401" | "outage" }[] = [];
  readonly revoked = new Set<string>();
  /** The keys that have had a 401. */
  readonly rejected = new Set<string>();
  /** How many requests are still to fail before an outage is over. */
  outage = 0;
  private readonly asked = new Map<string, number>();

  constructor(private readonly plan: Plan) {}

  /** What Skein gets, when the model gives this reply to a role. */
  deliver(reply: Reply, request: Request, role: string): Reply {
    return [this.plan.repeatsCallIds ? withOneCallId(reply) : reply, this.faultFor(role, request)];
  }

  private faultFor(role: string, request: Request): Reply {
    const key = keyOf(request);
    if (this.outage > 0) {
      this.outage--;
      this.faults.push({ role, fault: "outage" });
      return httpError(503);
    }
    if (this.revoked.has(key)) {
      this.rejected.add(key);
      this.faults.push({ role, fault: "401" });
      return httpError(401, { message: `The key ${sentKeyOf(request)} has been revoked.` });
    }
    // A role's nth request meets the same fault in every run of the seed.
    const { seed, apiFaults } = this.plan;
    const nth = (this.asked.get(role) ?? 0) + 1;
    this.asked.set(role, nth);
    const dice = new Dice(`fault ${seed} ${role} ${nth}`);
    if (!dice.chance(apiFaults.rate)) return [];
    const fault = dice.pick(apiFaults.among);
    this.faults.push({ role, fault });
    return FAULTS[fault];
  }
}
