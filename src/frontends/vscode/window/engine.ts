import type * as Engine from "../../../app/index.js";

/** The engine is a bundle of its own, so that activation loads no SDK and starts no thread. */
export function loadEngine(): Promise<typeof Engine> {
  return import("../../../app/index.js");
}
