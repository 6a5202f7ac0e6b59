import { join, relative, sep } from "node:path";
import { hasPrice } from "../../kernel/budget/prices.js";
import type { NewAgent } from "../../kernel/session/feature.js";
import { abortable, deferred, sharedController } from "../../platform/async.js";
import { batched } from "../../platform/batched.js";
import { UsageError } from "../../platform/errors.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { plural } from "../../protocol/format.js";
import { someOf } from "../../protocol/landing.js";
import { definitionOf, type Parcel, type RemoteParts, type SessionParts } from "./context.js";
import { describeNetwork, reachesWeb } from "./network.js";
import { REMOTE_TOOLS } from "./tool-calls.js";

const UPLOAD = "Upload";
const INSTEAD = 'Use isolation "worktree" instead.';

/** What keeps any agent of this session from running remotely. */
export function sessionObstacles({ settings, worktrees }: SessionParts, isSelfHosted: boolean): string[] {
  const { provider } = settings();
  return [
    !isSelfHosted &&
      provider !== "anthropic" &&
      `Hosted Managed Agents is reached with an Anthropic key, and the "provider" setting is ${provider}.`,
    worktrees.checkout === undefined &&
      "The code goes up as a git bundle, and this folder is in no git repository.",
  ].filter((reason) => reason !== false);
}

export function refuse(obstacles: string[]): never {
  throw new UsageError(`This agent cannot run remotely. ${obstacles.join(" ")}`);
}

function agentObstacles(parts: RemoteParts, draft: NewAgent): string[] {
  const { model, owesVerdict, parentId } = draft;
  const definition = definitionOf(parts, draft);
  const servers = [
    definition?.requiredServers ?? [],
    definition?.privateServers?.map(({ name }) => name) ?? [],
  ].flat();
  return [
    parts.journal.agent(parentId ?? COORDINATOR).path === "teammate" &&
      "A teammate dispatches only in the foreground.",
    owesVerdict === true && "A verifier gives its verdict through a tool that runs only here.",
    servers.length > 0 &&
      `It needs the MCP ${servers.length > 1 ? "servers" : "server"} ${servers.join(", ")}, which only agents here can reach.`,
    parts.service.isSelfHosted &&
      parts.settings().remoteNetwork === "none" &&
      'The "remoteNetwork" setting is none, and on a self-hosted server only the operator can limit the network.',
    !hasPrice(model, parts.settings()) &&
      `Its share of the cap needs a price for ${model}, which the "models" setting can give.`,
  ].filter((reason) => reason !== false);
}

/** Decides whether an agent may run remotely, and has the user agree to what leaves the machine. */
export class Admission {
  private probing: Promise<void> | undefined;
  private asking: { answer: Promise<void>; waiters: number; withdraw: AbortController } | undefined;
  /** Siblings share one. */
  private readonly parcels = batched((key) => this.pack(...(JSON.parse(key) as [string, string])));

  constructor(
    private readonly parts: RemoteParts,
    private readonly closing: AbortSignal,
  ) {}

  async admit(draft: NewAgent, signal: AbortSignal): Promise<NewAgent> {
    const { service, worktrees, settings } = this.parts;
    const obstacles = agentObstacles(this.parts, draft);
    if (obstacles.length > 0) refuse([...obstacles, INSTEAD]);
    this.checkConsentIsPossible();
    this.probing ??= service.probe({ signal: this.closing }).catch((error: unknown) => {
      this.probing = undefined;
      refuse([(error as Error).message]);
    });
    await abortable(this.probing, signal);
    const snapshot = await worktrees.snapshot(draft.cwd);
    await this.agreedParcel(draft.parentId ?? COORDINATOR, snapshot.base, signal);
    const useless = reachesWeb(settings(), service) ? [] : ["WebFetch", "WebSearch"];
    const tools = draft.tools.filter((tool) => Object.hasOwn(REMOTE_TOOLS, tool) && !useless.includes(tool));
    return { ...draft, tools, isolation: { ...snapshot, throwaway: false } };
  }

