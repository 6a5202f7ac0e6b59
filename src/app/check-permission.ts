import { checkCall } from "../features/permissions/index.js";
import type { ProjectOptions } from "../kernel/setup/setup.js";
import { openProject } from "./project.js";

/** What the gate would decide for the coordinator, and by which rule. `input` is the command, path or URL. */
export async function checkPermission(
  options: ProjectOptions,
  tool: string,
  input: string,
): Promise<{ decision: "allow" | "ask" | "deny"; reason: string }> {
  const { setup, cwd, userHome, skeinHome } = await openProject(options);
  const { allow = [], ask = [], deny = [] } = options;
  const { permissionMode } = setup.current.settings;
  return checkCall(
    { cwd, userHome, skeinHome, allow, ask, deny, permissionMode, setup: setup.current },
    tool,
    input,
  );
}
