import type { Definition, Setup } from "../setup/setup.js";
import explore from "./prompts/explore.md";
import generalPurpose from "./prompts/general-purpose.md";
import plan from "./prompts/plan.md";
import verification from "./prompts/verification.md";

const READING = ["Read", "Glob", "Grep", "Bash", "PowerShell", "Diagnostics"];
const builtIn = { source: "built-in", disallowedTools: [] as string[] } as const;

const BUILT_INS: Definition[] = [
  {
    ...builtIn,
    name: "general-purpose",
    description: "Any task that needs several steps, edits included.",
    prompt: generalPurpose,
    tools: "*",
  },
  {
    ...builtIn,
    name: "Explore",
    description: "Finds things in the code, quickly and cheaply. Read-only. Say how thorough it should be.",
    prompt: explore,
    tools: [...READING, "WebSearch", "WebFetch"],
    model: "haiku",
    readOnly: true,
    omitInstructions: true,
  },
  {
    ...builtIn,
    name: "Plan",
    description:
      "Studies the code and orders a large change into steps that can run side by side. Read-only.",
    prompt: plan,
    tools: READING,
    readOnly: true,
    omitInstructions: true,
  },
  {
    ...builtIn,
    name: "verification",
    description:
      "Tries to break finished work by running it, in a throwaway copy, and gives a verdict: PASS, FAIL or PARTIAL. " +
      'Give it the task and what was changed, and "branches" if the work has not landed.',
    prompt: verification,
    tools: [...READING, "StructuredOutput"],
  },
];

/** The user's and the project's definitions override built-ins of the same name. */
export function listDefinitions({ definitions }: Pick<Setup, "definitions">): Definition[] {
  return [...BUILT_INS.filter(({ name }) => !definitions.some((own) => own.name === name)), ...definitions];
}

/** The built-in verifier works in a throwaway worktree and must give a verdict. */
export function isVerifier({ name, source }: Definition): boolean {
  return name === "verification" && source === "built-in";
}
