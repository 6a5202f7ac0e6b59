import assert from "node:assert/strict";
import { join } from "node:path";
import { resumeSession, startSession, type Session, type SessionOptions } from "../../src/app/index.js";
import type { JournalEvent } from "../../src/protocol/events.js";
import { afterEveryTest } from "./cleanup.js";
import { folder, until } from "./scratch.js";
import {
  assertNoRejections,
  environmentFor,
  standIn,
  type Script,
  type StandIn,
  type StandInOptions,
} from "./stand-in.js";

export type EventOf<Type> = Extract<JournalEvent, { type: Type }>;

export interface StoryOptions extends Partial<SessionOptions> {
  /** For the stand-in. */
  api?: Omit<StandInOptions, "script">;
}

const opened = new Set<Session>();
afterEveryTest.push(async () => {
  await Promise.all([...opened].map((session) => session.close("interrupt")));
  opened.clear();
});

/** An environment with a home of its own, so that no test reads or writes the real one. */
export function isolatedEnvironment(api: Pick<StandIn, "url" | "apiKey">, home = folder()) {
  const { PATH, TMPDIR } = process.env;
  return {
    PATH,
    TMPDIR,
    HOME: home,
    USERPROFILE: home,
    SKEIN_HOME: join(home, ".skein"),
    ...environmentFor(api),
  };
}

/** A real session against a scripted model. It is closed when its test ends. */
export class Story {
  readonly events: JournalEvent[] = [];
  session!: Session;

  private constructor(
    readonly api: StandIn,
    readonly options: SessionOptions,
  ) {}

  /** `options.env` is added to an isolated environment. `cwd` is an empty folder unless given. */
  static async open(script: Script, { api: apiOptions, ...given }: StoryOptions = {}) {
    const api = await standIn(script, apiOptions);
    const env = { ...isolatedEnvironment(api), ...given.env };
    const story = new Story(api, {
      cwd: given.cwd ?? folder(),
      ...given,
      env,
      settings: { retryDelayMs: 5, ...given.settings },
    });
    return story.own(await startSession(story.listening()));
  }

  /** Opens a session, gives it the task, and waits for its end. The stand-in must have rejected nothing. */
  static async run(task: string, script: Script, options?: StoryOptions) {
    const story = await Story.open(script, options);
    await story.finish(task);
    assertNoRejections(story.api);
    return story;
  }

  get cwd() {
    return this.options.cwd;
  }

  get tree() {
    return this.session.tree;
  }

  /** The latest `session.ended`. */
  get end() {
    return this.all("session.ended").at(-1) ?? assert.fail("The session has not ended.");
  }

  /** By id, name or description. */
  agent(name: string) {
    const found = this.tree.agents.find((one) => [one.agentId, one.name, one.description].includes(name));
    return found ?? assert.fail(`There is no agent ${name}.`);
  }

  /** The latest request of the agent whose task or brief holds the phrase. */
  lastOf(phrase: string) {
    return (
      this.api.requests.findLast(({ firstText }) => firstText.includes(phrase)) ??
      assert.fail(`Nobody was asked: ${phrase}`)
    );
  }

  all<Type extends JournalEvent["type"]>(type: Type) {
    return this.events.filter((event): event is EventOf<Type> => event.type === type);
  }

  /** The first such event, past or to come. */
  event<Type extends JournalEvent["type"]>(
    type: Type,
    where: (event: EventOf<Type>) => unknown = () => true,
  ) {
    return until(() => this.all(type).find(where), `${type} ${where}`) as Promise<EventOf<Type>>;
  }

  say(text: string, to?: string) {
    return this.session.send({ type: "message", text, to });
  }

  /** Does something, or says it to the coordinator, and waits for the session's next end. */
  async finish(action: string | (() => unknown) = () => undefined) {
    const before = this.all("session.ended").length;
    await (typeof action === "string" ? this.say(action) : action());
    await until(() => this.all("session.ended").length > before, "the session's end").catch((error) => {
      const agents = this.tree.agents.map(
        ({ agentId, state, hold }) => `${agentId} ${state} ${hold?.reason ?? ""}`,
      );
      throw new Error(`${error.message}\n${agents.join("\n")}`);
    });
    return this.end;
  }

  /** Closes the session and opens it again from disk, as another process would. Nothing runs yet. */
  async reopen(changes: Partial<SessionOptions> = {}) {
    await this.session.close();
    return this.own(await resumeSession(this.session.id, { ...this.listening(), ...changes }));
  }

  private listening(): SessionOptions {
    return { ...this.options, onEvent: (event) => void ("time" in event && this.events.push(event)) };
  }

  private own(session: Session) {
    opened.add((this.session = session));
    return this;
  }
}
