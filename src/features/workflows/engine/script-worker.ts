// The entry point of a thread that runs one script in QuickJS, which has no files, network or processes.
import { readFileSync } from "node:fs";
import { parentPort, workerData } from "node:worker_threads";
import variant from "@jitl/quickjs-wasmfile-release-sync";
import {
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSHandle,
  type QuickJSSyncVariant,
} from "quickjs-emscripten-core";
import { asset } from "../../../platform/assets.js";
import { messageOf } from "../../../platform/errors.js";
import type { ScriptLimits, Step } from "./messages.js";
import { installGlobals, type ScriptPort } from "./script-globals.js";

const PAGES_PER_MB = 16;
/** The engine's own memory, and room above the script's limit in which it can still say where it is. */
const [ENGINE_MB, SPARE_MB] = [16, 48];
const STACK_BYTES = 256 * 1024;
/** A loop reports its exact line, so it gets this long to do so before the engine's interrupt does. */
const GRACE_MS = 250;
const MOST_TURNS = 256;

// The project's types have no `WebAssembly`, which is declared with the browser's.
const { Memory } = (
  globalThis as unknown as { WebAssembly: Record<"Memory", new (size: object) => { buffer: ArrayBuffer }> }
).WebAssembly;

const limits = workerData as ScriptLimits;
// The engine's own memory limit miscounts under WebAssembly, so the limit is on the memory that it runs in.
const memory = new Memory({
  initial: ENGINE_MB * PAGES_PER_MB,
  maximum: (ENGINE_MB + limits.memoryMb + SPARE_MB) * PAGES_PER_MB,
});
const wasmBinary = new Uint8Array(readFileSync(asset("quickjs.wasm"))).buffer;
const quickJs = await newQuickJSWASMModuleFromVariant(
  newVariant(variant as unknown as QuickJSSyncVariant, { wasmBinary, wasmMemory: memory }),
);
const runtime = quickJs.newRuntime();
runtime.setMaxStackSize(STACK_BYTES);
const vm = runtime.newContext();

const FAILED_ALLOCATION = "InternalError: out of memory";
const OUT_OF_MEMORY = `The script used more than ${limits.memoryMb} MB of memory (the "workflowMemoryMb" setting).`;
const OUT_OF_TIME = `The script computed for ${limits.stepMs / 1000} s without waiting for a result (the "workflowStepMs" setting). It may be in an endless loop.`;
const isOutOfMemory = (): boolean => memory.buffer.byteLength > (ENGINE_MB + limits.memoryMb) * 2 ** 20;
let [deadline, lastCheck, turns, lastLoop, isLocating] = [Infinity, 0, 0, "", false];

/** Reports the error and ends the thread, so that no `catch` or `finally` of the script can go on. */
function fail(error: string): never {
  const step: Step = { calls: [], phases: [], logs: [], warnings: [], end: { error } };
  parentPort?.postMessage(JSON.stringify(step));
  process.exit();
}

/** A check is slow beside one turn of a tight loop, so checks come about once a millisecond. */
function inLoop(place: string): number {
  const now = performance.now();
  if (isOutOfMemory()) fail(`${place}: ${OUT_OF_MEMORY}`);
  if (now > deadline) fail(`${place}: ${OUT_OF_TIME}`);
  turns = now - lastCheck < 1 ? Math.min(turns * 2 + 1, MOST_TURNS) : 0;
  [lastCheck, lastLoop] = [now, place];
  return turns;
}

const hooks = vm.newObject();
const hook = (name: string, body: (...texts: string[]) => QuickJSHandle): void =>
  vm.setProp(
    hooks,
    name,
    vm.newFunction(name, (...given) => body(...given.map((one) => vm.getString(one)))),
  );
hook("evaluate", (code = "", file) => vm.unwrapResult(vm.evalCode(code, file, { type: "global" })));
hook("inLoop", (place = "") => vm.newNumber(inLoop(place)));
hook("fail", (message = "") => fail(message));
const install = `(hooks) => (${installGlobals.toString()})(hooks, ${JSON.stringify(limits)})`;
const port = vm.unwrapResult(
  vm.callFunction(vm.unwrapResult(vm.evalCode(install, "skein")), vm.undefined, hooks),
);

function call(method: keyof ScriptPort, text = ""): string {
  const argument = vm.newString(text);
  const result = vm.unwrapResult(vm.callMethod(port, method, [argument]));
  argument.dispose();
  return result.consume((handle) => vm.getString(handle));
}

// This catches what is not a loop: recursion, a chain of promises, or a regular expression.
runtime.setInterruptHandler(() => {
  if (isLocating || performance.now() < deadline + GRACE_MS) return false;
  isLocating = true;
  return fail(`${call("here")}: ${isOutOfMemory() ? OUT_OF_MEMORY : OUT_OF_TIME}`);
});

/** With no memory left for an error, the engine throws null, and the script may have caught that or not. */
function failIfOutOfMemory({ end, place }: Step): void {
  const error = end && "error" in end ? end.error : "";
  if (isOutOfMemory() || error.endsWith(FAILED_ALLOCATION))
    fail(`${/^.*?:\d+(?=: )/.exec(error)?.[0] ?? place}: ${OUT_OF_MEMORY}`);
}

parentPort?.on("message", (message: string) => {
  deadline = performance.now() + limits.stepMs;
  try {
    call("receive", message);
    vm.unwrapResult(runtime.executePendingJobs());
    const step = call("takeStep");
    if (isOutOfMemory() || step.includes(FAILED_ALLOCATION)) failIfOutOfMemory(JSON.parse(step) as Step);
    parentPort?.postMessage(step);
  } catch (error) {
    const reason = isOutOfMemory() ? OUT_OF_MEMORY : `The script's engine failed: ${messageOf(error)}`;
    fail(lastLoop ? `${lastLoop}: ${reason}` : reason);
  }
});
