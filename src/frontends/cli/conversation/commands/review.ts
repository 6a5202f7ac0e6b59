/** The commands that review, land and take back work. */
import {
  compareCheckpoint,
  nextUndo,
  patchOf,
  planPullRequest,
  reviewBranches,
  runInstall,
  suggestCheck,
} from "../../../../app/index.js";
import { UsageError } from "../../../../platform/errors.js";
import { plural } from "../../../../protocol/format.js";
import {
  describeInstalls,
  describeOutcome,
  hasSucceeded,
  leftBehindBy,
  someOf,
  type Comparison,
  type Install,
  type LandingRequest,
} from "../../../../protocol/landing.js";
import { describePullRequestPlan } from "../../../../protocol/pull-request.js";
import {
  choiceOfWork,
  describeReview,
  describeUndo,
  unlandedWork,
  type UnlandedWork,
} from "../../../../protocol/review.js";
import { labelOfId } from "../../../../protocol/tree.js";
import { localTime } from "../../screen/layout.js";
import { sanitize } from "../../screen/sanitize.js";
import { breakLines, paragraph, type Look } from "../ui/text.js";
import { drawFiles, drawPatch } from "../views/diff.js";
import type { CommandHost, SlashCommand } from "./command.js";

const SHOWN_OUTPUT_LINES = 40;

/** The finished work of the named agents or branches, or of the agent on screen, or else all of it. */
function workFor({ current: { tree }, shown }: CommandHost, names: string): UnlandedWork[] {
  const all = unlandedWork(tree);
  const named = (name: string): UnlandedWork[] => {
    const found = all.filter((work) =>
      [work.branch, work.agentId, labelOfId(tree, work.agentId)].includes(name),
    );
    if (found.length > 0) return found;
    throw new UsageError(
      `${name} has no unlanded work. These have: ${someOf(all.map(({ branch }) => branch)) || "none"}.`,
    );
  };
  const isOneLabel = all.some((work) => labelOfId(tree, work.agentId) === names);
  const own = all.filter(({ agentId }) => agentId === shown);
  const wanted = names
    ? (isOneLabel ? [names] : names.split(/\s+/)).flatMap(named)
    : own.length > 0
      ? own
      : // Attempts at one task do not land together, so one must be named.
        all.filter(({ agentId }) => !tree.landing.alternatives?.[agentId]);
  const ready = wanted.filter(({ isReady }) => isReady);
  const busy = wanted.filter(({ isReady }) => !isReady).map((work) => labelOfId(tree, work.agentId));
  if (busy.length > 0 && (names || ready.length === 0))
    throw new UsageError(
      `${someOf(busy)} ${busy.length > 1 ? "are" : "is"} still at work. Wait, or /stop it first.`,
    );
  return ready;
}

function drawSummary({ files }: Comparison, warnings: string[], look: Look): string[] {
  return [...warnings.flatMap((text) => paragraph(text, look, "yellow")), ...drawFiles(files, look)];
}

async function showDiff(
  host: CommandHost,
  title: string,
  comparison: Comparison,
  warnings: string[],
): Promise<void> {
  const patch = await patchOf(host.project, comparison);
  const draw = (look: Look): string[][] => [
    [...paragraph(title, look, "bold"), "", ...drawSummary(comparison, warnings, look), ""],
    ...(patch ? drawPatch(patch, look) : []),
  ];
  await host.page({ title: plural(comparison.files.length, "file"), section: "file", draw });
}

async function diff(host: CommandHost, names: string): Promise<void> {
  const branches = workFor(host, names).map(({ branch }) => branch);
  if (branches.length > 0) {
    const review = await reviewBranches(host.project, { branches });
    return showDiff(host, `What would land from ${someOf(branches)}`, review, describeReview(review));
  }
  const [first] = host.current.tree.landing.checkpoints;
  const changes = first && (await compareCheckpoint(host.project, first.commit));
  if (changes?.files.length) return showDiff(host, "Your files, since this session began", changes, []);
  host.say('This session has changed nothing. "skein diff" shows the unlanded work of other sessions.');
}

