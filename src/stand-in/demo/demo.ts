/** The sample job on a stand-in. Only the model's replies are scripted. */
import { delay, pace } from "../messages/replies.js";
import { startStandIn } from "../server.js";
import { CHECK } from "./agents.js";
import { createSampleProject } from "./sample-project.js";
import { demoScript } from "./script.js";

export interface DemoOptions {
  /** New, empty, or holding the sample project from an earlier run. */
  dir: string;
  port?: number;
  /** About how long a reply takes, so that a person can follow. Zero is as fast as possible. */
  paceMs?: number;
}

export interface Demo {
  url: string;
  apiKey: string;
  cwd: string;
  task: string;
  /** A notice to show with the demo's session. */
  label: string;
  /** The rules that let the job finish with nobody to ask. */
  allow: string[];
  close(): Promise<void>;
}

export const DEMO_TASK = "Move this project to strict TypeScript, make its tests pass, and land the result.";
export const DEMO_RULES = ["Edit(src/**)", `Bash(${CHECK})`, `Bash(${CHECK} *)`, "Land"];

export async function startDemo({ dir, port, paceMs = 600 }: DemoOptions): Promise<Demo> {
  const cwd = await createSampleProject(dir);
  const script = demoScript({ plan: false, lint: false });
  const api = await startStandIn({
    script: async (request) => [await script(request), delay(paceMs), pace(paceMs / 30)],
    port,
    keepRequests: false,
  });
  return {
    url: api.url,
    apiKey: api.apiKey,
    cwd,
    task: DEMO_TASK,
    label:
      "Demo, on a sample project: the model's replies are scripted and free. Tools, threads and git are real.",
    allow: DEMO_RULES,
    close: () => api.close(),
  };
}
