import { withoutKeys, type Environment } from "./environment.js";

const MARK = "[redacted]";
/** Shorter keys are not redacted. Local servers accept any word, such as "ollama", and hiding it would garble files. */
const SHORTEST = 12;
const SECRET_NAME = /key|token|secret|auth/i;

/** The credentials among an environment's variables: those that Skein keeps from child processes. */
export function keysIn(env: Environment, provider: string): string[] {
  const passedOn = withoutKeys(env, provider);
  const headers = (env.ANTHROPIC_CUSTOM_HEADERS ?? "").split("\n").map((line) => line.split(/:(.*)/));
  return secretValues([...Object.entries(env).filter(([name]) => !(name in passedOn)), ...headers]);
}

/** The values of those headers or variables whose names say that they are credentials. */
export function secretValues(named: readonly (readonly (string | undefined)[])[]): string[] {
  return named.flatMap(([name = "", value = ""]) =>
    SECRET_NAME.test(name) && !name.endsWith("_FILE") ? value.trim().replace(/^Bearer +/i, "") : [],
  );
}

/** The keys that a session has used. Everything that is stored, shown or sent to a model is redacted here first. */
export class Secrets {
  /** Longest first, since one key may contain another. */
  private known: string[] = [];

  constructor(keys: readonly (string | undefined)[] = []) {
    this.add(...keys);
  }

  get all(): readonly string[] {
    return this.known;
  }

  add(...keys: (string | undefined)[]): void {
    const long = keys.filter((key): key is string => key !== undefined && key.length >= SHORTEST);
    this.known = [...new Set([...this.known, ...long])].sort((a, b) => b.length - a.length);
  }

  redact(text: string): string {
    return this.known.reduce((clean, key) => clean.replaceAll(key, MARK), text);
  }

  /** Redacts every string in plain data. Data that holds no key is returned as it is. */
  redactData<T>(value: T): T {
    if (this.known.length === 0) return value;
    const json = JSON.stringify(value);
    if (!this.known.some((key) => json.includes(JSON.stringify(key).slice(1, -1)))) return value;
    return JSON.parse(json, (_name, part: unknown) =>
      typeof part === "string" ? this.redact(part) : part,
    ) as T;
  }

  /** For text that arrives in chunks. The end of a chunk that could begin a key is held back until the next. */
  redactStream(): { write(chunk: string): string; end(): string } {
    let held = "";
    return {
      write: (chunk) => {
        const text = held + chunk;
        const safe = this.safeLength(text);
        held = text.slice(safe);
        return this.redact(text.slice(0, safe));
      },
      end: () => {
        const rest = this.redact(held);
        held = "";
        return rest;
      },
    };
  }

  /** How much of the text can be redacted without seeing what follows it. */
  private safeLength(text: string): number {
    const longest = this.known[0]?.length ?? 0;
    let safe = Math.max(0, text.length - longest + 1);
    const beginsKey = (rest: string): boolean =>
      this.known.some((key) => key !== rest && key.startsWith(rest));
    while (safe < text.length && !beginsKey(text.slice(safe))) safe++;
    // The cut must not fall inside a whole key either.
    const startOfCutKey = (key: string): number => {
      const start = text.indexOf(key, safe - key.length + 1);
      return start < 0 ? safe : Math.min(start, safe);
    };
    for (let earlier; (earlier = Math.min(safe, ...this.known.map(startOfCutKey))) < safe;) safe = earlier;
    return safe;
  }
}
