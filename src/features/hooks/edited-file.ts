import type { Amendment, OutputLimits, ToolResult } from "../../kernel/tools/tool.js";
import { loadUpTo, sizeOfFile, stampOf, viewOf } from "../files/index.js";

const MAX_DIFF_LENGTH = 4000;

/**
 * Call it after an edit and before its hooks. The function that it returns tells the agent what the hooks did to the
 * file, as a formatter does. An agent that is shown the whole change knows the file, and may edit it again at once.
 */
export async function watchEdit(
  { view, known }: ToolResult,
  { maxEditBytes }: OutputLimits,
  signal: AbortSignal,
): Promise<(() => Promise<Amendment | undefined>) | undefined> {
  if (view?.path === undefined || view.diff === undefined) return undefined;
  const { path } = view;
  const load = (): Promise<Buffer | undefined> =>
    sizeOfFile(path)
      .then(() => loadUpTo(path, maxEditBytes, signal))
      .catch(() => undefined);
  const before = await load();
  if (!before || stampOf(before) !== known?.[path]) return undefined;

  return async () => {
    const after = await load();
    if (after?.equals(before)) return undefined;
    const diff = after && (await viewOf(path, before, after)).diff;
    if (!after || diff === undefined || diff.length > MAX_DIFF_LENGTH)
      return { text: `A hook then changed ${path}. Read it again before you edit it.` };
    return { text: `A hook then changed the file:\n${diff}`, known: { [path]: stampOf(after) } };
  };
}
