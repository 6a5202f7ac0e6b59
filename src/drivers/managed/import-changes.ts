import { join } from "node:path";
import { someOf } from "../../protocol/landing.js";
import type { RemoteOutcome } from "../../protocol/remote.js";
import { backoffMs } from "../../kernel/budget/pacing.js";
import { messageOf } from "../../platform/errors.js";
import { sleep } from "../../platform/async.js";
import { localPath } from "./tool-calls.js";
import { draftAfter } from "./container.js";
import type { Course } from "./session-state.js";
import { postingOf, topOf, type RemoteParts } from "./context.js";
import { rulingOn } from "./permissions.js";
import { isKind, type Errand, type Output } from "./service.js";

/** A file shows in the service's list some seconds after it is written. */
const LOOKS = 6;
const LOOKS_FOR_DRAFT = 4;

/** Brings a remote agent's changes into a worktree here. Nothing in them is trusted. */
export class Homecoming {
  private readonly remarks: string[] = [];
  private nested: string[] = [];
  /** Whoever stops an agent does not want to be asked about it. */
  private mayAsk = true;

  constructor(
    private readonly parts: RemoteParts,
    private readonly agentId: string,
    private readonly remoteId: string,
    private readonly course: Course,
    private readonly errand: Errand,
  ) {}

  /** Records what came back, and resolves to the outcome, which is a failure unless all the work is here. */
  async fetch(given: RemoteOutcome): Promise<RemoteOutcome> {
    const { parts, agentId, remoteId, course, remarks } = this;
    const { journal } = parts;
    this.mayAsk = given.status !== "halted";
    const mayHaveWork =
      !journal.agent(agentId).readOnly && (course.isUnsaved || course.savedFile !== undefined);
    let commit: string | undefined;
    let problem: string | undefined;
    try {
      const file = mayHaveWork && course.over !== "deleted" ? await this.findPatch() : undefined;
      commit = file && (await this.bringIn(file));
      if (course.over === "deleted" && given.status !== "reported")
        problem = "Its changes went with its remote session.";
      else if (mayHaveWork && !file) problem = "None of its changes could be fetched.";
      else if (file && (course.isUnsaved || file.name !== course.savedFile))
        problem = "It did not save at its end, so its latest changes may be missing.";
      else if (this.nested.length > 0)
        problem = `What it has in ${someOf(this.nested, 20)} is in a git repository of its own, and comes back only once that .git is removed.`;
    } catch (error) {
      if (this.errand.signal.aborted || isKind(error, "passing")) throw error;
      problem = `Its changes could not be fetched: ${messageOf(error)}`;
    }
    if (problem && course.over !== "deleted") {
      const next = course.over ? "" : ", and a message to the agent goes on with it";
      problem += ` Its remote session, ${remoteId}, is kept${next}.`;
    }
    const said = [problem ?? [], remarks].flat();
    for (const text of said) journal.notice("warning", text, agentId);
    const outcome = withRemarks(given, problem, remarks);
    journal.record({ type: "remote.fetched", agentId, commit, outcome, isSafe: problem === undefined });
    return outcome;
  }

  /** Its last save; or, if it has worked since, the draft that follows that. */
  private async findPatch(): Promise<Output | undefined> {
    const { service, settings } = this.parts;
    const { savedFile, isUnsaved } = this.course;
    for (let look = 1; ; look++) {
      const files = (await service.outputs(this.remoteId, this.errand)).sort((a, b) => b.at - a.at);
      const [saved, draft] = [savedFile, draftAfter(savedFile)].map((wanted) =>
        files.find(({ name }) => name === wanted),
      );
      if (saved && !isUnsaved) return saved;
      // The draft that is listed may be an older one, so the newest is given time to show.
      if (look >= (isUnsaved ? LOOKS_FOR_DRAFT : LOOKS)) return isUnsaved ? (draft ?? saved) : undefined;
      await sleep(backoffMs(look, settings().retryDelayMs), this.errand.signal);
    }
  }

  private async bringIn({ fileId, bytes }: Output): Promise<string | undefined> {
    const { parts, agentId, errand, remarks } = this;
    const { journal, service, freight, worktrees, settings, saveOutput } = parts;
    const { maxRemoteBytes } = settings();
    if (bytes > maxRemoteBytes)
      throw new Error(`They take ${bytes} bytes, and "maxRemoteBytes" allows ${maxRemoteBytes}.`);
    const patch = await service.download(fileId, errand);
    const posting = postingOf(parts, agentId);
    const keep = (): Promise<string> => saveOutput(`${agentId}-changes-${fileId}`, patch);
    const { commit, refused, nested } = await freight.unpack(posting, patch, (paths) =>
      this.permitted(paths),
    );
    this.nested = nested;
    if (refused.length > 0) {
      const list = someOf(
        refused.map(({ path, why }) => `${path} (${why})`),
        20,
      );
      remarks.push(`These changes were not taken: ${list}. All that it sent is in ${await keep()}`);
    }
    if (!commit) return undefined;
    await worktrees.prepare(agentId, errand.signal);
    const { worktree } = journal.agent(agentId);
    if (!worktree) throw new Error("No worktree could be made for them.");
    const conflicts = await freight.merge(worktree.branch, posting.fetched ?? posting.source, commit);
    if (conflicts.length > 0)
      remarks.push(
        `Its worktree was edited meanwhile, and now has conflict markers in ${someOf(conflicts, 20)}.`,
      );
    return commit;
  }

  /** A command can change any file, so rules about paths are held against the result. */
  private async permitted(paths: string[]): Promise<string[]> {
    const { agentId, course } = this;
    const { gate } = this.parts;
    const [rights, top] = await Promise.all([gate.rightsOf(agentId), topOf(this.parts, agentId)]);
    const approved = new Set(
      course.confirmed.flatMap(({ tool, input: { file_path } }) =>
        tool !== "Read" && typeof file_path === "string" ? localPath(file_path, top) : [],
      ),
    );
    const rulings = new Map(paths.map((path) => [path, rulingOn(path, rights)]));
    const doubtful = paths.filter((path) => rulings.get(path) === "ask" && !approved.has(join(top, path)));
    const accesses = doubtful.map((path) => ({ kind: "write", path: join(top, path) }) as const);
    const preview = `It has changed these there. Allowing takes the changes into its worktree:\n${doubtful.join("\n")}`;
    const mayAsk = doubtful.length > 0 && this.mayAsk;
    const isAllowed =
      mayAsk &&
      (await gate.authorize({ agentId, tool: "Edit", accesses, preview }, this.errand.signal)).allowed;
    const barred = new Set(isAllowed ? [] : doubtful);
    return paths.filter((path) => rulings.get(path) !== "deny" && !barred.has(path));
  }
}

function withRemarks(outcome: RemoteOutcome, problem: string | undefined, remarks: string[]): RemoteOutcome {
  const notes = [outcome.status === "halted" ? (problem ?? []) : [], remarks]
    .flat()
    .map((remark) => `[Skein: ${remark}]`);
  const text = [outcome.text, ...notes].filter(Boolean).join("\n\n");
  if (problem === undefined || outcome.status === "halted") return { ...outcome, text };
  return {
    status: "failed",
    reason: outcome.status === "failed" ? `${outcome.reason} ${problem}` : problem,
    text,
  };
}
