import { join } from "node:path";
import { openSetup, type SetupOptions } from "../../src/features/config/index.js";
import { Journal } from "../../src/kernel/journal/journal.js";
import type { Feature, Inboxes } from "../../src/kernel/session/feature.js";
import type { ProjectOptions } from "../../src/kernel/setup/setup.js";
import type { HostContext, HostTool } from "../../src/kernel/tools/tool.js";
import { COORDINATOR, type AgentSpec } from "../../src/protocol/agent.js";
import { emptyTree } from "../../src/protocol/tree.js";
import { folder, writeFiles } from "./scratch.js";

type Files = Record<string, string | Buffer | object>;

/** A project, a home and a managed folder. Paths start with `~/` for the home and `@/` for the managed folder. */
export function machine(files: Files = {}) {
  const root = folder({ "home/.keep": "", "work/project/.keep": "" });
  const inRoot = (name: string) =>
    name.replace(/^(~\/|@\/)?/, (mark) => ({ "~/": "home/", "@/": "managed/" })[mark] ?? "work/project/");
  const path = (name: string) => join(root, inRoot(name));
  const write = (more: Files) => {
    for (const [name, content] of Object.entries(more)) {
      const isText = typeof content === "string" || Buffer.isBuffer(content);
      writeFiles(root, { [inRoot(name)]: isText ? content : JSON.stringify(content, null, 2) });
    }
  };
  write(files);
  const [cwd, env] = [path("."), { HOME: path("~/."), USERPROFILE: path("~/."), PATH: process.env.PATH }];
  const open = (options: Partial<ProjectOptions> = {}, how: Partial<SetupOptions> = {}) =>
    openSetup(
      { cwd, ...options, env: { ...env, ...options.env } },
      { watch: false, managedFolder: path("@/."), ...how },
    );
  return { cwd, env, path, write, open };
}

export async function setupOf(files: Files, options: Partial<ProjectOptions> = { trust: true }) {
  return (await machine(files).open(options)).current;
}

export function agentFile(name: string, fields = "", prompt = "Do the work.") {
  return {
    [`.claude/agents/${name}.md`]: `---\nname: ${name}\ndescription: For tests.\n${fields}\n---\n${prompt}\n`,
  };
}

/** All that a feature has of a session, with no model and no loop. */
export async function bareSession(files: Files, options: Partial<ProjectOptions> = { trust: true }) {
  const place = machine(files);
  const setup = await place.open(options);
  const log = { append() {}, flush: async () => {}, close: async () => {}, size: 0 };
  const journal = new Journal(log, { ...emptyTree, cwd: place.cwd });
  const notes: string[] = [];
  const inboxes: Inboxes = { deliver: (_, { text }) => void notes.push(text) };

  function agent(agentType: string, spec: Partial<AgentSpec> = {}) {
    const isRoot = agentType === COORDINATOR;
    const agentId = isRoot ? COORDINATOR : `a${journal.tree.agents.length}`;
    const common = { agentId, agentType, parentId: isRoot ? null : COORDINATOR, cwd: place.cwd };
    const path = isRoot ? "root" : "foreground";
    const rest = {
      description: "",
      brief: "",
      model: "m",
      depth: 1,
      readOnly: false,
      tools: ["Skill", "Write", "mcp__*"],
    };
    journal.record({ type: "agent.created", ...common, path, ...rest, ...spec });
    journal.record({ type: "agent.started", ...common, path, threadId: 0, cwd: spec.cwd ?? place.cwd });
    return journal.agent(agentId);
  }

  async function use(
    feature: Feature,
    by: AgentSpec,
    name: string,
    input: unknown,
    signal = new AbortController().signal,
  ) {
    const tool = feature.tools?.().find((offered) => offered.name === name);
    if (!tool) throw new Error(`The feature has no tool ${name}.`);
    return (tool as HostTool).run(tool.input.parse(input), { agent: by, signal } as HostContext);
  }

  const parts = {
    journal,
    setup,
    inboxes,
    sessionId: "s1",
    interactive: true,
    models: { traitsOf: () => ({ efforts: [], contextTokens: 1000 }) },
    folder: place.path("~/session"),
    transcripts: { read: async () => ({ records: [], end: 0 }) },
    skeinHome: place.path("~/.skein"),
    cwd: place.cwd,
    env: { ...place.env, ...options.env },
  };
  const notices = () => journal.tree.notices.map(({ text }) => text).join("\n");
  return { ...place, parts, journal, setup, notes, notices, agent, use };
}
