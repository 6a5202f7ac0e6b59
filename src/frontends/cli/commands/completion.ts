/** Shell completion. Each shell's script only asks `skein` for the candidates, so it never goes out of date. */
import { readdir } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import type { Command, Option } from "commander";
import { UsageError } from "../../../platform/errors.js";
import type { CommandContext } from "../common/flags.js";

/** A shell completes file names where Skein offers nothing. */
const SCRIPTS: Record<string, string> = {
  bash: `_skein() {
  COMPREPLY=()
  local word
  while IFS= read -r word; do COMPREPLY+=("$(printf %q "$word")"); done < <(
    skein __complete "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null
  )
}
complete -o default -F _skein skein`,
  zsh: `#compdef skein
_skein() {
  local -a found
  found=(\${(f)"$(skein __complete "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( \${#found} )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _skein ]]; then _skein "$@"; else compdef _skein skein; fi`,
  fish: `function __skein_complete
  set -l word (commandline -ct)
  set -l found (skein __complete (commandline -opc)[2..] "$word" 2>/dev/null)
  if set -q found[1]; printf '%s\\n' $found; else; __fish_complete_path "$word"; end
end
complete -c skein -f -a '(__skein_complete)'`,
};

export function completion({ args: [shell = ""], out }: CommandContext): void {
  const script = Object.hasOwn(SCRIPTS, shell) ? SCRIPTS[shell] : undefined;
  if (!script)
    throw new UsageError(`There are completions for ${Object.keys(SCRIPTS).join(", ")}, and not ${shell}.`);
  out.say(script);
}

/** The values of an argument, by the name that its usage gives it. */
async function valuesOf(name: string | undefined): Promise<string[]> {
  if (name === "shell") return Object.keys(SCRIPTS);
  if (name === "id") return readdir(join(process.env.SKEIN_HOME || join(homedir(), ".skein"), "sessions"));
  if (name !== "branch") return [];
  const { openGit } = await import("../../../app/project.js");
  const list = ["for-each-ref", "--format=%(refname:short)", "refs/heads/skein/"];
  return (await (await openGit({ cwd: process.cwd() })).run(list)).stdout.toString().split("\n");
}

/** The candidates for the last of the words that follow `skein`. */
export async function candidates(program: Command, words: string[]): Promise<string[]> {
  const typed = words.at(-1) ?? "";
  let command = program;
  let position = 0;
  let awaitsValue: Option | undefined;
  const options = (): Option[] => {
    const help = command.createHelp();
    return [...help.visibleOptions(command), ...(command === program ? [] : program.options)];
  };
  const subcommands = (): Command[] => (position === 0 ? command.createHelp().visibleCommands(command) : []);
  for (const word of words.slice(0, -1)) {
    const subcommand = subcommands().find((one) => one.name() === word);
    if (word.startsWith("-"))
      awaitsValue = options().find((one) => [one.long, one.short].includes(word) && !one.isBoolean());
    else if (awaitsValue) awaitsValue = undefined;
    else if (subcommand) command = subcommand;
    else position++;
  }
  const find = async (): Promise<string[]> => {
    if (typed.startsWith("-")) return options().flatMap(({ long }) => long ?? []);
    if (awaitsValue) return awaitsValue.argChoices ?? valuesOf(/[<[](\w+)/.exec(awaitsValue.flags)?.[1]);
    const all = command.registeredArguments;
    const argument = all[position] ?? all.find(({ variadic }) => variadic);
    return [...subcommands().map((one) => one.name()), ...(await valuesOf(argument?.name()))];
  };
  // Outside a repository, or before the first session, there is nothing to offer.
  const found = await find().catch((): string[] => []);
  return [...new Set(found)].filter((word) => word !== "" && word.startsWith(typed));
}
