const PACKAGE_TOOL =
  /^(npm|pnpm|yarn|bun|deno|lerna|rush|composer|bundle|pip[\d.]*|uv|poetry|pdm|pipenv|hatch|make|just)$/;
const CHANGING_VERB =
  /^(i|in|ci|it|cit|add|rm|r|un|remove|up|update|upgrade|dedupe|ddp|prune|rebuild|rb|link|ln|unlink|sync|fix|patch.*|approve-builds|.*install.*|bootstrap|setup|deps)$/;
const INSTALLER =
  /^(patch-package|electron-rebuild|pip-sync|virtualenv|ensurepip|(install|setup|bootstrap)[\w-]*\.(sh|ps1|py|[cm]?js))$/;
const FILE_CHANGER = /^(rm|mv|cp|tee|patch|touch|chmod|ln|-delete|remove-item|set-content)$/;
const EDITS_IN_PLACE = /\b(sed|perl)\s(.*\s)?(-[a-zA-Z]*i|--in-place)/;
const IN_DEPENDENCIES = /node_modules|site-packages|\b(vendor|\.yarn)[\\/]|\.(skein-)?venv\b/;
const REFUSED_WRITE = /Read-only file system|resource busy|Operation not permitted|\b(EROFS|EBUSY|EPERM)\b/i;

export function isDependencyPath(path: string): boolean {
  return IN_DEPENDENCIES.test(path);
}

/** Whether a command's output shows that the sandbox refused it a write to an installed package. */
export function showsRefusedWrite(output: string): boolean {
  return output.split("\n").some((line) => REFUSED_WRITE.test(line) && isDependencyPath(line));
}

/**
 * Whether a command line may write to installed packages. It errs towards yes, which only costs a copy. It is
 * no part of the gate: the sandbox is what stops a write that this does not foresee.
 */
export function mayChangeDependencies(line: string): boolean {
  if (/>\s*\S*(node_modules|site-packages)[\\/]/.test(line)) return true;
  return line.split(/[;&|\n()`]+/).some((command) => {
    const words = command
      .toLowerCase()
      .split(/[\s"']+/)
      .filter(Boolean);
    const names = words.map((word) => word.replace(/^.*[\\/]|\.(exe|cmd)$|@[\w.]+$/g, ""));
    if (names.some((name) => INSTALLER.test(name))) return true;
    if (names.includes("prisma") && names.some((name) => name === "generate" || name === "migrate"))
      return true;
    if (names.includes("git") && names.includes("clean")) return true;
    const changesFiles = names.some((name) => FILE_CHANGER.test(name)) || EDITS_IN_PLACE.test(command);
    if (changesFiles && isDependencyPath(command)) return true;
    const at = names.findIndex((name) => PACKAGE_TOOL.test(name));
    if (at < 0) return false;
    const rest = words.slice(at + 1).filter((word) => !word.startsWith("-"));
    // Yarn alone installs, and `uv run` brings the environment up to date first.
    if (names[at] === "yarn" && rest.length === 0) return true;
    return (names[at] === "uv" && rest.includes("run")) || rest.some((word) => CHANGING_VERB.test(word));
  });
}
