export interface Entry {
  name: string;
  kind: "file" | "folder" | "link";
}

/** What the gate needs to know of the file system. */
export interface Disk {
  /** Where a path leads, through every symlink. It need not exist. */
  realPath(path: string): Promise<string>;
  /** What is in a folder. Undefined for anything else. */
  list(path: string): Promise<Entry[] | undefined>;
  exists(path: string): Promise<boolean>;
}

/** `changed` files differ from the last commit, `present` ones could be committed, and `ever` adds all history. */
export type GitScope = "changed" | "present" | "ever";

/** Absolute paths of files in the repository that holds `folder`. Undefined if git cannot list them in time. */
export type ListGitFiles = (folder: string, scope: GitScope) => Promise<string[] | undefined>;
