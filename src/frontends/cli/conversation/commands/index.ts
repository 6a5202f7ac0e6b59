import type { Completion } from "../../../../protocol/sidebar.js";
import { paragraph, type Look } from "../ui/text.js";
import type { SlashCommand } from "./command.js";
import { reviewCommands } from "./review.js";
import { sessionCommands } from "./sessions.js";
import { settingsCommands } from "./settings.js";
import { steeringCommands } from "./steering.js";

const KEYS = {
  Enter: "Send. While agents work, it arrives at the next step",
  "Ctrl-J, \\ Enter": "Start a new line. Shift-Enter works in some terminals",
  "↑ ↓": "Recall earlier messages. ↓ then goes to the agents",
  Esc: "Interrupt the coordinator, or go back to it",
  "Ctrl-O": "Read the whole conversation, or a long request",
  "Ctrl-C": "Clear the box, or interrupt. Twice, it quits",
};

const COMMANDS: SlashCommand[] = [
  { names: ["help"], summary: "List the commands and keys", run: (host) => host.print(drawHelp) },
  ...reviewCommands,
  ...settingsCommands,
  ...steeringCommands,
  ...sessionCommands,
];

function drawHelp(look: Look): string[] {
  const row = ([name = "", text = ""]: string[]): string[] =>
    paragraph(text, look, undefined, `${look.paint("cyan", name.padEnd(17))} `);
  const commands = COMMANDS.map(({ names: [name], usage = "", summary }) => [`/${name} ${usage}`, summary]);
  return [...commands.flatMap(row), "", ...Object.entries(KEYS).flatMap(row)];
}

/** The built-in command that a message is, if any. The session expands the user's own commands and skills. */
export function parseCommand(text: string): { command: SlashCommand; argument: string } | undefined {
  const [, name = "", argument = ""] = /^\/(\S+)\s*([^]*)$/.exec(text) ?? [];
  const command = COMMANDS.find(({ names }) => names.includes(name.toLowerCase()));
  return command && { command, argument };
}

export function completeCommand(word: string): Completion[] {
  const typed = word.slice(1).toLowerCase();
  return COMMANDS.flatMap(({ names, summary }): Completion[] => {
    const name = names.find((one) => one.startsWith(typed));
    return word.startsWith("/") && name ? [{ kind: "command", text: `/${name}`, detail: summary }] : [];
  });
}
