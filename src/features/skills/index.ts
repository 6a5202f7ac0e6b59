import * as z from "zod";
import type { Feature, SessionContext } from "../../kernel/session/feature.js";
import type { Definition, Setup, Skill } from "../../kernel/setup/setup.js";
import { mayCall } from "../../kernel/tools/filter.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import { UsageError } from "../../platform/errors.js";
import { COORDINATOR, type Message } from "../../protocol/agent.js";
import { findAgent, type AgentNode } from "../../protocol/tree.js";
import { findSkill, skillList, skillText } from "./skill-text.js";

function agentSkills({ skills }: Setup): Skill[] {
  return skills.filter(({ forAgents }) => forAgents);
}

/** Gives agents their skills and saved notes in the first message, and expands the user's `/NAME` commands. */
export function skillsFeature({
  journal,
  setup,
  inboxes,
}: Pick<SessionContext, "journal" | "setup" | "inboxes">): Feature {
  const listFor = (agent: AgentNode | undefined, skills: Skill[]): string[] =>
    agent && skills.length > 0 && mayCall(agent, "Skill") ? [skillList(skills)] : [];

  function preloaded({ name, skills = [] }: Definition): string[] {
    return skills.flatMap((wanted) => {
      const skill = findSkill(setup.current.skills, wanted);
      if (!skill)
        journal.notice("warning", `The agent ${name} names the skill ${wanted}, and there is none.`);
      return skill ? [skillText(skill)] : [];
    });
  }

  function startingText(agent: AgentNode): string[] {
    const definition = setup.current.definitions.find(
      ({ name }) => agent.parentId && name === agent.agentType,
    );
    const own = definition ? [...preloaded(definition), ...memoryOf(definition, agent)] : [];
    return [...listFor(agent, agentSkills(setup.current)), ...own];
  }

  let known = agentSkills(setup.current);
  const unsubscribe = setup.onChange(() => {
    const added = agentSkills(setup.current).filter(
      (skill) => !known.some(({ name }) => name === skill.name),
    );
    known = agentSkills(setup.current);
    const coordinator = findAgent(journal.tree, COORDINATOR);
    if (coordinator?.startedAt === undefined) return;
    for (const text of listFor(coordinator, added))
      inboxes.deliver(COORDINATOR, { kind: "note", text }, false);
  });

  const tools = [skillTool(() => agentSkills(setup.current))];
  return {
    tools: () => tools,
    prompts: { firstMessage: (agent) => Promise.resolve(startingText(agent)) },
    agents: {
      beforeUserMessage: (_, message) => Promise.resolve().then(() => withCommand(message, setup.current)),
    },
    close: () => Promise.resolve(unsubscribe()),
  };
}

function memoryOf({ memory }: Definition, agent: AgentNode): string[] {
  if (!memory) return [];
  const mayWrite = !agent.readOnly && (mayCall(agent, "Write") || mayCall(agent, "Edit"));
  const advice = mayWrite ? " Before you finish, add what the next agent of your kind should know." : "";
  return [
    `Your notes from earlier sessions are kept in ${memory.file}.${advice}\n\n${memory.text || "There are none yet."}`,
  ];
}

/** The screen keeps what the user typed, and the model gets the command's text with it. */
function withCommand(message: Message, { skills }: Setup): Message {
  const [, name, args] = /^\s*\/([^\s/]+)(?:\s+(.*))?$/s.exec(message.text) ?? [];
  // Names of that form are the prompts of MCP servers.
  if (name === undefined || name.startsWith("mcp__")) return message;
  const commands = skills.filter(({ forUser }) => forUser);
  const command = findSkill(commands, name);
  if (command) return { ...message, context: [...(message.context ?? []), skillText(command, args?.trim())] };
  // "/tmp is full" is a task, not a misspelt command.
  if (args?.trim()) return message;
  const choices = commands.map((known) => `/${known.name}`).join(", ");
  const advice = choices === "" ? `Write it in .claude/commands/${name}.md.` : `There are: ${choices}.`;
  throw new UsageError(`There is no command /${name}. ${advice}`);
}

function skillTool(skills: () => Skill[]): HostTool {
  return defineHostTool({
    name: "Skill",
    description:
      "Load a skill: the user's own instructions for one kind of task. Use only a name that you were given.",
    input: z.object({ skill: z.string(), args: z.string().optional() }),
    access: ({ skill }) => [{ kind: "skill", name: findSkill(skills(), skill)?.name ?? skill }],
    subject: ({ skill }) => skill,
    repeatable: true,
    dryRun: ({ skill }) => skillNamed(skills(), skill),
    run({ skill: name, args }) {
      const skill = skillNamed(skills(), name);
      return { text: skillText(skill, args), view: { path: skill.file } };
    },
  });
}

function skillNamed(skills: Skill[], name: string): Skill {
  const skill = findSkill(skills, name);
  if (skill) return skill;
  const choices = skills.map((known) => known.name).join(", ");
  throw new Error(
    `There is no skill ${name}. ${choices === "" ? "Go on without one." : `There are: ${choices}.`}`,
  );
}
