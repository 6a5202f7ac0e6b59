import { readFile, stat } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { governs, type CompiledRule } from "../../kernel/permissions/rules.js";
import type { Environment } from "../../platform/environment.js";
import { isInside } from "../../platform/paths.js";
import type { Address, FileView } from "../../platform/sandbox/confinement.js";

/** Credential paths in the home folder. Claude Code's transcripts are included, as they show the files it has read. */
const LOGINS = [
  ...[".ssh", ".gnupg", ".netrc", ".git-credentials", ".password-store", ".pgpass", ".vault-token"],
  ...[".aws", ".azure", ".kube", ".oci", ".docker/config.json", ".terraform.d/credentials.tfrc.json"],
  ...[".pypirc", ".gem/credentials", ".cargo/credentials", ".cargo/credentials.toml"],
  ...[".cache/huggingface/token", ".local/share/keyrings", "Library/Keychains"],
  ...[".claude.json", ".claude/.credentials.json", ".claude/projects", ".codex/auth.json"],
  ...[".gemini/oauth_creds.json", ".local/share/opencode/auth.json"],
];
const LOGINS_IN_CONFIG = [
  "gcloud",
  "gh",
  "glab-cli",
  "git/credentials",
  "containers/auth.json",
  "pnpm/auth.ini",
];
const LOGIN_VARIABLES = [
  "AWS_SHARED_CREDENTIALS_FILE",
  "GOOGLE_APPLICATION_CREDENTIALS",
  "KUBECONFIG",
  "NETRC",
];

/** These hold a registry's address as well as its login. */
const REGISTRY_FILES = [".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".pip/pip.conf"];
const REGISTRY_FILES_IN_CONFIG = ["pnpm/rc", "pip/pip.conf", "uv/uv.toml"];
const REGISTRY_VARIABLES = /registry|^(pip|uv)_.*index|^GOPROXY$/i;

const SECRET_LINE =
  /^.*(_auth|_password|authToken|authIdent|\btoken|\bpassword|^\s*key)(\[\])?"?\s*[=:"].*$/gim;
const MAX_FILE_BYTES = 1024 * 1024;
const MAX_FORWARDED = 16;

export function userNpmrc(env: Environment, home: string): string {
  return env.npm_config_userconfig || env.NPM_CONFIG_USERCONFIG || join(home, ".npmrc");
}

/** A package manager's settings without their tokens and passwords. */
function withoutLogins(text: string): string {
  return text.replace(SECRET_LINE, "").replace(/(:\/\/)[^\s/]*@/g, "$1");
}

export interface RegistryFile {
  path: string;
  text: string;
}

/** The user's settings for package managers. */
export function readRegistryFiles(env: Environment, home: string): Promise<RegistryFile[]> {
  return readFiles([userNpmrc(env, home), ...placesOf(env, home, REGISTRY_FILES, REGISTRY_FILES_IN_CONFIG)]);
}

/** Reads the files that exist. Anything else is skipped, since a command could put a pipe there to block the read. */
export async function readFiles(paths: string[]): Promise<RegistryFile[]> {
  const read = async (path: string): Promise<RegistryFile[]> => {
    const found = await stat(path);
    return found.isFile() && found.size < MAX_FILE_BYTES
      ? [{ path, text: await readFile(path, "utf8") }]
      : [];
  };
  return (await Promise.all(paths.map((path) => read(path).catch(() => [])))).flat();
}

/** The well-known credential files, except those that an allow rule matches. */
export function credentialsToHide(
  registryFiles: RegistryFile[],
  rules: CompiledRule[],
  env: Environment,
  home: string,
): Pick<FileView, "hidden" | "redacted" | "allowRead"> {
  const granted = rules.flatMap(
    (rule) => (rule.effect === "allow" && governs(rule, "read") && rule.path) || [],
  );
  const isHidden = (path: string): boolean => !granted.some((pattern) => pattern.matches(path));
  const named = LOGIN_VARIABLES.flatMap((name) => env[name] ?? []).filter((path) => isAbsolute(path));
  const hidden = [...placesOf(env, home, LOGINS, LOGINS_IN_CONFIG), ...named].filter(isHidden);
  return {
    hidden,
    redacted: registryFiles
      .filter(({ path, text }) => isHidden(path) && withoutLogins(text) !== text)
      .map(({ path, text }) => ({ path, text: withoutLogins(text) })),
    allowRead: granted
      .flatMap(({ roots, glob }) => (glob === undefined ? roots : []))
      .filter((path) => hidden.some((folder) => isInside(folder, path))),
  };
}

/** Finds the localhost addresses with a port in these files, in the registry variables, and in `named`. */
export function loopbackServers(files: RegistryFile[], env: Environment, named: string[]): Address[] {
  const lines = files
    .flatMap(({ text }) => text.split("\n"))
    .filter((line) => !/^\s*[#;]|proxy\W*[=:]/i.test(line));
  const variables = Object.entries(env).flatMap(
    ([name, value]) => (REGISTRY_VARIABLES.test(name) && value) || [],
  );
  const found = [...named, ...variables, ...lines]
    .join("\n")
    .matchAll(/(?<![\w.-])(localhost|127\.0\.0\.1):(\d+)/g);
  return [...found]
    .map(([, host = "", port]) => ({ host, port: Number(port) }))
    .filter(({ port }, at, all) => all.findIndex((other) => other.port === port) === at)
    .slice(0, MAX_FORWARDED);
}

/** The proxy in the user's npm settings, which is the fallback when no other proxy is configured. */
export async function npmProxy(env: Environment, home: string): Promise<string | undefined> {
  const [npmrc] = await readFiles([userNpmrc(env, home)]);
  return /^\s*(?:https-)?proxy\s*=\s*"?(https?:[^\s"]+)/m.exec(npmrc?.text ?? "")?.[1];
}

function placesOf(env: Environment, home: string, inHome: string[], inConfig: string[]): string[] {
  const config = env.XDG_CONFIG_HOME || join(home, ".config");
  return [...inHome.map((name) => join(home, name)), ...inConfig.map((name) => join(config, name))];
}
