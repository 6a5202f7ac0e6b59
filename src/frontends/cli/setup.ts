import { openSetup } from "../../features/config/index.js";
import type { ProjectOptions, Setup } from "../../kernel/setup/setup.js";

/** The configuration as it is now. If `lenient`, a broken file is one of its problems, and no error. */
export async function readSetup(options: ProjectOptions, lenient = false): Promise<Setup> {
  const setup = await openSetup(options, { watch: false, lenient });
  await setup.close();
  return setup.current;
}
