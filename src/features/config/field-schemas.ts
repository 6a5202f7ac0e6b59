import * as z from "zod";
import type { PermissionMode } from "../../protocol/agent.js";
import type { KeyPath, ConfigSource } from "./config-reader.js";
import { PERMISSION_MODES } from "../../kernel/setup/settings.js";

/** Removes case and separators from a name, so that `disallowed-tools` equals `DisallowedTools`. */
export function plain(name: string): string {
  return name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[-_\s]/g, "");
}

export function spelledLike<Name extends string>(names: readonly Name[], written: string): Name | undefined {
  return names.find((name) => plain(name) === plain(written));
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function oneOf<const Name extends string>(names: readonly Name[]): z.ZodType<Name> {
  const respell = (value: unknown): unknown =>
    (typeof value === "string" && spelledLike(names, value)) || value;
  return z.preprocess(respell, z.enum(names));
}

export const flag = z.union([z.boolean(), z.stringbool()], "expected true or false");
export const text = z.string().trim().min(1);
export const table = z.record(z.string(), z.unknown());
/** A list, or one item alone. */
export const texts = z.preprocess(
  (value) => (typeof value === "string" ? [value] : value),
  z.array(z.string()),
);
/** Glob patterns, as a list or separated by commas. A comma in braces belongs to its pattern. */
export const globs = texts.transform((items) =>
  items
    .flatMap((item) => item.match(/(?:\{[^{}]*\}|[^,\n])+/g) ?? [])
    .map((glob) => glob.trim().replace(/^(- +)?["']?(\.?\/)?|["']$/g, ""))
    .filter((glob) => glob !== ""),
);
const scalarAsText = z.union([z.string(), z.number(), z.boolean()]).transform(String);
export const argumentList = z.array(scalarAsText);
export const variables = z.record(z.string(), scalarAsText);

const MODES = [...PERMISSION_MODES, "manual", "auto"] as const;

/** Reads the fields of one object in a file, and reports those that are invalid or unknown. */
export class Fields {
  private readonly unread: Set<string>;

  constructor(
    private readonly values: Record<string, unknown>,
    readonly source: ConfigSource,
    private readonly path: KeyPath = [],
  ) {
    this.unread = new Set(Object.keys(values));
  }

  at(name: string): KeyPath {
    return [...this.path, this.keyOf(name)];
  }

  raw(name: string): unknown {
    const key = this.keyOf(name);
    this.unread.delete(key);
    return this.values[key] ?? undefined;
  }

  /** These fields, or, if they lack the field `name`, new ones that have all of these as its value. */
  wrappedIn(name: string): Fields {
    if (Object.hasOwn(this.values, name)) return this;
    const { source, path } = this;
    const own = Object.entries(this.values).filter(([key]) => key !== "$schema" && key !== "description");
    const unwrap = (at: KeyPath): KeyPath => [...path, ...at.slice(1)];
    return new Fields(
      { [name]: Object.fromEntries(own) },
      {
        ...source,
        report: (severity, message, at) => source.report(severity, message, unwrap(at)),
        refuse: (reason, at) => source.refuse(reason, unwrap(at)),
      },
    );
  }

  /** An invalid value is reported as a warning and ignored. */
  optional<T>(name: string, schema: z.ZodType<T>): T | undefined {
    return this.parse(name, schema, (fault, at) =>
      this.source.report("warning", `${fault} It is ignored.`, at),
    );
  }

  /** For fields that are unsafe to ignore: an invalid value throws `UnreadableFile`. */
  strict<T>(name: string, schema: z.ZodType<T>): T | undefined {
    return this.parse(name, schema, (fault, at) => this.source.refuse(fault, at));
  }

  /** A project's file cannot turn on `bypassPermissions`. An unknown mode falls back to `default`. */
  mode(name: string): PermissionMode | undefined {
    const mode = this.parse(name, oneOf(MODES), (fault, at) =>
      this.source.report("warning", `${fault} It counts as default.`, at),
    );
    if (mode === "bypassPermissions" && this.source.scope === "project") {
      this.source.report("warning", "A project's file cannot turn on bypassPermissions.", this.at(name));
      return undefined;
    }
    if (mode === "auto") this.source.report("info", "Skein treats the mode auto as default.", this.at(name));
    if (mode === "auto" || mode === "manual") return "default";
    return mode ?? (this.raw(name) === undefined ? undefined : "default");
  }

  /** Reports the fields that were never read, so call it last. Fields in `harmless` get no notice. */
  reportUnread(harmless: string[] = [], severity: "info" | "warning" = "info"): void {
    for (const key of this.unread) {
      if (spelledLike(harmless, key)) continue;
      this.source.report(severity, `Skein does not support "${key}", and ignores it.`, [...this.path, key]);
    }
  }

  private keyOf(name: string): string {
    return Object.hasOwn(this.values, name) ? name : (spelledLike(Object.keys(this.values), name) ?? name);
  }

  private parse<T>(
    name: string,
    schema: z.ZodType<T>,
    onFault: (fault: string, at: KeyPath) => void,
  ): T | undefined {
    const value = this.raw(name);
    if (value === undefined) return undefined;
    const parsed = schema.safeParse(value);
    if (parsed.success) return parsed.data;
    const [issue] = parsed.error.issues;
    const at = [...this.at(name), ...((issue?.path ?? []) as KeyPath)];
    onFault(`"${at.join(".")}" has a wrong value (${issue?.message}).`, at);
    return undefined;
  }
}
