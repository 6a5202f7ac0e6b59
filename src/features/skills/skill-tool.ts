import * as z from "zod";
import type { Skill } from "../../kernel/setup/setup.js";
import { findSkill, skillText } from "./skill-text.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";

export function skillTool(skills: () => Skill[]): HostTool {
  return defineHostTool({
    name: "Skill",
    description:
      "Load a skill: the user's own instructions for one kind of task. Use only a name that you were given.",
    input: z.object({ skill: z.string(), args: z.string().optional() }),
    access: ({ skill }) => [{ kind: "skill", name: findSkill(skills(), skill)?.name ?? skill }],
    subject: ({ skill }) => skill,
    repeatable: true,
    rehearse: ({ skill }) => skillNamed(skills(), skill),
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