  /** What may go of a commit, by this agent's rights. Rejects unless the user has agreed to uploads on these terms. */
  async agreedParcel(agentId: string, source: string, signal: AbortSignal): Promise<Parcel> {
    const { journal, allowUpload, settings } = this.parts;
    const parcel = await abortable(this.parcels(JSON.stringify([agentId, source])), signal);
    const { maxRemoteBytes } = settings();
    if (parcel.bytes > maxRemoteBytes)
      refuse([
        `The project has ${parcel.bytes} bytes to upload, and "maxRemoteBytes" allows ${maxRemoteBytes}.`,
      ]);
    const { terms } = this;
    this.checkConsentIsPossible();
    if (!this.isAgreed && !allowUpload) await this.ask(agentId, parcel, signal);
    if (!journal.tree.remote.agreed.includes(terms)) journal.record({ type: "remote.agreed", terms });
    return parcel;
  }

  private get terms(): string {
    return `${this.parts.service.address}, reaching ${describeNetwork(this.parts.settings(), this.parts.service)}`;
  }

  private get isAgreed(): boolean {
    return this.parts.journal.tree.remote.agreed.includes(this.terms);
  }

  private checkConsentIsPossible(): void {
    const { allowUpload, questions } = this.parts;
    if (this.isAgreed || allowUpload || questions.canAsk) return;
    refuse([
      "It needs the user's consent to upload the code, and this run has nobody to ask.",
      "The user can give it with --allow-upload.",
    ]);
  }

  private pack(agentId: string, source: string): Promise<Parcel> {
    const { freight, gate, checkout } = this.parts;
    return freight.pack(source, async (paths) => {
      const readable = await gate.readable(
        agentId,
        paths.map((path) => join(checkout, path)),
      );
      return readable.map((path) => relative(checkout, path).split(sep).join("/"));
    });
  }

  /** Siblings share one question, which stands until the last of them has stopped waiting. */
  private async ask(agentId: string, parcel: Parcel, signal: AbortSignal): Promise<void> {
    if (!this.asking) {
      const withdraw = sharedController();
      const { promise: answer, resolve, reject } = deferred();
      this.asking = { answer, waiters: 0, withdraw };
      void this.put(agentId, parcel, withdraw.signal).then(resolve, reject);
    }
    const { asking } = this;
    asking.waiters++;
    await abortable(asking.answer, signal).finally(() => {
      if (--asking.waiters > 0) return;
      this.asking = undefined;
      asking.withdraw.abort();
    });
  }

  private async put(agentId: string, { files, bytes, withheld }: Parcel, signal: AbortSignal): Promise<void> {
    const { questions, service, settings } = this.parts;
    const size = bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
    const detail = [
      `${plural(files, "file")} (${size}) would go to ${service.address}: the project as it is now, with uncommitted ` +
        "and untracked files. Instruction files and the agents' briefs go too.",
      "Git history, ignored files and files under a Read rule stay here" +
        (withheld.length > 0
          ? `, among them ${someOf(
              withheld.map((path) => JSON.stringify(path)),
              10,
            )}.`
          : "."),
      `Commands run in a container there, which can reach ${describeNetwork(settings(), service)}. Skein deletes the upload ` +
        "once the work is back. Agreeing covers this session's later uploads too.",
    ].join("\n\n");
    const options = [{ label: UPLOAD }, { label: "Keep it here", description: "No remote agent starts" }];
    const title = "Upload the project for remote agents?";
    const [answer] = await questions.ask({ agentId, title, detail, options }, signal);
    if (answer === UPLOAD) return;
    const said = answer && answer !== options[1]?.label ? `, and said: ${answer}` : ".";
    refuse([`The user did not agree to upload the code${said}`, INSTEAD]);
  }
}
