import type { Feature, SessionCore, UserMessage } from "../../kernel/session/feature.js";
import type { Definition, Setup } from "../../kernel/setup/setup.js";
import { findSkill, type Skill } from "../../kernel/setup/skill.js";
import { mayCall } from "../../kernel/tools/filter.js";
import { shorten } from "../../platform/text.js";
import { COORDINATOR, type Message } from "../../protocol/agent.js";
import { findAgent, type AgentNode } from "../../protocol/tree.js";
import { parseCommand } from "./commands.js";
import { skillList, withHeading } from "./skill-text.js";
import { skillTool, type ToolContext } from "./skill-tool.js";
import { SkillUses, type UseContext } from "./skill-uses.js";
import { Subfolders, type SubfolderContext } from "./subfolders.js";

/** What an agent gets again of each skill after a compaction, and of all its skills together. */
const KEPT_BYTES = { each: 20_000, all: 100_000 };

interface SkillsContext
  extends UseContext, ToolContext, SubfolderContext, Pick<SessionCore, "inboxes" | "traitsOf"> {
  /** The user has typed a skill's name. Resolves to more text for the agent, or rejects to refuse the message. */
  beforeExpansion: (
    agent: AgentNode,
    skill: Skill,
    args: string,
    prompt: string,
  ) => Promise<string | undefined>;
}

/** The skills that agents are told of at their start. */
function listed({ skills }: Setup): Skill[] {
  return skills.filter(({ forAgents, scope }) => forAgents && !scope);
}

/** Gives agents their skills, saved notes and subfolders' instructions, and expands the user's `/NAME` commands. */
export function skillsFeature(session: SkillsContext): Feature {
  const { journal, setup, inboxes, dispatcher } = session;
  const [uses, subfolders, closing] = [
    new SkillUses(session),
    new Subfolders(session),
    new AbortController(),
  ];
  const listFor = (agent: AgentNode | undefined, skills: Skill[]): string[] =>
    agent && skills.length > 0 && mayCall(agent, "Skill") ? [skillList(skills)] : [];

  function preloaded({ name, source, skills = [] }: Definition, agent: AgentNode): string[] {
    const all = setup.current.skills;
    return skills.flatMap((wanted) => {
      const inPlugin = source === "plugin" ? findSkill(all, `${name.split(":", 1)[0]}:${wanted}`) : undefined;
      const skill = inPlugin ?? findSkill(all, wanted);
      if (skill?.forAgents) return withHeading(skill, uses.quote(agent, skill));
      const why = skill ? "which only the user may run" : "and there is none";
      journal.notice("warning", `The agent ${name} names the skill ${wanted}, ${why}.`);
      return [];
    });
  }

  async function firstMessage(agent: AgentNode): Promise<string[]> {
    const definition = setup.current.definitions.find(
      ({ name }) => agent.parentId && name === agent.agentType,
    );
    const own = definition ? [...preloaded(definition, agent), ...memoryOf(definition, agent)] : [];
    return [...listFor(agent, listed(setup.current)), ...own, ...(await subfolders.atStart(agent))];
  }

  /** The latest use of each skill that the agent loaded, newest first, for as many as fit. */
  function afterCompaction(agent: AgentNode): string[] {
    let room = Math.min(KEPT_BYTES.all, session.traitsOf(agent.model).contextTokens / 2);
    const loaded = journal.tree.skills.filter(
      ({ agentId, args }) => agentId === agent.agentId && args !== undefined,
    );
    const latest = loaded.filter((use) => use === loaded.findLast(({ name }) => name === use.name));
    return latest.reverse().flatMap(({ name, args }) => {
      const skill = setup.current.skills.find((one) => one.name === name);
      const text = skill && shorten(withHeading(skill, uses.quote(agent, skill, args)), KEPT_BYTES.each);
      return text !== undefined && (room -= Buffer.byteLength(text)) >= 0 ? text : [];
    });
  }

  /** The screen keeps what the user typed, and the model gets the skills' text with it. */
  async function beforeUserMessage(agent: AgentNode, message: Message): Promise<UserMessage> {
    const { skills = [], args = "" } = parseCommand(message.text, setup.current.skills) ?? {};
    const loaded = [];
    for (const skill of skills) {
      const invocation = { agent, skill, args, byUser: true, signal: closing.signal };
      const added = await session.beforeExpansion(agent, skill, args, message.text);
      const text = withHeading(skill, await uses.render(invocation));
      loaded.push({
        skill,
        texts: added === undefined ? [text] : [text, added],
        model: await uses.modelFor(invocation),
      });
    }
    const texts = loaded.flatMap((one) => one.texts);
    const [first] = skills;
    uses.end(agent.agentId);
    if (first?.fork && agent.agentId === COORDINATOR) {
      const { name, model, effort } = first;
      const own = { description: `/${name}`, model, effort };
      uses.start(await dispatcher.runForUser(first.fork.agentType, texts.join("\n\n"), own), first);
      return { ...message, isHandled: true };
    }
    for (const { skill, model } of loaded) uses.start(agent.agentId, skill, { model });
    return texts.length === 0 ? message : { ...message, context: [...(message.context ?? []), ...texts] };
  }

  let known = listed(setup.current);
  const subscriptions = [
    journal.subscribe((event) => subfolders.follow(event)),
    setup.onChange(() => {
      const added = listed(setup.current).filter((skill) => !known.some(({ name }) => name === skill.name));
      known = listed(setup.current);
      const coordinator = findAgent(journal.tree, COORDINATOR);
      if (coordinator?.startedAt === undefined) return;
      for (const text of listFor(coordinator, added))
        inboxes.deliver(COORDINATOR, { kind: "note", text }, false);
    }),
  ];

  const tools = [skillTool(session, uses, (skill) => subfolders.hasReached(skill))];
  return {
    tools: () => tools,
    prompts: { firstMessage, afterCompaction },
    calls: {
      afterCall: async (agent, call, { isError }) =>
        isError ? undefined : subfolders.afterCall(agent, call),
    },
    agents: {
      beforeUserMessage,
      // A subagent's turn is over when it reports. One that will go on after a restart keeps its rules.
      cleanUp: ({ agentId, parentId }, continues) =>
        Promise.resolve(parentId === null || continues ? undefined : uses.end(agentId)),
    },
    close() {
      closing.abort(new Error("The session has closed."));
      for (const unsubscribe of subscriptions) unsubscribe();
      return Promise.resolve();
    },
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
