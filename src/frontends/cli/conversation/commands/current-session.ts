import { resumeSession, sessionFolder, startSession, type SessionOptions } from "../../../../app/index.js";
import { openModels } from "../../../../app/models.js";
import { readSetup } from "../../../../features/config/index.js";
import { checkMode } from "../../../../kernel/session/live-session.js";
import type { Settings } from "../../../../kernel/setup/settings.js";
import type { Setup } from "../../../../kernel/setup/setup.js";
import { Semaphore } from "../../../../platform/async.js";
import { UsageError } from "../../../../platform/errors.js";
import type { Command } from "../../../../protocol/commands.js";
import type { Session } from "../../../../protocol/session.js";
import { emptyTree, type Tree } from "../../../../protocol/tree.js";

type Choices = Partial<Pick<Settings, "model" | "permissionMode" | "maxCostUsd">>;

/** The session that the conversation shows. None is made until there is a message for it, so that none is left empty. */
export class CurrentSession {
  session: Session | undefined;
  /** The folder's configuration, as it was last read. */
  setup: Setup | undefined;
  /** When the latest session began to open. Its notices from before then are old. */
  openedAt = 0;
  /** What the user has chosen for the next new session. */
  private choices: Choices = {};
  /** Opening, closing and sending take turns, so that they happen in the order in which they were typed. */
  private readonly turns = new Semaphore(1);

  constructor(
    public options: SessionOptions,
    private readonly onChange: (session: Session | undefined) => void,
  ) {}

  /** Before there is a session, it has only the settings that one would start with. */
  get tree(): Tree {
    if (this.session) return this.session.tree;
    const {
      model = "",
      permissionMode = "default",
      maxCostUsd = 0,
    } = { ...this.setup?.settings, ...this.choices };
    return { ...emptyTree, cwd: this.options.cwd, model, permissionMode, maxCostUsd };
  }

  async readSetup(): Promise<Setup> {
    return (this.setup = await readSetup(this.options, true));
  }

  /** Holds back everything that is sent later, until `work` is done. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    return this.turns.run(work);
  }

  /** Sends a command that needs a session to have begun. */
  send(command: Command): Promise<void> {
    if (!this.session) return Promise.reject(new UsageError("Nothing has run yet. Describe a task first."));
    return this.session.send(command);
  }

  /** Sends a command that sets agents to work, and starts a session if there is none. */
  start(command: () => Command | Promise<Command>): Promise<void> {
    return this.inTurn(async () => {
      const ready = await command();
      const settings = { ...this.options.settings, ...this.choices };
      await (this.session ?? (await this.open(() => startSession({ ...this.options, settings })))).send(
        ready,
      );
    });
  }

  /** Changes a setting of the session with `command`, or remembers it for the session that will start. */
  change(choices: Choices, command: Command): Promise<void> {
    return this.inTurn(async () => {
      if (this.session) await this.session.send(command);
      else if (choices.permissionMode) checkMode(choices.permissionMode, await this.readSetup());
      else if (choices.model) await (await openModels(this.options)).resolve(choices.model);
      this.choices = { ...this.choices, ...choices };
    });
  }

  /** The session that is open stays open if the other cannot be. */
  resume(which: string | (() => Promise<string>)): Promise<void> {
    return this.inTurn(async () => {
      const id = typeof which === "string" ? which : await which();
      const { options, session: earlier } = this;
      const cwd = (await sessionFolder(id, [options.cwd], options)) ?? options.cwd;
      // What the user said about trusting this folder says nothing about another.
      if (cwd !== options.cwd)
        throw new UsageError(`That session belongs to ${cwd}. Run skein there to continue it.`);
      await this.open(() => resumeSession(id, options));
      await closeSession(earlier);
    });
  }

  close(): Promise<void> {
    return this.inTurn(async () => {
      const { session } = this;
      this.session = undefined;
      this.onChange(undefined);
      await closeSession(session);
    });
  }

  private async open(opening: () => Promise<Session>): Promise<Session> {
    this.openedAt = Date.now();
    const session = (this.session = await opening());
    this.onChange(session);
    return session;
  }
}

/** Whether any agent, command or landing would be cut off by closing the session. */
export function isAtWork({ status, agents, shells, landing }: Tree): boolean {
  const isBusy =
    status === "running" && agents.some(({ state }) => state === "running" || state === "queued");
  return isBusy || shells.some(({ end }) => !end) || landing.landings.some(({ outcome }) => !outcome);
}

async function closeSession(session: Session | undefined): Promise<void> {
  await session?.close(isAtWork(session.tree) ? "interrupt" : "suspend");
}
