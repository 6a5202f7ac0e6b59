import type { Hook } from "./hooks.js";
import type { Plugin } from "./plugin.js";
import type { Effort } from "./settings.js";

/** The files that a skill or an instruction file is about: those in `folder`, or only those that match `globs` there. */
export interface FileScope {
  folder: string;
  globs?: string[];
}

/** A skill or a command: a prompt that is loaded when it is used. */
export interface Skill {
  name: string;
  /** The `name` in its front matter, if that differs. It finds the skill unless another has that name. */
  alias?: string;
  /** Empty if agents see only its name. */
  description: string;
  argumentHint?: string;
  /** The names of its arguments, in order. */
  argumentNames: string[];
  body: string;
  /** What each `${NAME}` in the body stands for, apart from those that depend on the session. */
  placeholders: Record<string, string>;
  file: string;
  kind: "skill" | "command";
  source: "managed" | "user" | "project" | "plugin";
  plugin?: Plugin;
  /** The skill is listed to agents, and they may load it. */
  forAgents: boolean;
  /** The user may run it as `/NAME`. */
  forUser: boolean;
  /** It is listed to an agent only once the agent works on one of these files. */
  scope?: FileScope;
  /** Allow and deny rules that hold from its use until the user's next message. */
  allow: string[];
  deny: string[];
  model?: string;
  effort?: Effort;
  /** It runs as the task of a new agent of this type. */
  fork?: { agentType: string; background: boolean };
  /** They run from its first use until the session ends. */
  hooks: Hook[];
  /** What runs the commands in its text. With `none`, a setting forbids them. */
  shell: "bash" | "powershell" | "none";
  /** Its folder is not trusted, so its commands are shown to the agent and not run. */
  commandsWithheld?: boolean;
}

/** A fenced block that opens with three backticks and `!`, or a code span after a `!` at the start of a word. */
export const SKILL_COMMAND = /```![^\S\n]*\n?([^]*?)\n?```|(?<=^|\s)!`([^`]+)`/g;

/** Finds a skill by its name, or else by its alias or the last part of its name, if only one skill has that. */
export function findSkill(skills: Skill[], written: string): Skill | undefined {
  const wanted = written.replace(/^\//, "").toLowerCase();
  const others = skills.filter(
    ({ name, alias }) => name.toLowerCase().endsWith(`:${wanted}`) || alias?.toLowerCase() === wanted,
  );
  return (
    skills.find(({ name }) => name.toLowerCase() === wanted) ?? (others.length === 1 ? others[0] : undefined)
  );
}
