import { createHash } from "node:crypto";
import * as z from "zod";
import type { ScriptCall } from "./engine/messages.js";

/** Scripts write `null`, or `wanted && value`, for an option that they leave out. */
const optional = <T extends z.ZodType>(schema: T): z.ZodType<z.output<T> | undefined> =>
  z.preprocess(
    (value) => (value === null || value === false || value === "" ? undefined : value),
    schema.optional(),
  );

const words = z.union([z.string(), z.number()]).transform(String);
const branches = z.preprocess(
  (value) => (typeof value === "string" ? [value] : value),
  z.array(z.string().min(1)),
);

const INPUTS = {
  agent: z.object({
    prompt: z.string().regex(/\S/, "The prompt is empty"),
    label: optional(words),
    phase: optional(words.transform((title) => title.slice(0, 120))),
    schema: optional(z.record(z.string(), z.unknown())),
    model: optional(z.string()),
    effort: optional(words),
    isolation: optional(
      z.enum(["worktree", "remote", "none"]).transform((kind) => (kind === "none" ? undefined : kind)),
    ),
    agentType: optional(z.string()),
    branches: optional(branches),
    readOnly: optional(z.boolean()),
  }),
  check: z.object({ branches: branches.default([]), command: optional(z.string()) }),
  land: z.object({ branches, check: optional(z.string()), toBranch: optional(z.string()) }),
  sleep: z.object({ ms: z.number() }),
  workflow: z.union([z.object({ scriptPath: z.string() }), z.object({ name: z.string() })]),
};

export type Call = {
  [Kind in ScriptCall["kind"]]: { kind: Kind; input: z.output<(typeof INPUTS)[Kind]> };
}[ScriptCall["kind"]];
export type InputOf<Kind extends Call["kind"]> = Extract<Call, { kind: Kind }>["input"];

/** Returns the call, or what the script must be told about its arguments. */
export function parseCall({ kind, input }: ScriptCall): Call | { kind: "invalid"; input: string } {
  const parsed = INPUTS[kind].safeParse(input);
  if (parsed.success) return { kind, input: parsed.data } as Call;
  const problems = parsed.error.issues.map(({ path, message }) => [...path, message].join(": "));
  return { kind: "invalid", input: `${kind}() was given wrong arguments. ${problems.join("; ")}` };
}

/** Gives each call a key, from its content and its count among equal calls. Neither time nor line is part of it. */
export class CallKeys {
  private readonly counts = new Map<string, number>();

  next({ kind, input }: ReturnType<typeof parseCall>): string {
    // A label or a phase changes nothing that the agent does.
    const content = kind === "agent" ? { ...input, label: undefined, phase: undefined } : input;
    const hash = `${kind}-${createHash("sha256").update(JSON.stringify(content)).digest("hex").slice(0, 24)}`;
    const count = (this.counts.get(hash) ?? 0) + 1;
    this.counts.set(hash, count);
    return `${hash}-${count}`;
  }
}
