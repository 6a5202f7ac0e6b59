import type { Evidence } from "../evidence.js";
import * as leftovers from "./leftovers.js";
import * as money from "./money.js";
import type { Check } from "./reading.js";
import * as rights from "./rights.js";
import * as status from "./status.js";
import * as work from "./work.js";

export const checks = { ...work, ...money, ...rights, ...status, ...leftovers } satisfies Record<
  string,
  Check
>;

export function violationsIn(evidence: Evidence) {
  return Object.entries(checks).flatMap(([name, check]) =>
    [...new Set(check(evidence))].map((what) => `${name}: ${what}`),
  );
}
