import { openSetup } from "../../../features/config/index.js";
import type { ProjectOptions, Setup } from "../../../kernel/setup/setup.js";

/** Reads the configuration once. If `lenient`, a broken file is listed as a problem instead of throwing. */
export async function readSetup(options: ProjectOptions, lenient = false): Promise<Setup> {
  const setup = await openSetup(options, { watch: false, lenient });
  await setup.close();
  return setup.current;
}
