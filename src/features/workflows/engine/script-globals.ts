import type { Answer, CompiledScript, ScriptCall, ScriptLimits, Start, Step, ToScript } from "./messages.js";

type Body = (globals: object) => () => Promise<unknown>;
type Stage = (previous: unknown, item: unknown, index: number) => unknown;

/** The only functions from outside that the script's engine has. None of them has an effect outside its thread. */
export interface EngineHooks {
  evaluate: (code: string, file: string) => Body;
  /** Ends the script if it is past a limit. Returns how many turns of a loop may pass before the next call. */
  inLoop: (place: string) => number;
  /** Ends the script, in a way that it cannot catch. */
  fail: (message: string) => void;
}

export interface ScriptPort {
  receive(json: string): void;
  takeStep(): string;
  /** The `FILE:LINE` that the script is running. */
  here(): string;
}

/**
 * Sets up a script's globals. Its source text is evaluated inside QuickJS, so it may use nothing from outside its own
 * body, and `globalThis`, `Date` and `Math` here are the script's.
 */
export function installGlobals({ evaluate, inLoop, fail }: EngineHooks, limits: ScriptLimits): ScriptPort {
  const [MOST_LINES_A_STEP, LINE_LENGTH, DEEPEST] = [500, 2000, 4];
  const { parse, stringify } = JSON;
  const newStep = (): Step => ({ calls: [], phases: [], logs: [], warnings: [] });
  const waiting = new Map<number, (answer: Answer) => void>();
  const counts = { agents: 0, others: 0 };
  const files = new Set<string>();
  let left: { id: number; label?: string; branch: string }[] = [];
  let [step, now, spent, place] = [newStep(), 0, 0, ""];

  const tracker = {
    turns: 0,
    inLoop: (where: string) => void (tracker.turns = inLoop((place = where))),
    at: (where: string, value: unknown) => ((place = where), value),
  };

  function placeOf(error: unknown): string {
    for (const line of String((error as Error | null)?.stack).split("\n")) {
      const [, file = "", number] = /^\s*at (?:\S* \()?(.*):(\d+):\d+\)?$/.exec(line) ?? [];
      if (files.has(file)) return `${file}:${number}`;
    }
    return place;
  }

  function textOf(value: unknown): string {
    try {
      return isData(value) ? stringify(value) : String(value);
    } catch {
      return "[an object that is not JSON]";
    }
  }

  const isData = (value: unknown): boolean => typeof value === "object" && !(value instanceof Error);
  const describe = (error: unknown): string => `${placeOf(error)}: ${textOf(error).slice(0, LINE_LENGTH)}`;
  const note = (lines: string[], text: string): void =>
    void (lines.length < MOST_LINES_A_STEP && lines.push(text.slice(0, LINE_LENGTH)));
  const log = (...parts: unknown[]): void => note(step.logs, parts.map(textOf).join(" "));

  function request(kind: ScriptCall["kind"], given: unknown): Promise<Answer> {
    // It is made now, so that a refusal has the line of the call.
    const error = new Error();
    const what = kind === "agent" ? "agents" : "others";
    if (++counts[what] > limits.calls)
      fail(
        `${placeOf(error)}: The script has asked for ${limits.calls} ${kind === "agent" ? "agents" : "checks, landings, timers and workflows"}, the most that the "maxWorkflowAgents" setting allows.`,
      );
    const id = counts.agents + counts.others;
    step.calls.push({ id, kind, input: parse(stringify(given)) as unknown });
    return new Promise((resolve, reject) =>
      waiting.set(id, (answer) =>
        answer.error === undefined
          ? resolve(answer)
          : reject(Object.assign(error, { message: answer.error })),
      ),
    );
  }

  async function orNull(work: () => unknown): Promise<unknown> {
    try {
      return await work();
    } catch (error) {
      if (String(error) === "InternalError: out of memory") throw error;
      note(step.warnings, describe(error));
      return null;
    }
  }

  function listOf(items: unknown, name: string): unknown[] {
    if (typeof items === "object" && items !== null && Symbol.iterator in items)
      return [...(items as Iterable<unknown>)];
    throw new TypeError(`${name}() takes an array, and was given ${textOf(items).slice(0, 80)}.`);
  }

  async function parallel(given: unknown): Promise<unknown[]> {
    const tasks = listOf(given, "parallel");
    if (!tasks.every((task) => typeof task === "function"))
      throw new TypeError("parallel() takes functions. Write () => agent(…), not agent(…).");
    return Promise.all(tasks.map((task) => orNull(task as () => unknown)));
  }

  async function pipeline(items: unknown, ...stages: Stage[]): Promise<unknown[]> {
    if (!stages.every((stage) => typeof stage === "function"))
      throw new TypeError("Each stage of pipeline() is a function.");
    const take = async (item: unknown, index: number): Promise<unknown> => {
      let value: unknown = await item;
      for (const stage of stages) if (value !== null) value = await stage(value, item, index);
      return value;
    };
    return Promise.all(listOf(items, "pipeline").map((item, index) => orNull(() => take(item, index))));
  }

  const branches = (label?: string): string[] =>
    left
      .filter((one) => label === undefined || one.label === label)
      .sort((a, b) => a.id - b.id)
      .map(({ branch }) => branch);

  async function land(names: unknown, options?: object): Promise<unknown> {
    const { value } = await request("land", { ...options, branches: names });
    if (["landed", "empty"].includes((value as { status: string }).status))
      left = left.filter(({ branch }) => ![names].flat().includes(branch));
    return value;
  }

  function run(
    { code, file }: CompiledScript,
    args: unknown,
    depth: number,
    phase?: string,
  ): Promise<unknown> {
    files.add(file);
    const globals = {
      __skein: tracker,
      args,
      parallel,
      pipeline,
      log,
      land,
      branches,
      budget: { total: null, spent: () => spent, remaining: () => Infinity },
      phase: (title: unknown) => note(step.phases, (phase = String(title).slice(0, 120))),
      check: async (names: unknown, command?: unknown) =>
        (await request("check", { branches: names, command })).value,
      async agent(prompt: unknown, options?: { label?: string; phase?: string }) {
        const input = { ...options, prompt, phase: options?.phase ?? phase };
        const { id, value, branch } = await request("agent", input);
        if (branch) left.push({ id, label: input.label, branch });
        return value;
      },
      async workflow(which: unknown, input: unknown) {
        if (depth >= DEEPEST) throw new Error(`Workflows may call each other ${DEEPEST} levels deep.`);
        const { value } = await request("workflow", typeof which === "string" ? { name: which } : which);
        return run(value as CompiledScript, input, depth + 1, phase);
      },
    };
    if (depth === 0) Object.assign(globalThis, globals);
    return evaluate(code, file)(globals)();
  }

  /** Replaces what would differ between a run and its replay: the clock, timers and random numbers. */
  function makeRepeatable(seed: number): void {
    const RealDate = Date;
    RealDate.now = () => now;
    globalThis.Date = new Proxy(RealDate, {
      construct: (target, given, kind) =>
        Reflect.construct(target, given.length > 0 ? given : [now], kind) as Date,
      apply: () => new RealDate(now).toString(),
    });
    // This is the Mulberry32 generator.
    Math.random = () => {
      seed = (seed + 0x6d2b79f5) | 0;
      let bits = Math.imul(seed ^ (seed >>> 15), seed | 1);
      bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
      return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
    };
    const timers = new Set<number>();
    Object.assign(globalThis, {
      console: { log, info: log, warn: log, error: log, debug: log },
      performance: { now: () => now },
      clearTimeout: (id: number) => void timers.delete(id),
      setTimeout(action: (...values: unknown[]) => unknown, ms: unknown, ...values: unknown[]) {
        const due = request("sleep", { ms: Math.max(0, Number(ms) || 0) });
        const id = counts.others;
        timers.add(id);
        due.then(() => timers.delete(id) && action(...values)).catch((error) => fail(describe(error)));
        return id;
      },
    });
  }

  async function start({ script, args, seed }: Start): Promise<void> {
    place = `${script.file}:1`;
    makeRepeatable(seed);
    let end: Step["end"];
    try {
      const value = await run(script, args, 0);
      end = { result: typeof value === "string" ? value : (stringify(value) ?? "null") };
    } catch (error) {
      end = { error: describe(error) };
    }
    step.end = end;
  }

  return {
    here: () => placeOf(new Error()),
    receive(json) {
      const message = parse(json) as ToScript;
      if ("start" in message) {
        now = message.start.now;
        return void start(message.start);
      }
      ({ now, spent } = message.answer);
      waiting.get(message.answer.id)?.(message.answer);
      waiting.delete(message.answer.id);
    },
    takeStep() {
      const json = stringify({ ...step, place });
      step = newStep();
      return json;
    },
  };
}
