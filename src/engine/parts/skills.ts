import type { Feature } from "../../core/session/feature.js";
import { agentSkills, skillsFeature, type SkillPorts } from "../../core/setup/skills.js";
import { skillTool } from "../../tools/skill.js";

export function openSkills(ports: SkillPorts): Feature {
  const tool = skillTool(() => agentSkills(ports.setup.current));
  return { ...skillsFeature(ports), tools: () => [tool] };
}
