import * as vscode from "vscode";
import { builtInProvider } from "../../../kernel/setup/providers.js";
import type { ModelStatus } from "../../../protocol/models.js";
import type { Project } from "../window/project.js";
import { showConfirmation } from "../window/reporter.js";
import { readModelStatus } from "../session/model-status.js";

const TITLE = "Skein: Set API Key";
/** How each provider's keys begin. */
const PREFIXES = {
  anthropic: /^sk-ant-/,
  openrouter: /^sk-or-/,
  openai: /^sk-(proj|svcacct|admin)-/,
  gemini: /^AIza/,
  xai: /^xai-/,
};
/** Several providers' keys look like this. */
const AMBIGUOUS = /^sk-|^[a-z\d]{32}$/i;

const titleOf = (provider: string): string => builtInProvider(provider)?.title ?? provider;

/** Asks for a key and stores it. Resolves to its provider, or to undefined if the user cancels. */
export async function setApiKey(project: Project, named?: string): Promise<string | undefined> {
  const whose =
    named === undefined
      ? "A key for Anthropic, OpenAI, Gemini, OpenRouter, your gateway or another provider."
      : `Your key for ${titleOf(named)}.`;
  const typed = await vscode.window.showInputBox({
    title: TITLE,
    prompt: `${whose} It is kept in the editor's secret storage.`,
    password: true,
    ignoreFocusOut: true,
    validateInput: (text) =>
      /^[!-~]+$/.test(text.trim()) ? undefined : "Paste the key alone, with no spaces.",
  });
  if (typed === undefined) return undefined;
  const key = typed.trim();
  const status = await readModelStatus(project, project.folder);
  const provider = ownerOf(key, status, named) ?? (await askWhose(status.keyed, named ?? status.provider));
  if (provider === undefined) return undefined;
  await project.keys.set(provider, key);
  showConfirmation(`Skein's key is saved for ${titleOf(provider)}`);
  return provider;
}

/** Undefined if the user must say, because a key that is saved under the wrong provider would be sent to it. */
function ownerOf(key: string, status: ModelStatus, named: string | undefined): string | undefined {
  const maker = Object.entries(PREFIXES).find(([, prefix]) => prefix.test(key))?.[0];
  const expected = named ?? status.provider;
  if (maker === expected) return maker;
  // A gateway may take any provider's key.
  if (maker !== undefined) return named === undefined && !status.hasOwnAddress ? maker : undefined;
  if (named !== undefined) return named;
  const isLikely = status.hasOwnAddress || !AMBIGUOUS.test(key);
  return isLikely && status.keyed.includes(expected) ? expected : undefined;
}

async function askWhose(providers: string[], likeliest?: string, title = TITLE): Promise<string | undefined> {
  const items = providers
    .toSorted((a, b) => Number(b === likeliest) - Number(a === likeliest))
    .map((name) => ({ label: titleOf(name), description: name }));
  const options = { title, placeHolder: "Which provider's key?", ignoreFocusOut: true };
  return (await vscode.window.showQuickPick(items, options))?.description;
}

export async function removeApiKey(project: Project): Promise<void> {
  const stored = Object.keys(await project.keys.all());
  if (stored.length === 0) return showConfirmation("Skein has no stored key");
  const provider = stored.length > 1 ? await askWhose(stored, undefined, "Skein: Remove API Key") : stored[0];
  if (provider === undefined) return;
  await project.keys.set(provider, undefined);
  showConfirmation(`Skein's key is removed for ${titleOf(provider)}`);
}
