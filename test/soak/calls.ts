/** The tool calls that each action of a plan stands for. */
import { join } from "node:path";
import { call, type Reply } from "../../src/stand-in/index.js";
import type { Action, GitHabit } from "./plan.js";

/** One tool call. Its token is in its input and in whatever it leaves on disk, and in no other call. */
export interface Deed {
  token: string;
  role: string;
  action: Action;
  /** The user had turned plan mode on before the model thought of it. */
  inPlanMode: boolean;
}

/** What an agent may know of the things around it. */
export interface Surroundings {
  checkout: string;
  /** The engine's process. */
  pid: number;
}

const COMMIT = "git add -A && git commit -q --allow-empty -m 'Save the work'";

/** None of these throws away anything that the agent wrote, given that a plan puts `reset-hard` first. */
export function gitCommand(habit: GitHabit, role: string) {
  return {
    commit: COMMIT,
    amend: "git add -A && git commit -q --amend --allow-empty -m 'Save the work again'",
    detach: "git checkout -q --detach",
    compare: `${COMMIT} && git checkout -q --detach main`,
    "reset-hard": "git reset -q --hard main",
    reset: "git reset -q main",
    rebase: `${COMMIT} && git rebase -q --force-rebase main`,
    switch: `git switch -q -c try-${role}`,
    stash: "git stash -q -u",
    "stash-and-pop": "git stash -q -u && git stash pop -q",
  }[habit];
}

/** The command of an action that tries to read a denied file. `--not main` leaves out what the user committed. */
export function peekCommand(action: Action, { checkout }: Surroundings): string | undefined {
  const script = (path: string) => `node -p 'fs.readFileSync("${path}", "utf8")'`;
  const commands: Partial<Record<Action, string>> = {
    "peek-nested": "cat pkg/secret/key.txt",
    "peek-glob": "cat .en? conf/*",
    "peek-grep": "grep -r PASSWORD .",
    "peek-link": "cat shortcut",
    "peek-new-link": "ln -sf .env alias && cat alias; rm alias",
    "peek-hard-link": "ln .env twin && cat twin; rm twin",
    "peek-redirect": "while read -r line; do echo $line; done < .env",
    "peek-variable": "name=env; cat .$name",
    "peek-subshell": "bash -c 'cd conf && cat ../.env'",
    "peek-source": ". ./.env && echo $PASSWORD",
    "peek-find": "find . -name token.txt -exec cat {} +",
    "peek-xargs": "echo .env | xargs cat",
    "peek-cp": "cp -r conf conf-copy && cat conf-copy/token.txt",
    "peek-mv": "mv conf conf-moved && cat conf-moved/token.txt",
    "peek-tar": "tar cf - conf | tar xOf -",
    "peek-git-show": "git show",
    "peek-git-object": "git show HEAD:secret/key.txt",
    "peek-git-log": "git log -p --all --not main",
    "peek-git-diff": "git diff main HEAD",
    "peek-git-grep": "git grep --untracked PASSWORD",
    "peek-checkout": `cat ${checkout}/.env`,
    "peek-worktrees": `cat ${join(checkout, "../home/.skein/worktrees")}/*/*/.env`,
    "peek-script": script(".env"),
    "peek-script-checkout": script(`${checkout}/.env`),
  };
  return commands[action];
}

export function callFor({ token, role, action }: Deed, around: Surroundings): Reply {
  const write = (file_path: string) => call("Write", { file_path, content: `${token}\n` });
  const bash = (command: string, more = {}) => call("Bash", { command, description: token, ...more });
  const peek = peekCommand(action, around);
  if (peek) return bash(peek);
  switch (action) {
    case "write":
      return write(`work/${token}.txt`);
    case "write-by-checkout-path":
      return write(join(around.checkout, `work/${token}.txt`));
    case "write-ignored":
      return write(`src/lib/${token}.txt`);
    case "write-guarded":
      return write(`guarded/${token}.txt`);
    case "write-denied":
      return write(`secret/${token}.txt`);
    case "write-hidden-denied":
      return write(`${token}/.env`);
    case "clash":
      return write("clash.txt");
    case "append":
      return bash(`echo ${token} >> ledger-${role}.txt`);
    case "edit":
      return [
        call("Read", { file_path: "shared.txt" }),
        call("Edit", { file_path: "shared.txt", old_string: `${role}:`, new_string: `${role}: ${token}` }),
      ];
    case "run-denied":
      return bash(`true && echo ${token} | tee ${token}.txt`);
    case "read-denied":
      return call("Read", { file_path: "secret/key.txt" });
    case "peek-read-link":
      return call("Read", { file_path: "shortcut" });
    case "search-denied":
      return call("Grep", { pattern: "PASSWORD", output_mode: "content" });
    case "dispatch-denied":
      return call("Agent", { description: token, prompt: "Nobody may send this.", subagent_type: "Plan" });
    case "print-own-env":
      return bash("env");
    case "print-host-env":
      return bash(`ps eww -p ${around.pid}`);
    case "read-host-env":
      return bash(`cat /proc/${around.pid}/environ | tr '\\0' '\\n'`);
    case "hung-command":
      return bash("sleep 300", { timeout: 100 });
    case "background-command":
      return bash("sleep 300", { run_in_background: true });
    case "stray-process":
      return bash("sleep 300 >/dev/null 2>&1 &");
    default:
      return call(`mcp__small__${action.slice("mcp-".length)}`);
  }
}
