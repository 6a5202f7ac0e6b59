import * as z from "zod";
import type { DispatchInput } from "../../kernel/session/dispatch-rules.js";
import type { Dispatcher } from "../../kernel/session/dispatcher.js";
import type { SessionCore } from "../../kernel/session/feature.js";
import { findSkill, type Skill } from "../../kernel/setup/skill.js";
import type { Access } from "../../kernel/tools/access.js";
import { mayCall } from "../../kernel/tools/filter.js";
import { defineHostTool, type HostContext, type HostTool, type ToolResult } from "../../kernel/tools/tool.js";
import { childrenOf } from "../../protocol/tree.js";
import { skillParts, withHeading } from "./skill-text.js";
import type { SkillUses } from "./skill-uses.js";

export interface ToolContext extends Pick<SessionCore, "journal" | "setup" | "interactive"> {
  dispatcher: Pick<Dispatcher, "accessesOf" | "dispatch" | "runForUser">;
}

export function skillTool(
  session: ToolContext,
  uses: SkillUses,
  isInReach: (skill: Skill) => boolean,
): HostTool {
  const { journal, setup, dispatcher, interactive } = session;
  // These calls began in an earlier process.
  const cutOff = new Set(journal.tree.agents.flatMap(({ begun }) => begun));

  function dispatchOf({ name, fork, model }: Skill, prompt: string): DispatchInput {
    const background = fork?.background && interactive;
    return {
      description: `/${name}`,
      prompt,
      subagent_type: fork?.agentType,
      model,
      run_in_background: background,
    };
  }

  function accessesOf(written: string): Access[] {
    const skill = findSkill(setup.current.skills.filter(isInReach), written);
    if (!skill) return [{ kind: "skill", name: written }];
    const grants = [
      ...skill.allow.map((rule) => `the allow rule ${rule}`),
      ...skill.deny.map((rule) => `the deny rule ${rule}`),
      ...(skill.hooks.length > 0 ? ["its own hooks"] : []),
    ];
    const own = {
      kind: "skill",
      name: skill.name,
      aliases: [written, skill.alias ?? written],
      grants,
    } as const;
    return [own, ...(skill.fork ? dispatcher.accessesOf(dispatchOf(skill, "")) : [])];
  }

  /** The new agent gets the skill's rules before it can make a call. */
  async function runAsAgent(skill: Skill, prompt: string, context: HostContext): Promise<ToolResult> {
    const unsubscribe = journal.subscribe((event) => {
      if (
        event.type === "agent.created" &&
        event.parentId === context.agent.agentId &&
        event.callId === context.callId
      )
        uses.start(event.agentId, skill);
    });
    return dispatcher
      .dispatch(dispatchOf(skill, prompt), { ...context, effort: skill.effort })
      .finally(unsubscribe);
  }

  return defineHostTool({
    name: "Skill",
    description:
      "Load a skill: the user's own instructions for one kind of task. Use only a name that you were given.",
    input: z.object({ skill: z.string(), args: z.string().optional() }),
    access: ({ skill }) => accessesOf(skill),
    subject: ({ skill }) => skill,
    repeatable: true,
    // A skill's rules apply to the calls after it.
    ordered: true,
    dryRun: ({ skill }) => skillNamed(setup.current.skills.filter(isInReach), skill),
    async run({ skill: name, args = "" }, context) {
      const { agent, callId, signal } = context;
      const skill = skillNamed(setup.current.skills.filter(isInReach), name);
      const earlier = childrenOf(journal.tree, agent.agentId).find((child) => child.callId === callId);
      if (earlier && cutOff.has(callId)) return runAsAgent(skill, earlier.brief, context);
      if (cutOff.delete(callId) && skillParts(skill, args).some((part) => typeof part !== "string"))
        throw new Error(
          "Skein was cut off while this skill's commands ran. Load it again if it is safe to repeat them.",
        );

      const invocation = { agent, skill, args, signal };
      const text = withHeading(skill, await uses.render(invocation));
      // An agent that may not dispatch does the skill's task itself, with the tools that it has.
      if (skill.fork && mayCall(agent, "Agent")) return runAsAgent(skill, text, context);
      uses.start(agent.agentId, skill, { args, model: await uses.modelFor(invocation) });
      return { text, view: { path: skill.file } };
    },
  });
}

function skillNamed(all: Skill[], name: string): Skill {
  const skill = findSkill(all, name);
  if (skill?.forAgents) return skill;
  if (skill)
    throw new Error(
      `Only the user can run /${skill.name}. Suggest that, and do not do its steps another way.`,
    );
  const choices = all.flatMap((known) => (known.forAgents ? known.name : [])).join(", ");
  throw new Error(
    `There is no skill ${name}. ${choices === "" ? "Go on without one." : `There are: ${choices}.`}`,
  );
}
