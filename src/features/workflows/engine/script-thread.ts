import { Worker } from "node:worker_threads";
import * as z from "zod";
import { asset } from "../../../platform/assets.js";
import { deferred, within, type Deferred } from "../../../platform/async.js";
import type { ScriptLimits, Step, ToScript } from "./messages.js";

/** The thread stops a script itself, with the line. This is for when one built-in function never returns. */
const MARGIN_MS = 10_000;

const lines = z.array(z.string());
/** The script can change its engine's built-in objects, so what comes out of it is outside data. */
const stepSchema: z.ZodType<Step> = z.object({
  calls: z.array(
    z.object({
      id: z.number(),
      kind: z.enum(["agent", "check", "land", "sleep", "workflow"]),
      input: z.unknown(),
    }),
  ),
  phases: lines,
  logs: lines,
  warnings: lines,
  place: z.string().optional(),
  end: z.union([z.object({ result: z.string() }), z.object({ error: z.string() })]).optional(),
});

/** A script in a thread of its own. It computes only between a message and its reply. */
export class ScriptThread {
  private readonly worker: Worker;
  private reply: Deferred<string> | undefined;
  private failure: Error | undefined;

  constructor(private readonly limits: ScriptLimits) {
    const resourceLimits = { stackSizeMb: 8 };
    this.worker = new Worker(asset("script-worker.js"), {
      workerData: limits,
      env: {},
      execArgv: [],
      resourceLimits,
    });
    this.worker.on("message", (json: string) => this.reply?.resolve(json));
    this.worker.on("error", (error) => (this.failure = error));
    this.worker.on("exit", () => {
      this.failure = new Error(`The script's thread ended. ${this.failure?.message ?? ""}`.trim());
      this.reply?.reject(this.failure);
    });
  }

  /** Starts the script or gives it a result. Resolves to what it did until it had to wait again. */
  async step(message: ToScript, signal: AbortSignal): Promise<Step> {
    if (this.failure) throw this.failure;
    const { promise } = (this.reply = deferred<string>());
    this.worker.postMessage(JSON.stringify(message));
    if (!(await within(promise, this.limits.stepMs + MARGIN_MS, signal)))
      throw new Error('The script computed for longer than the "workflowStepMs" setting allows.');
    const step = stepSchema.safeParse(JSON.parse(await promise));
    if (!step.success)
      throw new Error("The script has changed a built-in object that Skein needs to run it.");
    return step.data;
  }

  async close(): Promise<void> {
    await this.worker.terminate();
  }
}
