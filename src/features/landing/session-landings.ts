import { randomUUID } from "node:crypto";
import type { Journal } from "../../kernel/journal/journal.js";
import type { Inboxes } from "../../kernel/session/feature.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import type { Landing, LandingOutcome, LandingRequest } from "../../protocol/landing.js";
import { recover } from "./apply.js";
import type { ChangeWatch } from "./change-tracker.js";
import type { RunCheck } from "./check.js";
import { catchUp, checksOf, land, type Order } from "./land.js";
import { faultIn, sendBackMessage } from "./messages.js";
import { afterCrash } from "./reconcile-journal.js";
import { undo } from "./undo.js";
import { Refusal, type Site, type Work } from "./user-checkout.js";

export type Permits = Pick<Order, "permit" | "permitFiles">;

const agentsOf = (works: readonly Work[]): string[] => works.flatMap(({ agentId }) => agentId ?? []);

/** A session's landings, one at a time, each told in the journal. */
export class LandingRuns {
  private current: { stop: AbortController; done: Promise<unknown> } | undefined;

  constructor(
    private readonly site: Site,
    private readonly journal: Journal,
    private readonly inboxes: Inboxes,
    private readonly watch: ChangeWatch,
    private readonly run: RunCheck,
  ) {}

  get isUnderWay(): boolean {
    return this.current !== undefined;
  }

  /** Without `permits` the user asked for it, and nothing needs the gate. */
  land(request: LandingRequest, permits?: Permits, signal?: AbortSignal): Promise<LandingOutcome> {
    return this.alone(signal, async (signal) => {
      const { journal, site } = this;
      const records = await site.find(request.branches);
      const branches = [...new Set(records.map(({ branch }) => branch))];
      const landingId = randomUUID();
      const checks = checksOf(request, site);
      const by = permits ? "coordinator" : "user";
      journal.record({ type: "landing.started", landingId, by, ...request, branches, ...checks });

      let works: Work[] = [];
      let outcome: LandingOutcome;
      try {
        await journal.flush();
        works = await site.landable(branches);
        outcome = await land(site, {
          ...request,
          ...permits,
          landingId,
          works,
          run: this.run,
          onStep: (step) => journal.record({ type: "landing.progressed", landingId, step }),
          signal,
        });
      } catch (error) {
        outcome = {
          status: "refused",
          reason: signal.aborted ? "The landing was cancelled." : messageOf(error),
        };
      }
      journal.record({ type: "landing.ended", landingId, agentIds: agentsOf(works), outcome });
      if (outcome.status === "landed" || outcome.status === "empty") await this.refresh(agentsOf(works));
      return outcome;
    });
  }

  undo(): Promise<Work[]> {
    return this.alone(undefined, async (signal) => {
      const { landingId, works } = await undo(this.site, signal);
      const agentIds = agentsOf(await this.site.works(works.map(({ branch }) => branch)).catch(() => []));
      this.journal.record({ type: "landing.undone", landingId, agentIds });
      await this.refresh(agentIds);
      return works;
    });
  }

  /** Without `wakes`, the failure waits for a message that is about to wake the agent. */
  sendBack({ landingId, outcome, branches, toBranch }: Landing, wakes: boolean): Promise<void> {
    return this.alone(undefined, async () => {
      const fault = faultIn(outcome);
      const { branch, agentId } = fault?.culprit ?? {};
      if (!fault || !branch || !agentId)
        throw new UsageError("No agent of this session is at fault in that landing.");
      const earlier = branches.slice(0, branches.indexOf(branch));
      const marked = await catchUp(this.site, branch, earlier, toBranch);
      const conflicts = marked.length === 0 && fault.status === "conflict" ? fault.paths : marked;
      await this.refresh([agentId]);
      this.journal.record({ type: "landing.sentBack", landingId });
      this.inboxes.deliver(
        agentId,
        { kind: "note", text: sendBackMessage(fault, earlier, conflicts) },
        wakes,
      );
    });
  }

  /** Settles what a process that died was writing, and gives this session's cut-off landing its true outcome. */
  async recover(): Promise<void> {
    const { journal, site } = this;
    await recover(site);
    for (const landing of journal.tree.landing.landings.filter(({ outcome }) => !outcome)) {
      const { works, outcome } = await afterCrash(site, landing);
      journal.record({
        type: "landing.ended",
        landingId: landing.landingId,
        agentIds: agentsOf(works),
        outcome,
      });
    }
  }

  /** Resolves when the one under way has ended. */
  async cancel(): Promise<void> {
    this.current?.stop.abort();
    await this.current?.done;
  }

  private async refresh(agentIds: string[]): Promise<void> {
    await Promise.all(agentIds.map((agentId) => this.watch.refresh(agentId)));
  }

  private async alone<T>(
    outer: AbortSignal | undefined,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    if (this.current) throw new Refusal("A landing is under way. Wait for it to end, or cancel it.");
    const stop = new AbortController();
    const result = work(outer ? AbortSignal.any([outer, stop.signal]) : stop.signal);
    this.current = { stop, done: result.catch(() => undefined) };
    return result.finally(() => (this.current = undefined));
  }
}
