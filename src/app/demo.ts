import { pathToFileURL } from "node:url";
import { LINES } from "../kernel/setup/providers.js";
import { asset } from "../platform/assets.js";
import type { SessionOptions } from "./options.js";

/** A sample project, and a scripted model to run a session against. */
export interface Demo {
  url: string;
  apiKey: string;
  cwd: string;
  task: string;
  label: string;
  allow: string[];
  close(): Promise<void>;
}

export interface DemoBundle {
  startDemo: (options: { dir: string; port?: number; paceMs?: number }) => Promise<Demo>;
  createSampleProject: (dir: string) => Promise<unknown>;
}

/** Loads the mock API server, which is a separate bundle. The engine only ever gets its URL. */
export function loadDemo(): Promise<DemoBundle> {
  return import(pathToFileURL(asset("stand-in.js")).href) as Promise<DemoBundle>;
}

/** Whatever the user has set up for a live model, the demo goes straight to its own server. */
export function demoOptions(demo: Demo, given: Partial<SessionOptions>): SessionOptions {
  const { cwd, apiKey, label, url } = demo;
  return {
    ...given,
    cwd,
    apiKey,
    label,
    env: { ...(given.env ?? process.env), ANTHROPIC_AUTH_TOKEN: undefined, NO_PROXY: "*", no_proxy: "*" },
    onlyProvider: "anthropic",
    settings: {
      ...given.settings,
      provider: "anthropic",
      baseUrl: url,
      model: given.settings?.model?.includes(":") === false ? given.settings.model : "sonnet",
      aliases: Object.fromEntries(LINES.map((line) => [line, `anthropic:${line}`])),
      providers: { anthropic: {} },
    },
    allow: [...demo.allow, ...(given.allow ?? [])],
  };
}
