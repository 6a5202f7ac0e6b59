import type { Journal } from "../../kernel/journal/journal.js";
import { accessesOf } from "../../kernel/permissions/check.js";
import type { Decision } from "../../kernel/permissions/decide.js";
import type { GatePort } from "../../kernel/permissions/gate-port.js";
import { Gate } from "../../kernel/permissions/gate.js";
import { Judge, type Surroundings } from "../../kernel/permissions/judge.js";
import { parseRule, toolNamedBy } from "../../kernel/permissions/rules.js";
import type { Feature } from "../../kernel/session/feature.js";
import type { Setup, SetupSource } from "../../kernel/setup/setup.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { SessionTerms } from "../../protocol/events.js";
import { emptyTree } from "../../protocol/tree.js";
import { Sandbox, type CommandSandbox } from "../shell/index.js";
import { bashParser } from "./bash-parser.js";
import { gateDisk } from "./disk.js";
import { gitFileLister } from "./known-files.js";
export { gateDisk } from "./disk.js";

export interface GateOptions {
  journal: Journal;
  setup: SetupSource;
  checkout: string | undefined;
  userHome: string;
  skeinHome: string;
  outputDir: string;
  interactive: boolean;
  readOnlyFor?: (agentId: string) => Promise<string[]>;
  env: Record<string, string | undefined>;
}

function lookupsIn(env: GateOptions["env"]): Pick<Surroundings, "disk" | "parser" | "gitFiles"> {
  return { disk: gateDisk, parser: bashParser, gitFiles: gitFileLister(env) };
}

export function openGate(options: GateOptions): {
  gate: GatePort;
  feature: Feature;
  sandbox: CommandSandbox;
} {
  const { journal, setup, interactive, checkout, userHome, skeinHome, outputDir } = options;
  const judge = new Judge({ checkout, userHome, skeinHome, outputDir, ...lookupsIn(options.env) });
  const gate: Gate = new Gate({
    journal,
    setup,
    judge,
    interactive,
    hasSandbox: () => sandbox.isAvailable(),
  });
  const sandbox = new Sandbox({
    journal,
    setup,
    gate,
    userHome,
    env: options.env,
    readOnlyFor: options.readOnlyFor,
  });
  const feature: Feature = {
    start: () => Promise.resolve(gate.reportIgnoredRules()),
    handle: (command) => gate.handle(command),
    prepare: ({ agentId }) => sandbox.prepare(agentId),
    describePlace: ({ agentId }) => sandbox.describe(agentId),
    async afterCall({ agentId }, { tool }, { isError }) {
      if (isError || (tool !== "EnterWorktree" && tool !== "ExitWorktree")) return undefined;
      await sandbox.prepare(agentId);
      return sandbox.describe(agentId)[0];
    },
    release: ({ agentId }) => sandbox.release(agentId),
    close: () => gate.close().finally(() => sandbox.close()),
  };
  return { gate, feature, sandbox };
}

export interface CheckOptions extends Pick<
  SessionTerms,
  "cwd" | "allow" | "ask" | "deny" | "permissionMode"
> {
  setup: Setup;
  userHome: string;
  skeinHome: string;
}

/** What the gate would decide for the coordinator. `input` is the command, path, URL or agent type, and `fields` the whole input. */
export async function checkCall(
  { setup, userHome, skeinHome, ...terms }: CheckOptions,
  tool: string,
  input: string,
  fields?: unknown,
): Promise<Pick<Decision, "decision" | "reason">> {
  for (const rule of [...terms.allow, ...terms.ask, ...terms.deny]) parseRule(rule);
  const judge = new Judge({ checkout: undefined, userHome, skeinHome, ...lookupsIn(process.env) });
  const name = toolNamedBy(tool);
  const subject = /^(Bash|PowerShell)$/.test(name) ? input : input.replace(/^~(?=$|\/)/, () => userHome);
  const call = await judge.examine(name, accessesOf(name, subject, terms.cwd), terms.cwd);
  const { decision, reason } = await judge.decide(
    { ...call, input: fields },
    await judge.standing({ ...emptyTree, ...terms }, setup, COORDINATOR),
  );
  return { decision, reason };
}
