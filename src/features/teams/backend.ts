import type { Backend } from "../../protocol/team.js";
import type { Settings } from "../../kernel/setup/settings.js";

/** Settings are shared by the editor and the CLI, so `editor` means threads where there is no editor. */
export function chooseBackend(
  wanted: Settings["teammateBackend"],
  env: Record<string, string | undefined>,
  inEditor: boolean,
): Backend {
  if (wanted === "editor") return inEditor ? "editor" : "thread";
  if (wanted !== "auto") return wanted;
  if (inEditor) return "editor";
  if (env.TMUX) return "tmux";
  return env.TERM_PROGRAM === "iTerm.app" ? "iterm2" : "thread";
}
