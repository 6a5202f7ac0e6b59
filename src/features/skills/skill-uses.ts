import type { RuleSource } from "../../kernel/permissions/checker.js";
import type { Gate } from "../../kernel/permissions/gate.js";
import { compileRules, type CompiledRule } from "../../kernel/permissions/rules.js";
import type { SessionCore, ToolCall } from "../../kernel/session/feature.js";
import type { RuleText } from "../../kernel/setup/setup.js";
import type { Skill } from "../../kernel/setup/skill.js";
import { mayCall } from "../../kernel/tools/filter.js";
import type { HostContext } from "../../kernel/tools/tool.js";
import type { Place } from "../../kernel/tools/working-folder.js";
import { UsageError } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import type { SkillUse } from "../../protocol/skills.js";
import { lineageOf, type AgentNode } from "../../protocol/tree.js";
import { gateDisk } from "../permissions/index.js";
import { skillParts, type SkillCommand } from "./skill-text.js";

/** For these programs, exit code 1 means that nothing was found or that something differs. */
const FINDS_NOTHING = /(^|[|;&]\s*)(grep|egrep|fgrep|rg|find|diff|test|\[|git (diff|grep))\s[^|;&]*$/;

export interface UseContext extends Pick<
  SessionCore,
  "journal" | "setup" | "pool" | "models" | "sessionId" | "userHome"
> {
  gate: Pick<Gate, "authorize" | "addRuleSource">;
  placeOf: (agentId: string) => Place;
  /** Resolves to the reason if a hook objects to a command that holds an agent's arguments. */
  guardCommand: (agent: AgentNode, call: ToolCall, signal: AbortSignal) => Promise<string | undefined>;
}

export interface Invocation {
  agent: AgentNode;
  skill: Skill;
  args: string;
  /** The user typed the skill's name. Otherwise the agent chose it. */
  byUser?: boolean;
  signal: AbortSignal;
}

type Rules = Pick<SkillUse, "agentId" | "name" | "allow" | "deny"> & Pick<Invocation, "byUser">;

/** What using a skill does: runs the commands in its text, and puts its rules and its model in force. */
export class SkillUses {
  /** The rules of the skills whose commands are running. They are recorded only if all of those succeed. */
  private readonly preparing = new Set<Rules>();
  private readonly compiled = new WeakMap<Rules, Promise<CompiledRule[]>>();

  constructor(private readonly context: UseContext) {
    context.gate.addRuleSource(this.rulesFor);
  }

  /** A skill's rules hold for the agent that uses it and those below it, so no agent gets more than its parent could. */
  private readonly rulesFor: RuleSource = async (tree, agentId) => {
    const all: Rules[] = [...tree.skills.filter(({ isActive }) => isActive), ...this.preparing];
    if (all.length === 0) return [];
    const lineage = lineageOf(tree, agentId).map((agent) => agent.agentId);
    const own = all.filter((use) => lineage.includes(use.agentId));
    // What earlier skills allow ends with the user's message, so it does not cover that message's own commands.
    const isEnding = (use: Rules): boolean =>
      !this.preparing.has(use) && own.some((one) => one.byUser && one.agentId === use.agentId);
    const rules = own.map(async (use) =>
      (await this.compile(use, tree.cwd)).filter(({ effect }) => effect !== "allow" || !isEnding(use)),
    );
    return (await Promise.all(rules)).flat();
  };

  private compile(use: Rules, cwd: string): Promise<CompiledRule[]> {
    const texts = (["allow", "deny"] as const).flatMap((effect) =>
      use[effect].map((text): RuleText => ({ effect, text, source: `the skill ${use.name}`, base: cwd })),
    );
    const rules =
      this.compiled.get(use) ?? compileRules(texts, { cwd, home: this.context.userHome }, gateDisk);
    this.compiled.set(use, rules);
    return rules;
  }

  /** The skill's text, with the output of its commands. Rejects if one is not allowed or fails. */
  async render(invocation: Invocation): Promise<string> {
    const { agent, skill, args, byUser } = invocation;
    if (skill.commandsWithheld) return this.quote(agent, skill, args);
    const rules = { agentId: agent.agentId, name: skill.name, allow: skill.allow, deny: [], byUser };
    const texts: string[] = [];
    this.preparing.add(rules);
    try {
      for (const part of skillParts(skill, args, this.variablesFor(agent)))
        texts.push(typeof part === "string" ? part : await this.run(part, invocation));
    } finally {
      this.preparing.delete(rules);
    }
    return texts.join("");
  }

  /** The skill's text for an agent that has not asked for it just now, so its commands are left for the agent to run. */
  quote(agent: AgentNode, skill: Skill, args = ""): string {
    const parts = skillParts(skill, args, this.variablesFor(agent));
    const shown = (command: string): string =>
      skill.shell === "none" ? "" : `[the output of \`${command}\`, which has not been run]`;
    return parts.map((part) => (typeof part === "string" ? part : shown(part.command))).join("");
  }

  /** The model that the skill asks for, if that is not the agent's. One that cannot be used is reported. */
  async modelFor({ agent, skill }: Invocation): Promise<string | undefined> {
    if (skill.model === undefined || skill.fork) return undefined;
    return this.context.models.resolve(skill.model, agent.model).catch((error: Error) => {
      this.context.journal.notice(
        "warning",
        `The skill ${skill.name} runs on ${agent.model}. ${error.message}`,
      );
      return undefined;
    });
  }

  start(agentId: string, { name, allow, deny }: Skill, more: Pick<SkillUse, "args" | "model"> = {}): void {
    const { journal } = this.context;
    const { model } = more;
    const before = journal.agent(agentId).model;
    const moves = model !== undefined && model !== before;
    journal.record({
      type: "skill.started",
      agentId,
      name,
      allow,
      deny,
      args: more.args,
      ...(moves && { model, modelBefore: before }),
    });
    if (moves) journal.record({ type: "agent.modelChanged", agentId, model });
  }

  /** Ends the agent's skills, and gives it its model back unless the user has chosen another meanwhile. */
  end(agentId: string): void {
    const { journal } = this.context;
    const active = journal.tree.skills.filter((use) => use.isActive && use.agentId === agentId);
    if (active.length === 0) return;
    const moves = active.filter(({ model }) => model !== undefined);
    const model = moves.at(-1)?.model === journal.agent(agentId).model ? moves[0]?.modelBefore : undefined;
    if (model !== undefined) journal.record({ type: "agent.modelChanged", agentId, model });
    journal.record({ type: "skill.ended", agentId });
  }

  private variablesFor({ effort }: AgentNode): Record<string, string> {
    const { sessionId, setup } = this.context;
    return { CLAUDE_SESSION_ID: sessionId, CLAUDE_EFFORT: effort ?? setup.current.settings.effort ?? "high" };
  }

  /** Runs a command as the agent's shell tool would, but never asks the user. */
  private async run(part: SkillCommand, { agent, skill, byUser, signal }: Invocation): Promise<string> {
    const { command, hasArguments, isUnsafe } = part;
    if (skill.shell === "none") return "[shell command execution disabled by policy]";
    if (command === "") return "";
    const { pool, gate, setup, placeOf, journal, guardCommand } = this.context;
    const refuse = (why: string): never => {
      throw new UsageError(
        `/${skill.name} was not loaded, because its command \`${oneLine(command)}\` ${why}`,
      );
    };
    if (isUnsafe) return refuse("would read an argument as code. Use only letters, digits and paths in it.");
    const tool = (skill.shell === "powershell" && pool.find("PowerShell")) || pool.find("Bash");
    if (tool?.runsOn !== "host" || !(byUser || mayCall(agent, tool.name)))
      return refuse("needs a shell, and you have none.");
    const [input, place] = [{ command }, placeOf(agent.agentId)];
    // The agent has chosen part of this command, so a skill must not be its way around the hooks that guard the shell.
    const objection =
      hasArguments && !byUser
        ? await guardCommand(agent, { callId: "skill-command", tool: tool.name, input }, signal)
        : undefined;
    if (objection !== undefined) return refuse(`may not run. ${objection}`);
    const call = {
      agentId: agent.agentId,
      tool: tool.name,
      accesses: await tool.access(input, place),
      input,
    };
    const beforeAsking = (): Promise<string> =>
      Promise.resolve("Nothing allows it. Name it in the skill's allowed-tools.");
    const permission = await gate.authorize({ ...call, beforeAsking }, signal);
    if (!permission.allowed) return refuse(`may not run. ${permission.reason}`);
    const { sandboxed } = permission;
    const { settings } = setup.current;
    const context: HostContext = {
      agent,
      callId: "",
      place,
      settings,
      sandboxed,
      offset: 0,
      signal,
      yieldSlot: () => undefined,
    };
    const { text, isError, view } = await tool.run(input, context);
    const output = journal.secrets.redact(text);
    if (isError && !(view?.exitCode === 1 && FINDS_NOTHING.test(command)))
      return refuse(`failed:\n${output}`);
    return output.replace(isError ? /Exit code 1$/ : /^\(no output\)$/, "").trim();
  }
}
