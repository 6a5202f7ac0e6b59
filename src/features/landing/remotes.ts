/** Finds where a new branch is pushed and what it is merged into, and pushes it. */
import { messageOf } from "../../platform/errors.js";
import type { Git } from "../../platform/git/git.js";
import { tail } from "../../platform/text.js";
import { someOf } from "../../protocol/landing.js";
import type { PullRequestOptions } from "../../protocol/pull-request.js";
import { Refusal } from "./user-checkout.js";

const LIST_TIMEOUT_MS = 60_000;
const SHOWN_BYTES = 2000;
const HEADS = "refs/heads/";

export interface Remote {
  name: string;
  /** The address as git uses it, then as it is written, which differs under `insteadOf`. */
  urls: string[];
  /** The commit of each branch. */
  heads: Map<string, string>;
  defaultBranch?: string;
}

export interface Destination {
  pushTo: Remote;
  /** The remote that has `base`. It is another one for a user who pushes to a fork. */
  mergeInto: Remote;
  base: string;
}

/** Asks the remotes for their branches, so a missing login is reported before the check runs. */
export async function findDestination(
  git: Git,
  options: PullRequestOptions,
  signal: AbortSignal,
): Promise<Destination> {
  const names = (await git.text(["remote"])).split("\n").filter(Boolean);
  if (names.length === 0)
    throw new Refusal(
      "This repository has no remote to push to. Add one with `git remote add`, or land on a branch.",
    );
  const setting = (key: string): Promise<string> => git.text(["config", "--get", key], { tolerate: [1] });
  const current = await git.text(["branch", "--show-current"]);
  const [pushRemote, pushDefault, tracked, upstream] = await Promise.all([
    setting(`branch.${current}.pushRemote`),
    setting("remote.pushDefault"),
    setting(`branch.${current}.remote`),
    setting(`branch.${current}.merge`),
  ]);
  const usual = [pushRemote, pushDefault, tracked, "origin", names.length === 1 ? names[0] : undefined];
  const name = options.remote ?? usual.find((one) => one !== undefined && names.includes(one));
  if (name === undefined || !names.includes(name))
    throw new Refusal(
      `${name ? `There is no remote ${name}. ` : ""}Name the remote to push to: ${someOf(names, 20)}.`,
    );

  const pushTo = await readRemote(git, name, signal);
  const isFork = options.remote === undefined && tracked !== name && names.includes(tracked);
  const mergeInto = isFork ? await readRemote(git, tracked, signal) : pushTo;
  const { heads, defaultBranch } = mergeInto;
  if (options.base !== undefined && !heads.has(options.base))
    throw new Refusal(`${mergeInto.name} has no branch ${options.base} to merge into.`);
  const counterpart = tracked === mergeInto.name ? upstream.replace(HEADS, "") : undefined;
  const bases = [options.base, counterpart, current, defaultBranch, "main", "master"];
  return { pushTo, mergeInto, base: bases.find((one) => one && heads.has(one)) ?? (current || "main") };
}

async function readRemote(git: Git, name: string, signal: AbortSignal): Promise<Remote> {
  const limit = AbortSignal.any([signal, AbortSignal.timeout(LIST_TIMEOUT_MS)]);
  const listing = await git
    .text(["ls-remote", "--symref", "--", name, "HEAD", `${HEADS}*`], { asUser: true, signal: limit })
    .catch((error: unknown) => {
      signal.throwIfAborted();
      throw new Refusal(`${name} cannot be reached, so nothing was landed. ${explain(error)}`);
    });
  const heads = [...listing.matchAll(/^(\w+)\trefs\/heads\/(.*)$/gm)].map(
    ([, id = "", branch = ""]) => [branch, id] as const,
  );
  const urls = await Promise.all([
    git.text(["remote", "get-url", "--push", "--", name]),
    git.text(["config", "--get", `remote.${name}.url`], { tolerate: [1] }),
  ]);
  return {
    name,
    urls,
    heads: new Map(heads),
    defaultBranch: /^ref: refs\/heads\/(.*)\tHEAD$/m.exec(listing)?.[1],
  };
}

/** The subjects of the commits in HEAD that neither remote is known to have. */
export async function unpushedCommits(git: Git, { pushTo, mergeInto, base }: Destination): Promise<string[]> {
  const known = [
    ...[pushTo, mergeInto].map(({ name }) => `--remotes=${name}`),
    mergeInto.heads.get(base) ?? [],
  ].flat();
  const args = [
    "rev-list",
    "--no-commit-header",
    "--format=%s",
    "--ignore-missing",
    "HEAD",
    "--not",
    ...known,
    "--",
  ];
  return (await git.text(args)).split("\n").filter(Boolean);
}

/** Creates the branch on the remote, and never moves one that is there. Resolves to what the remote printed. */
export async function pushNewBranch(
  git: Git,
  remote: string,
  commit: string,
  branch: string,
  signal: AbortSignal,
): Promise<string> {
  // A lease on an empty value holds only while the remote has no such branch.
  const flags = [`--force-with-lease=${HEADS}${branch}:`, "--no-follow-tags"];
  try {
    return (
      await git.run(["push", ...flags, "--", remote, `${commit}:${HEADS}${branch}`], { asUser: true, signal })
    ).stderr;
  } catch (error) {
    if (signal.aborted)
      throw new Refusal(
        `The push was cancelled, so nothing was landed. ${remote} may have ${branch} already.`,
      );
    throw new Refusal(`The push to ${remote} failed, so nothing was landed. ${explain(error)}`);
  }
}

/** Git's message, without any password in an address. */
function explain(error: unknown): string {
  return tail(messageOf(error), SHOWN_BYTES).replace(/(\w:\/\/)[^\s/@]*@/g, "$1");
}
