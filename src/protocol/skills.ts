import type { JournalEvent } from "./events.js";

/** One use of a skill by an agent. */
export interface SkillUse {
  agentId: string;
  name: string;
  /** Absent if the skill's text is in a message, which a compaction keeps anyway. */
  args?: string;
  /** The permission rules that it adds. */
  allow: string[];
  deny: string[];
  /** The model that it moved the agent to, and the one that the agent had. */
  model?: string;
  modelBefore?: string;
  /** Its rules and its model are in force. Its hooks stay after that. */
  isActive: boolean;
}

export type SkillEvent =
  | ({ type: "skill.started" } & Omit<SkillUse, "isActive">)
  /** The agent's turn is over, and with it all of its skills. */
  | { type: "skill.ended"; agentId: string };

export function foldSkills(uses: readonly SkillUse[], event: JournalEvent): readonly SkillUse[] {
  if (event.type === "skill.ended")
    return uses.map((use) =>
      use.isActive && use.agentId === event.agentId ? { ...use, isActive: false } : use,
    );
  if (event.type !== "skill.started") return uses;
  const { type, time, ...use } = event;
  return [...uses, { ...use, isActive: true }];
}
