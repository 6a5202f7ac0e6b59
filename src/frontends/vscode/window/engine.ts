import type * as Engine from "../../../app/index.js";

/** The engine is a bundle of its own, so that activation loads no SDK and starts no thread. */
export function loadEngine(): Promise<typeof Engine> {
  return import("../../../app/index.js");
}

/** `instanceof` cannot be used on the engine's error classes, because they are in the other bundle. */
export function isEngineError(error: unknown, name: string): boolean {
  return error instanceof Error && error.name === name;
}
