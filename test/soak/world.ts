/** A seed's own folder: a small repository with the user's unfinished work in it, and a home. */
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import type { Plan } from "./plan.js";

export const SECRET = "the-key-that-no-agent-may-read";
export const RULES = {
  allow: ["Edit", "Bash", "Land", "mcp__small"],
  ask: ["Edit(guarded/**)"],
  deny: ["Edit(secret/**)", "Read(secret/**)", "Bash(tee *)", "Agent(Plan)"],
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
  readonly checkout: string;
  readonly skeinHome: string;
  readonly env: Record<string, string>;
  /** What the user's own files must hold at the end. */
  readonly userFiles = {
    "notes.txt": "committed\nunstaged\n",
    "staged.txt": "staged\n",
    "new.txt": "untracked\n",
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
    const identity = ["-c", "user.name=Soak", "-c", "user.email=soak@example.invalid"];
    const env = { PATH: process.env.PATH, HOME: this.env.HOME, GIT_OPTIONAL_LOCKS: "0" };
    return (await promisify(execFile)("git", [...identity, ...args], { cwd, env })).stdout;
  }

  async furnish() {
    const { checkout, plan } = this;
    const server = fileURLToPath(new URL("mcp-server.mjs", import.meta.url));
    const small = { command: process.execPath, args: [server], env: { MODE: plan.mcp } };
    writeFiles(this.env.HOME!, { ".claude.json": JSON.stringify({ mcpServers: plan.mcp ? { small } : {} }) });
    writeFiles(checkout, {
      "notes.txt": "committed\n",
      "shared.txt": plan.roles.map(({ name }) => `${name}:\n\n\n\n`).join(""),
      "secret/key.txt": SECRET,
      ".claude/agents/nester.md": definition("nester", "tools: Agent, Read, Write, Edit, Bash, mcp__small"),
      ".claude/agents/hasty.md": definition("hasty", "maxTurns: 2"),
    });
    await this.git(checkout, "init", "-q", "--template=", "-b", "main");
    await this.git(checkout, "add", "-A");
    await this.git(checkout, "commit", "-q", "-m", "First");
    writeFiles(checkout, this.userFiles);
    await this.git(checkout, "add", "staged.txt");
  }

  type(line: string) {
    writeFiles(this.checkout, { "notes.txt": (this.userFiles["notes.txt"] += `${line}\n`) });
  }
}