async function pickBranches(host: CommandHost, names: string): Promise<string[] | undefined> {
  const { tree } = host.current;
  const works = workFor(host, names);
  if (works.length === 0)
    throw new UsageError(
      'No agent of this session has work to land. "skein worktrees" lists that of other sessions.',
    );
  if (works.length === 1 || names) return works.map(({ branch }) => branch);
  const choices = works.map((work, index) => ({
    ...choiceOfWork(tree, work),
    key: index < 9 ? String(index + 1) : "",
    value: work.branch,
  }));
  const picked = choices.filter((choice) => choice.picked).map(({ value }) => value);
  return host.dialogs.chooseMany({ title: "Whose work?" }, choices, picked);
}

/** Shows what would land and where, until the user agrees to it or cancels. */
async function confirmLanding(
  host: CommandHost,
  request: LandingRequest,
): Promise<LandingRequest | undefined> {
  const { project, dialogs } = host;
  const { branches, pullRequest } = request;
  const plan = pullRequest && (await planPullRequest(project, request));
  const review = await reviewBranches(project, { branches, toBranch: Boolean(pullRequest) });
  const warnings = describeReview(review);
  const title = plan ? `Open the pull request "${plan.title}"?` : `Land ${someOf(branches)}?`;
  for (let { check } = request; ;) {
    const checking = check ? `First runs: ${check}` : "No check is set, so the result is unverified.";
    const body = (look: Look): string[] => [
      ...(plan ? paragraph(describePullRequestPlan(plan), look) : []),
      ...paragraph(checking, look, check ? undefined : "yellow"),
      ...drawSummary(review, warnings, look),
    ];
    const answer = await dialogs.choose({ title, body }, [
      {
        key: "y",
        label: plan ? "push it, and open the pull request" : "land it in your files",
        value: "yes",
      },
      { key: "d", label: "read the diff", value: "diff" },
      { key: "c", label: check ? "change the check" : "set a check", value: "check" },
      ...(plan ? [] : [{ key: "b", label: "land it on a new branch", value: "branch" }]),
      { key: "n", label: "cancel", value: undefined },
    ]);
    if (answer === undefined) return undefined;
    if (answer === "yes") return { ...request, check, toBranch: plan?.toBranch };
    if (answer === "diff") await showDiff(host, title, review, warnings);
    if (answer === "check")
      check = (await dialogs.ask({ title: "The check. Empty means none:" }, check)) ?? check;
    const toBranch = answer === "branch" && (await dialogs.ask({ title: "The name of the new branch:" }));
    if (toBranch) return { ...request, check, toBranch };
  }
}

function printOutput(host: CommandHost, output: string): void {
  const end = sanitize(output).trimEnd().split("\n").slice(-SHOWN_OUTPUT_LINES).join("\n");
  if (end) host.print(({ width }) => breakLines(end, width));
}

async function offerInstalls(host: CommandHost, installs: Install[]): Promise<void> {
  host.say(describeInstalls(installs), "yellow");
  if (!(await host.dialogs.confirm({ title: "Install the dependencies now?" }, "install them"))) return;
  for (const install of installs) {
    host.say(`Running ${install.command}…`, "dim");
    const { exitCode, output } = await runInstall(host.project, install, host.signal);
    if (exitCode === 0) continue;
    printOutput(host, output);
    return host.say(`The work has landed, but \`${install.command}\` failed.`, "red");
  }
  host.say("The dependencies are installed.", "green");
}

