import { join, parse, relative, resolve, sep } from "node:path";
import ignore from "ignore";
import { ignoresCase, isInside } from "../../platform/paths.js";
import type { Disk } from "./operations.js";

/** A gitignore pattern, split into the folder or file that it is fixed to and the glob below that. */
export interface PathPattern {
  /** The folder or file that the pattern starts from, both as written and with symlinks resolved. */
  roots: string[];
  /** If there is no glob, the pattern matches the root and everything below it. */
  glob?: string;
  /** The pattern starts with `//` and a wildcard, so on Windows it applies to every drive and network share. */
  onEveryDrive: boolean;
  matches(path: string): boolean;
}

export interface Anchors {
  cwd: string;
  home: string;
  /** The project of the settings file that the rule is from. */
  base: string;
}

/**
 * Detects a pattern like `secrets/**`. It restricts a folder of that name at any depth, but allows only the top one.
 */
export const namesOneFolder = (pattern: string): boolean =>
  /^(?!(\.\.?|~|\*\*|[a-zA-Z]:)\/)[^/]+\/\*\*$/.test(pattern);

function anchor(
  pattern: string,
  { cwd, home, base }: Anchors,
  restricts: boolean,
): { from: string; rest: string } {
  const drive = process.platform === "win32" ? /^(?:\/\/([a-z])|([a-z]):)\/(.*)/i.exec(pattern) : null;
  if (drive) return { from: `${drive[1] ?? drive[2]}:\\`, rest: drive[3] ?? "" };
  if (pattern.startsWith("//")) return { from: resolve("/"), rest: pattern.slice(2) };
  if (/^~(\/|$)/.test(pattern)) return { from: home, rest: pattern.slice(2) };
  if (pattern.startsWith("/")) return { from: base, rest: pattern.slice(1) };
  if (restricts && namesOneFolder(pattern)) {
    // A literal folder name also matches the folder itself, so searching it is refused and the sandbox hides all of it.
    const name = pattern.slice(0, -3);
    return { from: cwd, rest: `**/${/[*?[]/.test(name) ? pattern : name}` };
  }
  const atAnyDepth = !/\/.|^\.\.?\/?$/.test(pattern);
  return { from: cwd, rest: atAnyDepth ? `**/${pattern}` : pattern };
}

/** Linux can have a file system that ignores case too, such as a Windows drive under WSL. */
async function folderIgnoresCase(folder: string, disk: Pick<Disk, "exists">): Promise<boolean> {
  const other = folder.replace(/[a-z](?=[^a-z]*$)/i, (last) =>
    last < "a" ? last.toLowerCase() : last.toUpperCase(),
  );
  return ignoresCase() || (other !== folder && disk.exists(other));
}

/** Compiles a path pattern. A deny or ask rule (`restricts`) matches broadly, and an allow rule narrowly. */
export async function compilePath(
  pattern: string,
  anchors: Anchors,
  restricts: boolean,
  disk: Pick<Disk, "realPath" | "exists">,
): Promise<PathPattern> {
  const { from, rest } = anchor(pattern, anchors, restricts);
  const segments = rest.split("/");
  const firstGlob = segments.findIndex((segment) => /[*?[\\]/.test(segment));
  const fixed = firstGlob < 0 ? segments : segments.slice(0, firstGlob);
  const below = segments.slice(fixed.length).join("/");
  const glob = below === "" || below === "**" ? undefined : `/${below}`;

  // An allow rule must not reach outside the project through a symlink.
  const followsLinks = restricts || /^(\/\/|~)/.test(pattern);
  const written = join(await disk.realPath(from), ...fixed);
  const places = [written, followsLinks ? await disk.realPath(written) : written];
  // An accented letter can be stored as one code point (NFC) or two (NFD), and both forms look the same.
  const forms = (path: string): string[] =>
    restricts ? [path, path.normalize("NFC"), path.normalize("NFD")] : [path];
  const roots = [...new Set(places.flatMap(forms))];

  const ignorecase = restricts && (await folderIgnoresCase(anchors.cwd, disk));
  const fold = (path: string): string =>
    restricts ? (ignorecase ? path.toLowerCase() : path).normalize("NFC") : path;
  const matcher =
    glob === undefined ? undefined : ignore({ ignorecase, allowRelativePaths: true }).add([fold(glob)]);
  const matchesFrom = (root: string, path: string): boolean => {
    if (!isInside(root, path)) return false;
    return !matcher || (root !== path && matcher.ignores(relative(root, path).replaceAll(sep, "/")));
  };
  const onEveryDrive = pattern.startsWith("//*");
  const matches = (path: string): boolean =>
    (onEveryDrive ? [parse(path).root] : roots).some((root) => matchesFrom(fold(root), fold(path)));
  return { roots, glob, onEveryDrive, matches };
}

/** Whether the pattern could match something in this folder. */
export function reachesInto({ roots, glob, onEveryDrive }: PathPattern, folder: string): boolean {
  const goesDeep = glob !== undefined && glob.lastIndexOf("/") > 0;
  const starts = onEveryDrive ? [parse(folder).root] : roots;
  return starts.some((root) => isInside(folder, root) || (goesDeep && isInside(root, folder)));
}

/** The pattern for this one path. */
export function patternFor(path: string, cwd: string): string {
  // Parsing a rule trims trailing whitespace, so it is escaped here. Otherwise the rule would name another file.
  const escape = (text: string): string =>
    text
      .replaceAll(sep, "/")
      .replace(/[*?[\]\\]/g, "\\$&")
      .replace(/\s$/, "[$&]");
  if (isInside(cwd, path)) return `./${escape(relative(cwd, path))}`;
  return `/${escape(path.replace(/^([a-z]):/i, "/$1"))}`;
}
