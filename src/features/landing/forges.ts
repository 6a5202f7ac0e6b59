/** Opens a pull request with the user's own `gh` or `glab`, which signs in by its own means. */
import { stripVTControlCharacters } from "node:util";
import { abortable } from "../../platform/async.js";
import { codeOf, messageOf } from "../../platform/errors.js";
import { startGroup, type Launch } from "../../platform/process/process-group.js";
import { oneLine } from "../../platform/text.js";
import type { PullRequestResult } from "../../protocol/pull-request.js";
import type { Destination, Remote } from "./remotes.js";

const TIMEOUT_MS = 120_000;

/** A repository on a forge. `path` is OWNER/NAME, and on GitLab may have more groups. */
interface Address {
  origin: string;
  host: string;
  path: string;
}

interface Request {
  branch: string;
  base: string;
  title: string;
  body: string;
  draft?: boolean;
  /** The repository to merge into. Without one, the program finds it from the git remotes. */
  target?: Address;
  /** The repository that has the branch, if that is another one. */
  fork?: Address;
}

interface Forge {
  program: string;
  hosts: RegExp;
  /** The environment variable with which the user names a host of their own. */
  hostVariable: string;
  create(request: Request): { args: string[]; input?: string };
  /** The page on which the user opens the pull request by hand. */
  page(request: Request, target: Address): string;
}

const headOf = ({ branch, fork }: Request): string =>
  fork ? `${fork.path.split("/")[0]}:${branch}` : branch;
const inPath = (name: string): string => encodeURIComponent(name).replace(/%2F|%3A/g, decodeURIComponent);

/** Each value is joined to its flag, so that text which starts with a dash cannot be read as a flag. */
const FORGES: Forge[] = [
  {
    program: "gh",
    hosts: /github|\.ghe\.com$/,
    hostVariable: "GH_HOST",
    create: (request) => ({
      args: [
        ...["pr", "create", `--base=${request.base}`, `--head=${headOf(request)}`],
        ...[`--title=${request.title}`, "--body-file=-"],
        ...(request.draft ? ["--draft"] : []),
        ...(request.target ? [`--repo=${request.target.host}/${request.target.path}`] : []),
      ],
      input: request.body,
    }),
    page: (request, { origin, path }) =>
      `${origin}/${path}/compare/${inPath(request.base)}...${inPath(headOf(request))}?expand=1`,
  },
  {
    program: "glab",
    hosts: /gitlab/,
    hostVariable: "GITLAB_HOST",
    create: ({ branch, base, title, body, draft, target, fork }) => ({
      args: [
        ...["mr", "create", "--yes", `--target-branch=${base}`, `--source-branch=${branch}`],
        ...[`--title=${title}`, `--description=${body}`],
        ...(draft ? ["--draft"] : []),
        ...(target ? [`--repo=${target.origin}/${target.path}`] : []),
        ...(target ? [`--head=${(fork ?? target).origin}/${(fork ?? target).path}`] : []),
      ],
    }),
    page({ branch, base, fork }, target) {
      const { origin, path } = fork ?? target;
      const query = { "merge_request[source_branch]": branch, "merge_request[target_branch]": base };
      return `${origin}/${path}/-/merge_requests/new?${new URLSearchParams(query).toString()}`;
    },
  },
];

/** The web address of a git remote, without any password. Undefined for a local path, or an SSH alias with no domain. */
export function addressOf(remoteUrl: string): Address | undefined {
  const text = remoteUrl.includes("://") ? remoteUrl : remoteUrl.replace(/^([^/:]{2,}):\/?/, "ssh://$1/");
  if (!URL.canParse(text)) return undefined;
  const url = new URL(text);
  const path = url.pathname.replace(/^\/|(\.git)?\/*$/g, "");
  const isWeb = /^https?:$/.test(url.protocol);
  if (!path.includes("/") || !(isWeb || url.hostname.includes("."))) return undefined;
  if (isWeb) return { origin: url.origin, host: url.host, path };
  // Both forges have a second host for SSH, and users add a suffix to choose between their keys.
  const host = url.hostname
    .toLowerCase()
    .replace(/^(?:ssh\.|altssh\.)?(git(?:hub|lab)\.com)(?:[-_].*)?$/, "$1");
  return { origin: `https://${host}`, host, path };
}

type Runner = Omit<Launch, "file" | "args"> & { signal: AbortSignal };

/** Never rejects, since the branch is pushed by now. `printed` is what the remote said to the push. */
export async function openPullRequest(
  runner: Runner,
  { pushTo, mergeInto, base }: Destination,
  text: Pick<Request, "branch" | "title" | "body" | "draft">,
  printed: string,
): Promise<Pick<PullRequestResult, "isOpen" | "url" | "problem">> {
  const addressOfRemote = ({ urls }: Remote): Address | undefined => urls.map(addressOf).find(Boolean);
  const target = addressOfRemote(mergeInto);
  const source = addressOfRemote(pushTo);
  const request = { ...text, base, target, fork: source?.path === target?.path ? undefined : source };
  const named =
    target &&
    FORGES.find(
      ({ hosts, hostVariable }) =>
        hosts.test(target.host) || runner.env[hostVariable]?.replace(/^https?:\/\/|\/$/g, "") === target.host,
    );
  const failed = (problem: string, forge = named): Pick<PullRequestResult, "isOpen" | "url" | "problem"> => ({
    isOpen: false,
    problem,
    // Most forges answer a push with the address at which to open a pull request.
    url: forge && target ? forge.page(request, target) : /^remote:.*?(https?:\/\/\S+)/m.exec(printed)?.[1],
  });

  const problems: string[] = [];
  for (const forge of named ? [named] : FORGES) {
    const { program } = forge;
    try {
      // A program must not be pointed at a host that it does not know, since it may send its token there.
      const status =
        target && !named && (await run(runner, program, ["auth", "status", `--hostname=${target.host}`]));
      if (status && status.exitCode !== 0) {
        problems.push(`${program} is not signed in to ${target.host}.`);
        continue;
      }
      const { args, input } = forge.create(request);
      const { exitCode, stdout, stderr } = await run(runner, program, args, input);
      if (exitCode === 0) return { isOpen: true, url: stdout.match(/https?:\/\/\S+/g)?.at(-1) };
      problems.push(`${program} failed: ${oneLine(stderr || stdout, 600).replace(/\.?$/, ".")}`);
      if (target) return failed(problems.slice(-1).join(), forge);
    } catch (error) {
      const isMissing = error instanceof Error && codeOf(error.cause) === "ENOENT";
      if (!isMissing) return failed(`${program} did not finish. ${messageOf(error)}`, forge);
    }
  }
  return failed(
    problems.join(" ") ||
      (named ? `${named.program} is not installed.` : "neither gh nor glab is installed."),
  );
}

async function run(
  { signal, ...launch }: Runner,
  file: string,
  args: string[],
  input = "",
): Promise<{ exitCode: number; stdout: string; stderr: string }> {
  const limit = AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]);
  limit.throwIfAborted();
  const group = await startGroup({ ...launch, file, args });
  const printed = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const)
    group[name].setEncoding("utf8").on("data", (text: string) => (printed[name] += text));
  group.stdin.end(input);
  try {
    const exitCode = await abortable(group.exited, limit);
    return {
      exitCode,
      stdout: stripVTControlCharacters(printed.stdout),
      stderr: stripVTControlCharacters(printed.stderr),
    };
  } finally {
    await group.end();
  }
}
