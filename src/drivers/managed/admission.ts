import { hasPrice } from "../../kernel/budget/prices.js";
import type { NewAgent } from "../../kernel/session/feature.js";
import { abortable, sharedController } from "../../platform/async.js";
import { batched } from "../../platform/batched.js";
import { splitModel } from "../../kernel/setup/providers.js";
import { UsageError } from "../../platform/errors.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { plural } from "../../protocol/format.js";
import { someOf } from "../../protocol/landing.js";
import { definitionOf, type RemoteContext } from "./context.js";
import { describeNetwork, reachesWeb } from "./shared-resources.js";
import { REMOTE_TOOLS } from "./tool-calls.js";
import { packProject, type PackedProject } from "./uploads.js";

const UPLOAD = "Upload";
const INSTEAD = 'Use isolation "worktree" instead.';

export function refuse(obstacles: string[]): never {
  throw new UsageError(`This agent cannot run remotely. ${obstacles.join(" ")}`);
}

function agentObstacles(context: RemoteContext, draft: NewAgent): string[] {
  const { model, owesVerdict, parentId } = draft;
  const definition = definitionOf(context, draft.agentType);
  const servers = [
    definition?.requiredServers ?? [],
    definition?.privateServers?.map(({ name }) => name) ?? [],
  ].flat();
  return [
    context.journal.agent(parentId ?? COORDINATOR).path === "teammate" &&
      "A teammate dispatches only in the foreground.",
    owesVerdict === true && "A verifier gives its verdict through a tool that runs only here.",
    servers.length > 0 &&
      `It needs the MCP ${servers.length > 1 ? "servers" : "server"} ${servers.join(", ")}, which only agents here can reach.`,
    context.api.isSelfHosted &&
      context.settings().remoteNetwork === "none" &&
      'The "remoteNetwork" setting is none, and on a self-hosted server only the operator can limit the network.',
    splitModel(model, context.settings()).provider !== undefined &&
      `Managed Agents runs only the Claude models of the session's own endpoint, and not ${model}.`,
    !hasPrice(model, context.settings()) &&
      `Its share of the cap needs a price for ${model}, which the "models" setting can give.`,
  ].filter((reason) => reason !== false);
}

/** Decides whether an agent may run remotely, and gets the user's consent to the upload. */
export class Admission {
  private probing: Promise<void> | undefined;
  private asking: { answer: Promise<void>; waiters: number; withdraw: AbortController } | undefined;
  /** Agents that are dispatched together share one packed project. */
  private readonly packing = batched((key) =>
    packProject(this.context, ...(JSON.parse(key) as [string, string])),
  );

  constructor(private readonly context: RemoteContext) {}

  async admit(draft: NewAgent, signal: AbortSignal): Promise<NewAgent> {
    const { api, worktrees, settings } = this.context;
    const obstacles = agentObstacles(this.context, draft);
    if (obstacles.length > 0) refuse([...obstacles, INSTEAD]);
    this.checkConsentIsPossible();
    this.probing ??= api.probe(this.context.closing).catch((error: unknown) => {
      this.probing = undefined;
      refuse([(error as Error).message]);
    });
    await abortable(this.probing, signal);
    const snapshot = await worktrees.snapshot(draft.cwd);
    await this.packWithConsent(draft.parentId ?? COORDINATOR, snapshot.base, signal);
    const useless = reachesWeb(settings(), api) ? [] : ["WebFetch", "WebSearch"];
    const tools = draft.tools.filter((tool) => Object.hasOwn(REMOTE_TOOLS, tool) && !useless.includes(tool));
    return { ...draft, tools, isolation: { ...snapshot, throwaway: false } };
  }

  /** Packs the files of a commit that this agent may read. Rejects unless the user agrees to the upload. */
  async packWithConsent(agentId: string, source: string, signal: AbortSignal): Promise<PackedProject> {
    const { journal, allowUpload, settings } = this.context;
    const project = await abortable(this.packing(JSON.stringify([agentId, source])), signal);
    const { maxRemoteBytes } = settings();
    if (project.bytes > maxRemoteBytes)
      refuse([
        `The project has ${project.bytes} bytes to upload, and "maxRemoteBytes" allows ${maxRemoteBytes}.`,
      ]);
    const { terms } = this;
    this.checkConsentIsPossible();
    if (!this.isAgreed && !allowUpload) await this.ask(agentId, project, signal);
    if (!journal.tree.remote.agreed.includes(terms)) journal.record({ type: "remote.agreed", terms });
    return project;
  }

  private get terms(): string {
    return `${this.context.api.address}, reaching ${describeNetwork(this.context.settings(), this.context.api)}`;
  }

  private get isAgreed(): boolean {
    return this.context.journal.tree.remote.agreed.includes(this.terms);
  }

  private checkConsentIsPossible(): void {
    const { allowUpload, questions } = this.context;
    if (this.isAgreed || allowUpload || questions.canAsk) return;
    refuse([
      "It needs the user's consent to upload the code, and this run has nobody to ask.",
      "The user can give it with --allow-upload.",
    ]);
  }

  /** Agents share one question, which stays open until the last of them has stopped waiting. */
  private async ask(agentId: string, project: PackedProject, signal: AbortSignal): Promise<void> {
    if (!this.asking) {
      const withdraw = sharedController();
      this.asking = { answer: this.askUser(agentId, project, withdraw.signal), waiters: 0, withdraw };
    }
    const { asking } = this;
    asking.waiters++;
    await abortable(asking.answer, signal).finally(() => {
      if (--asking.waiters > 0) return;
      this.asking = undefined;
      asking.withdraw.abort();
    });
  }

  private async askUser(
    agentId: string,
    { files, bytes, withheld }: PackedProject,
    signal: AbortSignal,
  ): Promise<void> {
    const { questions, api, settings } = this.context;
    const size = bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
    const names = withheld.map((path) => JSON.stringify(path));
    const detail = [
      `${plural(files, "file")} (${size}) would go to ${api.address}: the project as it is now, with uncommitted ` +
        "and untracked files. Instruction files and the agents' briefs go too.",
      `Git history, ignored files and files under a Read rule stay here${names.length > 0 ? `, among them ${someOf(names, 10)}` : ""}.`,
      `Commands run in a container there, which can reach ${describeNetwork(settings(), api)}. Skein deletes the upload ` +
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
