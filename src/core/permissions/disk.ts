/** What the gate needs to know of the file system. */
export interface Disk {
  /** Where a path leads, through every symlink. It need not exist. */
  realPath(path: string): Promise<string>;
  /** The names in a folder. Undefined for anything else. */
  list(path: string): Promise<string[] | undefined>;
}