/** Lands, reports the outcome, and offers what can be done about a failure. */
async function land(host: CommandHost, request: LandingRequest): Promise<void> {
  const { current, dialogs } = host;
  const { pullRequest, ...rest } = request;
  const earlier = new Set(current.tree.landing.landings.map(({ landingId }) => landingId));
  await current.send(
    pullRequest ? { type: "pullRequest", ...rest, ...pullRequest } : { type: "land", ...rest },
  );
  const landing = current.tree.landing.landings.find(
    ({ by, landingId }) => by === "user" && !earlier.has(landingId),
  );
  const outcome = landing?.outcome;
  if (!outcome) return;

  if ("output" in outcome) printOutput(host, outcome.output);
  host.say(describeOutcome(outcome), hasSucceeded(outcome) ? "green" : "red");
  for (const line of leftBehindBy(outcome)) host.say(line, "yellow");
  if (outcome.status === "landed" && outcome.installs) await offerInstalls(host, outcome.installs);
  if (outcome.status === "refused" && outcome.uncommitted) {
    const title = `Put your uncommitted changes to ${outcome.uncommitted.join(", ")} on the branch too?`;
    if (await dialogs.confirm({ title }, pullRequest ? "include them, and push them" : "include them"))
      await land(host, { ...request, include: [...(request.include ?? []), ...outcome.uncommitted] });
  }
  if (outcome.status !== "conflict" && outcome.status !== "check-failed") return;

  const canSendBack = outcome.culprit?.agentId !== undefined && !landing.sentBack;
  const choices = [
    ...(canSendBack ? [{ key: "s", label: "send the failure back to its agent", value: "back" }] : []),
    ...(outcome.status === "check-failed"
      ? [{ key: "a", label: `${pullRequest ? "push" : "land"} anyway, unverified`, value: "anyway" }]
      : []),
  ];
  if (choices.length === 0) return;
  const leave = { key: "n", label: "leave it", value: "leave" };
  const answer = await dialogs.choose({ title: "Nothing was landed. What next?" }, [...choices, leave]);
  if (answer === "back") await current.send({ type: "sendBack", landingId: landing.landingId });
  if (answer === "anyway") await land(host, { ...request, anyway: true });
}

function landing(extra: Pick<LandingRequest, "pullRequest">): SlashCommand["run"] {
  return async (host, names) => {
    const branches = await pickBranches(host, names);
    if (!branches) return;
    const check = host.current.tree.landing.check ?? (await suggestCheck(host.project)) ?? "";
    const request = await confirmLanding(host, { branches, check, ...extra });
    if (request) await land(host, request);
  };
}

async function undo(host: CommandHost): Promise<void> {
  const point = await nextUndo(host.project);
  if (!point)
    throw new UsageError("There is no landing to undo. /rewind takes back edits made in your files.");
  if (!host.current.session)
    throw new UsageError('An earlier session made the latest landing. Use "skein undo".');
  const prompt = {
    title: `Undo ${describeUndo(point)}?`,
    body: (look: Look) => drawFiles(point.files, look),
  };
  if (!(await host.dialogs.confirm(prompt, "undo it, and keep later edits"))) return;
  await host.current.send({ type: "undoLanding", landingId: point.landingId });
  host.say(`Took back ${describeUndo(point)}. The work is still on ${someOf(point.branches)}.`, "green");
}

async function rewind(host: CommandHost): Promise<void> {
  const checkpoints = host.current.tree.landing.checkpoints.toReversed();
  if (checkpoints.length === 0)
    throw new UsageError(
      "There is no checkpoint yet. One is taken before each message, in a git repository.",
    );
  const options = checkpoints.map((one) => ({ label: one.label, detail: localTime(one.at), value: one }));
  const checkpoint = await host.dialogs.pick(
    { title: "Put your files back to before which message?" },
    options,
  );
  if (!checkpoint) return;
  const { files } = await compareCheckpoint(host.project, checkpoint.commit);
  if (files.length === 0) return host.say("Your files have not changed since then.");
  const prompt = {
    title: "Take back these changes, your own included?",
    body: (look: Look) => drawFiles(files, look),
  };
  if (!(await host.dialogs.confirm(prompt, "take them back"))) return;
  await host.current.send({ type: "restoreCheckpoint", commit: checkpoint.commit });
  host.say("Restored. Your files as they were are the newest checkpoint.", "green");
}

export const reviewCommands: SlashCommand[] = [
  { names: ["diff"], usage: "[NAME…]", summary: "Read what would land, or what has changed", run: diff },
  { names: ["land"], usage: "[NAME…]", summary: "Check agents' work, and apply it", run: landing({}) },
  {
    names: ["pr"],
    usage: "[NAME…]",
    summary: "Check agents' work, and open a pull request",
    run: landing({ pullRequest: {} }),
  },
  { names: ["undo"], summary: "Take back the latest landing", run: undo },
  { names: ["rewind"], summary: "Put your files back to before a message", run: rewind },
];
