import type { Setup } from "../core/setup/setup.js";
import type { ProjectOptions } from "../engine/options.js";
import { openSetup } from "../engine/parts/setup.js";

/** The configuration as it is now. If `lenient`, a broken file is one of its problems, and no error. */
export async function readSetup(options: ProjectOptions, lenient = false): Promise<Setup> {
  const setup = await openSetup(options, { watch: false, lenient });
  await setup.close();
  return setup.current;
}
