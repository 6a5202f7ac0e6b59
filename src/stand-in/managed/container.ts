/** A session's container: a temporary folder, in which its commands really run. It confines nothing. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, readFile, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  betaEditTool,
  betaGlobTool,
  betaGrepTool,
  betaReadTool,
  betaWriteTool,
} from "@anthropic-ai/sdk/tools/agent-toolset/node";

const FOLDERS = /(?<![\w/])(\/workspace|\/mnt\/session)\b/g;
/** These are the SDK's own file tools, which a self-hosted sandbox also runs. */
const FILE_TOOLS = {
  read: betaReadTool,
  write: betaWriteTool,
  edit: betaEditTool,
  glob: betaGlobTool,
  grep: betaGrepTool,
};

interface ToolOutput {
  text: string;
  isError: boolean;
}

export class Container {
  private cwd: string;

  private constructor(readonly root: string) {
    this.cwd = join(root, "workspace");
  }

  static async start(mounts: Map<string, Buffer>): Promise<Container> {
    const container = new Container(await realpath(await mkdtemp(join(tmpdir(), "skein-container-"))));
    for (const folder of ["/workspace", "/mnt/session/uploads", "/mnt/session/outputs"])
      await mkdir(container.map(folder), { recursive: true });
    for (const [path, bytes] of mounts) {
      const content = path.endsWith(".sh") ? container.map(bytes.toString()) : bytes;
      await writeFile(container.map(`/mnt/session/uploads${path}`), content, { mode: 0o444 });
    }
    return container;
  }

  /** Rewrites the container's two folders, wherever the text names them, to their places under `root`. */
  map(text: string): string {
    return text.replace(FOLDERS, (folder) => this.root + folder);
  }

  async run(name: string, input: Record<string, unknown>, signal: AbortSignal): Promise<ToolOutput> {
    const output = await this.runMapped(name, input, signal).catch((error: unknown) => ({
      text: error instanceof Error ? error.message : String(error),
      isError: true,
    }));
    return { ...output, text: output.text.replaceAll(this.root, "") };
  }

  async outputs(): Promise<Map<string, Buffer>> {
    const folder = this.map("/mnt/session/outputs");
    const files = new Map<string, Buffer>();
    for (const name of await readdir(folder)) files.set(name, await readFile(join(folder, name)));
    return files;
  }

  remove(): Promise<void> {
    return rm(this.root, { recursive: true, force: true, maxRetries: 5 });
  }

  private async runMapped(
    name: string,
    given: Record<string, unknown>,
    signal: AbortSignal,
  ): Promise<ToolOutput> {
    const input = { ...given };
    for (const key of ["command", "file_path", "path"])
      if (typeof input[key] === "string") input[key] = this.map(input[key]);
    if (name === "bash") return this.bash(String(input.command), signal);
    if (!(name in FILE_TOOLS)) return { text: "The stand-in has no network.", isError: true };
    const tool = FILE_TOOLS[name as keyof typeof FILE_TOOLS]({ workdir: this.map("/workspace") });
    const result = await tool.run(input);
    return { text: typeof result === "string" ? result : JSON.stringify(result), isError: false };
  }

  /** The working directory carries over from one command to the next, as in the service's shell. */
  private async bash(command: string, signal: AbortSignal): Promise<ToolOutput> {
    const env = {
      PATH: process.env.PATH,
      HOME: this.root,
      GIT_CONFIG_NOSYSTEM: "1",
      GIT_CEILING_DIRECTORIES: this.root,
    };
    const script = `trap 'pwd > "$HOME/cwd"' EXIT; exec 2>&1\n${command}`;
    const child = spawn("bash", ["-c", script], {
      cwd: this.cwd,
      env,
      detached: true,
      stdio: ["ignore", "pipe", "ignore"],
    });
    const stop = (): void => {
      if (child.pid && child.exitCode === null && child.signalCode === null)
        process.kill(-child.pid, "SIGKILL");
    };
    let text = "";
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => (text += chunk));
    signal.addEventListener("abort", stop);
    const [code] = (await once(child, "close").finally(() => signal.removeEventListener("abort", stop))) as [
      number | null,
    ];
    this.cwd = (await readFile(join(this.root, "cwd"), "utf8").catch(() => this.cwd)).trim();
    return { text: text.trimEnd(), isError: code !== 0 };
  }
}
