import { listDefinitions, listFiles, listWorkflows } from "../../../app/index.js";
import type { Completion } from "../../../protocol/sidebar.js";
import { cached, completionsFor, contextFor } from "../../common/mentions.js";
import type { CurrentSession } from "./commands/current-session.js";
import { completeCommand } from "./commands/index.js";
import { readMentioned } from "./mentioned-files.js";

/** Returns the function that completes a word that starts with `@` or `/`. */
export function completer(current: CurrentSession): (word: string) => Promise<Completion[]> {
  const readSetup = cached(() => current.readSetup());
  const findFiles = cached(() => listFiles(current.options));
  const readWorkflows = cached(async () => listWorkflows(await readSetup()));
  return async (word) => {
    const setup = await readSetup();
    const { workflows } = word.startsWith("/") ? await readWorkflows() : {};
    const sources = {
      skills: setup.skills,
      workflows,
      definitions: listDefinitions(setup),
      findFiles,
      cwd: current.options.cwd,
    };
    return [...completeCommand(word), ...(await completionsFor(word, sources))];
  };
}

/** What the model gets for the files and agents that a message mentions. */
export function expandMentions(text: string, current: CurrentSession): Promise<string[]> {
  const { deny } = current.session?.tree ?? current.options;
  return contextFor(
    text,
    async () => listDefinitions(await current.readSetup()),
    (path) => readMentioned({ ...current.options, deny }, path),
  );
}
