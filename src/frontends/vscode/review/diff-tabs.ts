/** Opens the editor's multi-file diff, and finds it again. */
import * as vscode from "vscode";
import { someOf, type Comparison, type FileChange } from "../../../protocol/landing.js";
import type { Review } from "../../../protocol/review.js";
import { Refusal } from "../window/reporter.js";
import { uriOf, type Revision, type Subject } from "./revisions.js";

/** The list of files in a multi-file diff is fixed, so the tab must be replaced when this no longer fits its review. */
export interface DiffTab {
  subject: Subject;
  /** The start of the title, which no other open review has. */
  name: string;
  title: string;
  listing: string;
}

export function tabFor(subject: Subject, name: string, { files, conflicts, leftOut }: Review): DiffTab {
  const names = (paths: string[]): string =>
    someOf(
      [...new Set(paths)].map((path) => path.replace(/.*\//, "")),
      2,
    );
  const [clashing, without] = [
    names(conflicts.flatMap(({ paths }) => paths)),
    names(Object.values(leftOut).flat()),
  ];
  const title = [name, clashing && `conflict in ${clashing}`, without && `without ${without}`]
    .filter(Boolean)
    .join(", ");
  const listing = JSON.stringify(
    files.map(({ path, from, status, added }) => [path, from, status, added === undefined]),
  );
  return { subject, name, title, listing };
}

/** The editor adds the number of files to the title. */
export function findTabs({ title }: Pick<DiffTab, "title">): vscode.Tab[] {
  const fits = ({ label, input }: vscode.Tab): boolean =>
    !(
      input instanceof vscode.TabInputText ||
      input instanceof vscode.TabInputTextDiff ||
      input instanceof vscode.TabInputWebview
    ) && label.replace(/ \(\D*\d+\D*\)$/, "") === title;
  return vscode.window.tabGroups.all.flatMap(({ tabs }) => tabs).filter(fits);
}

export async function closeTabs(tabs: vscode.Tab[]): Promise<void> {
  if (tabs.length > 0) await vscode.window.tabGroups.close(tabs, true);
}

/** `reveal` is a file to scroll to. */
export async function showFiles(
  title: string,
  files: readonly FileChange[],
  [before, after]: [Revision, Revision],
  reveal?: string,
): Promise<void> {
  if (files.length === 0) throw new Refusal("There is no difference to show.");
  const resources = files.map(({ path, from, status, added }) => {
    const binary = added === undefined && { asText: true as const };
    return {
      originalUri: status === "added" ? undefined : uriOf(from ?? path, { ...before, ...binary }),
      modifiedUri: status === "deleted" ? undefined : uriOf(path, { ...after, ...binary }),
    };
  });
  const modifiedUri = resources[files.findIndex(({ path }) => path === reveal)]?.modifiedUri;
  // The editor's own git extension uses this command. Unlike `vscode.changes`, it waits for the tab and can scroll.
  await vscode.commands.executeCommand("_workbench.openMultiDiffEditor", {
    title,
    resources,
    reveal: modifiedUri && { modifiedUri },
  });
}

export function showComparison(title: string, cwd: string, { base, tip, files }: Comparison): Promise<void> {
  return showFiles(title, files, [
    { cwd, commit: base },
    { cwd, commit: tip },
  ]);
}
