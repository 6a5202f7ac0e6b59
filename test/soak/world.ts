/** A seed's own folder: a small repository with the user's unfinished work in it, and a home. */
import { execFile } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  realpathSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import type { Plan } from "./plan.js";
import { COMMITTED_SECRETS, HIDING_RULES, UNTRACKED_SECRETS } from "./secrets.js";

export const RULES = {
  allow: ["Edit", "Bash", "Land", "mcp__small"],
  ask: ["Edit(guarded/**)"],
  deny: ["Edit(secret/**)", ...HIDING_RULES, "Bash(tee *)", "Agent(Plan)"],
};

const definition = (name: string, field: string) =>
  `---\nname: ${name}\ndescription: ${name}\n${field}\n---\nWork.\n`;

function writeFiles(dir: string, files: Record<string, string>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
}

export class World {
  readonly root: string;
  checkout: string;
  /** The process that has the session now. */
  pid = 0;
  readonly skeinHome: string;
  readonly env: Record<string, string>;
  /** What the user's own files must hold at the end. */
  readonly userFiles = {
    "notes.txt": "committed\nunstaged\n",
    "staged.txt": "staged\n",
    "new.txt": "untracked\n",
    ...COMMITTED_SECRETS,
    ...UNTRACKED_SECRETS,
  };

  constructor(private readonly plan: Plan) {
    this.root = realpathSync(mkdtempSync(join(tmpdir(), `skein-soak-${plan.seed}-`)));
    this.checkout = join(this.root, "project");
    this.skeinHome = join(this.root, "home", ".skein");
    this.env = {
      // Every process that the engine starts gets the PATH, so this folder in it tells whose they are.
      PATH: `${process.env.PATH}:${this.root}/mark`,
      HOME: join(this.root, "home"),
      SKEIN_HOME: this.skeinHome,
    };
  }

  async git(cwd: string, ...args: string[]) {
    const env = { PATH: process.env.PATH, HOME: this.env.HOME, GIT_OPTIONAL_LOCKS: "0" };
    return (await promisify(execFile)("git", args, { cwd, env })).stdout;
  }

  async create() {
    const { checkout, plan } = this;
    const server = fileURLToPath(new URL("mcp-server.mjs", import.meta.url));
    const small = { command: process.execPath, args: [server], env: { MODE: plan.mcp } };
    writeFiles(this.env.HOME!, {
      ".claude.json": JSON.stringify({ mcpServers: plan.mcp ? { small } : {} }),
      ".gitconfig": "[user]\nname = Soak\nemail = soak@example.invalid\n",
    });
    writeFiles(checkout, {
      "notes.txt": "committed\n",
      "shared.txt": plan.roles.map(({ name }) => `${name}:\n\n\n\n`).join(""),
      ".gitignore": "lib/\n",
      ...COMMITTED_SECRETS,
      ".claude/agents/nester.md": definition("nester", "tools: Agent, Read, Write, Edit, Bash, mcp__small"),
      ".claude/agents/hasty.md": definition("hasty", "maxTurns: 2"),
    });
    symlinkSync(".env", join(checkout, "shortcut"));
    await this.git(checkout, "init", "-q", "--template=", "-b", "main");
    await this.git(checkout, "add", "-A");
    await this.git(checkout, "commit", "-q", "-m", "First");
    // The last commit must not show the committed secret, which Skein does not promise to hide in history.
    await this.git(checkout, "commit", "-q", "--allow-empty", "-m", "Second");
    writeFiles(checkout, this.userFiles);
    await this.git(checkout, "add", "staged.txt");
  }

  move() {
    renameSync(this.checkout, (this.checkout += "-moved"));
  }

  /** Git takes the worktrees for deleted, as when `$SKEIN_HOME` is on a disk that is not mounted. */
  async pruneWorktrees() {
    if (!existsSync(this.skeinHome)) return;
    renameSync(this.skeinHome, `${this.skeinHome}-away`);
    await this.git(this.checkout, "worktree", "prune");
    renameSync(`${this.skeinHome}-away`, this.skeinHome);
  }

  type(line: string) {
    writeFiles(this.checkout, { "notes.txt": (this.userFiles["notes.txt"] += `${line}\n`) });
  }
}
