import { dirname } from "node:path";
import type { FileView } from "./confinement.js";

/** A path that the command sees in place of the host's. */
export interface Substitute {
  path: string;
  source: string;
}

/** What the mounts are planned from. All paths are real, and exist. */
interface MountInput extends Omit<FileView, "redacted"> {
  temporary: Substitute[];
  caches: Substitute[];
  redacted: Substitute[];
  /** Symbolic links to restore where a hidden folder contains them. */
  links: Substitute[];
}

type Kind = Exclude<keyof MountInput, "caches" | "links"> | "cache" | "link";

interface Mount extends Substitute {
  kind: Kind;
}

const VISIBLE = ["root", "cache", "allowRead", "allowWrite", "denyWrite"] as const;

/** For each kind of mount, the kinds that it has an effect inside. Elsewhere it is needless, or would reveal files. */
const APPLIES_INSIDE: Record<Kind, readonly (Kind | "root")[]> = {
  temporary: ["root"],
  cache: ["root", "allowRead", "temporary"],
  allowRead: ["temporary", "cache", "hidden"],
  link: ["temporary", "hidden"],
  hidden: VISIBLE,
  allowWrite: [...VISIBLE, "temporary", "hidden", "denyRead"],
  denyWrite: ["allowWrite", "cache"],
  redacted: VISIBLE,
  denyRead: [...VISIBLE, "redacted"],
};

const contains = (folder: string, path: string): boolean => `${path}/`.startsWith(`${folder}/`);

/** The mounts over a read-only root, each after those that contain it. At one path, the last decides. */
export function planMounts(input: MountInput): Mount[] {
  const substitutes = (kind: Kind, all: Substitute[]): Mount[] => all.map((one) => ({ ...one, kind }));
  const own = (kind: Kind, paths: string[]): Mount[] => paths.map((path) => ({ kind, path, source: path }));
  const isShown = (path: string): boolean =>
    !input.denyRead.some((denied) => contains(denied, path)) &&
    !input.temporary.some((one) => one.path === path);
  const wanted = [
    ...substitutes("temporary", input.temporary),
    ...own("allowRead", input.allowRead.filter(isShown)),
    ...substitutes("cache", input.caches),
    ...substitutes("link", input.links),
    ...own("hidden", input.hidden),
    ...own("allowWrite", input.allowWrite),
    ...own("denyWrite", input.denyWrite),
    ...substitutes("redacted", input.redacted),
    ...own("denyRead", input.denyRead),
  ].sort((a, b) => a.path.length - b.path.length);

  const mounts: Mount[] = [];
  for (const mount of wanted) {
    const around = mounts.findLast(({ path }) => contains(path, mount.path));
    if (!APPLIES_INSIDE[mount.kind].includes(around?.kind ?? "root")) continue;
    if (around?.kind === "temporary") {
      // A project may be under /tmp. The folders that lead to it must not be ones that a command can change.
      const first = foldersBetween(around.path, mount.path)[0];
      if (first) mounts.push({ kind: "hidden", path: first, source: first });
    }
    mounts.push(mount);
  }
  return mounts;
}

/** Bubblewrap's arguments for these mounts. `folders` tells which of their paths are folders. */
export function mountArguments(
  mounts: Mount[],
  { folders, emptyFile }: { folders: ReadonlySet<string>; emptyFile: string },
): string[] {
  const isEmptied = ({ kind, path }: Mount): boolean =>
    (kind === "hidden" || kind === "denyRead") &&
    (folders.has(path) || mounts.some((other) => other.path !== path && contains(path, other.path)));
  const argumentsOf = (mount: Mount): string[] => {
    const { kind, path, source } = mount;
    switch (kind) {
      case "temporary":
      case "cache":
        return ["--bind", source, path];
      case "allowWrite":
        return pinsIn(path, mounts)
          .flatMap((pin) => ["--ro-bind-try", pin, pin])
          .concat("--bind", source, path);
      case "allowRead":
      case "denyWrite":
      case "redacted":
        return ["--ro-bind-try", source, path];
      case "link":
        return ["--symlink", source, path];
      case "hidden":
      case "denyRead":
        // A device cannot be opened on such a mount, so a file that a rule hides gives "Permission denied".
        return isEmptied(mount)
          ? ["--tmpfs", path]
          : ["--ro-bind", kind === "hidden" ? emptyFile : "/dev/null", path];
    }
  };
  const isOnTop = (mount: Mount): boolean => mounts.findLast(({ path }) => path === mount.path) === mount;
  return [
    ...["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"],
    ...mounts.flatMap(argumentsOf),
    ...mounts.filter((one) => isEmptied(one) && isOnTop(one)).flatMap(({ path }) => ["--remount-ro", path]),
  ];
}

/**
 * The folders above a restricted path, which become mount points so that a command cannot rename one to escape the
 * rule. A mount point cannot be renamed even if a later mount covers it, and files still move freely across a covered
 * one.
 */
function pinsIn(writable: string, mounts: Mount[]): string[] {
  const restricted = mounts.filter(({ kind, path }) => kind !== "allowWrite" && contains(writable, path));
  return [...new Set(restricted.flatMap(({ path }) => foldersBetween(writable, path)))];
}

/** The folders strictly between `folder` and `path`, outermost first. */
function foldersBetween(folder: string, path: string): string[] {
  const parent = dirname(path);
  return parent.length > folder.length ? [...foldersBetween(folder, parent), parent] : [];
}
