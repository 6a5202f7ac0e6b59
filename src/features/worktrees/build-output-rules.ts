/** Decides which ignored files are build output that a worktree needs, and when a change has outdated them. */
import { posix } from "node:path";

/** Caches, reports, logs, and the state of editors and other tools. */
const NOT_OUTPUT =
  /^(\.?(te?mp|cache|logs?)|.*[._-]cache|__pycache__|node_modules|coverage|htmlcov|test-results|playwright-report|storybook-static|target|obj|DerivedData|\.(git|hg|svn|idea|vscode.*|history|claude|skein.*|cursor|next|turbo|nx|vite|output|vercel|netlify|wrangler|serverless|terraform|gradle|tox|nox|direnv|nyc_output|pnpm-store|angular|aws|ssh|DS_Store))$/;
/** Compilers trust these files over what is on disk, and would skip work that the worktree needs. */
const BUILD_STATE = /\.(tsbuildinfo|pyc|log|pid|o|d)$/;
/** A folder with one of these is a cache, another repository, or a build that is tied to the checkout's path. */
const FOREIGN_MARK = /^(CACHEDIR\.TAG|CMakeCache\.txt|build\.ninja|\.git|pyvenv\.cfg|conda-meta)$/;
const OUTPUT_FOLDER = /^(dist|build|lib|out|gen|_|.*generated.*|.*\.egg-info|\.svelte-kit)$/i;
const CODE =
  /\.([cm]?[jt]sx?|vue|svelte|css|wasm|node|pyi?|pyd|so(\.\d+)*|dylib|dll|go|rs|java|kt|dart|rb|php|[ch](pp)?)$/;
const ALWAYS_SECRET =
  /^\.env|\.env$|^\.(npmrc|netrc|pypirc|dev\.vars)$|^id_[a-z\d]+$|\.(pem|key|p12|pfx|jks|keystore|tfstate|tfvars|sqlite3?|db)$/i;
const SECRET_WORD = /secret|credential|password|token|api.?key|service.?account/i;
/** A hand-written file that is ignored usually holds one machine's settings, and often its passwords. */
const LOCAL_SETTINGS = /(^|[._-])(local|private|env|keys?)[._-]|config|settings/i;
/** The rest of `.next` is a cache, but `next-env.d.ts` imports these. */
const NEXT_TYPES = ["types", "dev/types"];

/** The ignored paths that may be build output. A folder is given with a slash at its end, and returned without. */
export function outputCandidates(ignored: readonly string[]): string[] {
  // Git lists both a folder and its contents if the folder is not ignored itself, but all that it holds is.
  const parents = new Set(ignored.map((path) => `${posix.dirname(path)}/`));
  const caches = ignored.filter((path) => parents.has(path) && NOT_OUTPUT.test(posix.basename(path)));
  return ignored.flatMap((listed) => {
    if (parents.has(listed) || caches.some((cache) => listed.startsWith(cache))) return [];
    const path = listed.replace(/\/$/, "");
    const name = posix.basename(path);
    const isFolder = path !== listed;
    if (isFolder && name === ".next") return NEXT_TYPES.map((types) => `${path}/${types}`);
    if (NOT_OUTPUT.test(name) || BUILD_STATE.test(name) || ALWAYS_SECRET.test(name)) return [];
    if (isFolder) return SECRET_WORD.test(name) ? [] : [path];
    const isInOutput = OUTPUT_FOLDER.test(posix.basename(posix.dirname(path)));
    if (/\.d\.ts$|generated|\.gen\.|_pb2|(^|\/)\.pnp\.|\.yarn\/install-state/i.test(path)) return [path];
    if (SECRET_WORD.test(name) || LOCAL_SETTINGS.test(name)) return [];
    return isInOutput || CODE.test(name) ? [path] : [];
  });
}

/** Whether to copy something that was found inside a candidate folder. */
export function belongsInOutput(name: string): boolean {
  if (/^(\.?cache|__pycache__|node_modules)$/.test(name) || BUILD_STATE.test(name)) return false;
  return CODE.test(name) || !(ALWAYS_SECRET.test(name) || (SECRET_WORD.test(name) && name.includes(".")));
}

export function isForeignMark(name: string): boolean {
  return FOREIGN_MARK.test(name);
}

/** Whether a candidate folder is build output, by its name or by the code in it. Any other is taken for data. */
export function isOutputFolder(path: string, files: readonly string[]): boolean {
  return OUTPUT_FOLDER.test(posix.basename(path)) || files.some((file) => CODE.test(file));
}

export function isUnderFolder(folder: string, path: string): boolean {
  return folder === "." || `${path}/`.startsWith(`${folder}/`);
}

/** A package whose entry points are in copied build output. Paths are from the top of the worktree. */
export interface BuiltPackage {
  folder: string;
  name: string | undefined;
  needs: string[];
  outputs: string[];
  canBuild: boolean;
}

const NOT_SOURCE = /\.(md|txt)$|\.(test|spec)\.\w+$|(^|\/)(tests?|__tests__|docs|\.github)\//;

/** The packages that the changed files outdate, each after those that it needs. A bundle may hold what it needs. */
export function outdatedPackages(
  packages: readonly BuiltPackage[],
  changed: readonly string[],
): BuiltPackage[] {
  const ordered = new Set<BuiltPackage>();
  const seen = new Set<BuiltPackage>();
  const visit = (one: BuiltPackage): boolean => {
    if (seen.has(one)) return ordered.has(one);
    seen.add(one);
    const needed = packages.filter(({ name }) => name !== undefined && one.needs.includes(name)).map(visit);
    const isSource = (path: string): boolean =>
      isUnderFolder(one.folder, path) && !NOT_SOURCE.test(posix.relative(one.folder, path));
    if (needed.includes(true) || changed.some(isSource)) ordered.add(one);
    return ordered.has(one);
  };
  packages.forEach(visit);
  return [...ordered];
}

/** Kinds of source file, and the files that are built from them. */
const BUILT_FROM: [source: RegExp, output: RegExp][] = [
  [/\.(c|cc|cpp|h|hpp|pyx|pxd|rs|zig)$/, /\.(so|pyd|node|dylib|dll|wasm)$/],
  [/\.proto$/, /(_pb2?|\.pb)[._][\w.]+$/],
  [/\.prisma$/, /\.prisma$|\/prismaNamespace\.ts$/],
];

/** A file among `outputs` that was built from a changed file, as far as their names tell. */
export function outdatedFile(outputs: readonly string[], source: string): string | undefined {
  const kind = BUILT_FROM.find(([sources]) => sources.test(source))?.[1];
  const twin = /\.tsx?$/.test(source) ? source.replace(/\.tsx?$/, ".js") : undefined;
  return outputs.find((path) => path === twin || kind?.test(path));
}
