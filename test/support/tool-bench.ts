import { join } from "node:path";
import type { Diagnose } from "../../src/features/files/diagnostics-tool.js";
import { filesFeature, loopTools } from "../../src/features/files/index.js";
import { AgentCommands } from "../../src/features/shell/agent-commands.js";
import { shellFeature } from "../../src/features/shell/index.js";
import { Sandbox } from "../../src/features/shell/sandbox.js";
import type { ShellToolOptions } from "../../src/features/shell/shell-tools.js";
import { webFeature } from "../../src/features/web/index.js";
import { Journal } from "../../src/kernel/journal/journal.js";
import type { AgentRights } from "../../src/kernel/permissions/decide.js";
import type { Gate } from "../../src/kernel/permissions/gate.js";
import { parseRule } from "../../src/kernel/permissions/rules.js";
import type { SessionContext } from "../../src/kernel/session/feature.js";
import { defaultSettings, type Settings } from "../../src/kernel/setup/settings.js";
import type { Setup } from "../../src/kernel/setup/setup.js";
import type { Place } from "../../src/kernel/tools/working-folder.js";
import type { HostContext, HostTool } from "../../src/kernel/tools/tool.js";
import type { Environment } from "../../src/platform/environment.js";
import type { JournalEvent } from "../../src/protocol/events.js";
import { emptyTree, type Tree } from "../../src/protocol/tree.js";
import { folder } from "./scratch.js";

/** The file tools, called as an agent at `place` would call them. */
export function fileBench(place: Place, settings: Partial<Settings> = {}, known = new Map<string, string>()) {
  async function call(name: string, input: object) {
    const tool = loopTools.find((one) => one.name === name)!;
    const limits = { ...defaultSettings, ...settings };
    const result = await tool.run(tool.input.parse(input), {
      place,
      limits,
      known,
      signal: new AbortController().signal,
    });
    for (const [path, stamp] of Object.entries(result.known ?? {})) known.set(path, stamp);
    return result;
  }
  return { call, known };
}

interface HostBench {
  env?: Environment;
  diagnostics?: Diagnose;
  cores?: number;
  sandbox?: Pick<Sandbox, "wrap">;
  environmentFor?: ShellToolOptions["environmentFor"];
  cwd?: string;
  settings?: Partial<Settings>;
  gate?: Partial<Gate>;
  tree?: Tree;
  flush?: () => Promise<void>;
}

/** The host's tools with real processes, for the agents "a" and "b", and a gate that allows everything. */
export function hostBench({
  cwd = folder(),
  tree = emptyTree,
  flush = async () => {},
  ...options
}: HostBench = {}) {
  const events: JournalEvent[] = [];
  const journal = new Journal(
    { append: (event) => events.push(event), flush, size: 0, close: async () => {} },
    tree,
  );
  for (const agentId of tree.agents.length > 0 ? [] : ["a", "b"]) {
    const spec = {
      agentId,
      parentId: null,
      agentType: "any",
      path: "root" as const,
      description: "",
      brief: "",
    };
    journal.record({ type: "agent.created", ...spec, model: "", cwd, depth: 0, tools: [], readOnly: false });
    journal.record({ type: "agent.state", agentId, state: "running" });
  }
  const settings = { ...defaultSettings, ...options.settings };
  const context = {
    journal,
    setup: { current: { settings, rules: [] } as unknown as Setup },
    inboxes: {
      deliver: (agentId, message, wakes) =>
        journal.record({ type: "message.queued", agentId, message: { id: "", ...message }, wakes }),
    },
    outputDir: join(folder(), "output"),
    env: { PATH: process.env.PATH, HOME: folder() },
    ...options,
  } as SessionContext;
  const gate = {
    authorize: async () => ({ allowed: true, sandboxed: false }),
    changesNothing: async () => false,
    readable: async (_, paths) => paths,
    rightsOf: async () =>
      ({ rules: journal.tree.allow.map((text) => ({ effect: "allow", ...parseRule(text) })) }) as AgentRights,
    ...options.gate,
  } as Gate;
  const commands = new AgentCommands(context, options.cores ?? 4);
  const sandbox = options.sandbox as Sandbox;
  const tools = [
    shellFeature({ commands, gate, sandbox, environmentFor: options.environmentFor }, context.env),
    filesFeature(context, { gate, checkout: cwd, diagnose: options.diagnostics }),
    webFeature(context, gate, () => Promise.reject(new Error("This test has no model."))),
  ].flatMap((feature) => feature.tools!() as HostTool[]);
  async function call(name: string, input: object, context: Partial<HostContext> = {}) {
    const tool = tools.find((one) => one.name === name)!;
    const { signal } = new AbortController();
    const base = {
      agent: journal.agent("a"),
      callId: "call",
      place: { cwd },
      settings,
      sandboxed: false,
      offset: 0,
    };
    return tool.run(tool.input.parse(input), { ...base, yieldSlot: () => {}, signal, ...context });
  }
  return { commands, tools, cwd, journal, events, call };
}
