import type { Amendment, OutputLimits, ToolResult } from "../../kernel/tools/tool.js";
import { loadUpTo, sizeOfFile, contentHash, viewOf } from "../files/index.js";

const MAX_DIFF_LENGTH = 4000;

/**
 * Call this after an edit and before its hooks. The returned function describes what the hooks did to the file, such
 * as formatting it. An agent that is shown the whole change may edit again without reading the file.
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
  if (!before || contentHash(before) !== known?.[path]) return undefined;

  return async () => {
    const after = await load();
    if (after?.equals(before)) return undefined;
    const diff = after && (await viewOf(path, before, after)).diff;
    if (!after || diff === undefined || diff.length > MAX_DIFF_LENGTH)
      return { text: `A hook then changed ${path}. Read it again before you edit it.` };
    return { text: `A hook then changed the file:\n${diff}`, known: { [path]: contentHash(after) } };
  };
}
