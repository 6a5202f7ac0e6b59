import * as vscode from "vscode";
import type { ProjectServers } from "../../../app/index.js";
import { describeOffers, type ServerState } from "../../../protocol/mcp.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { escapeLinks, openPage, Refusal, showConfirmation } from "../window/reporter.js";

const STATES: Record<ServerState["state"], { icon: string; words: string }> = {
  connected: { icon: "check", words: "connected" },
  "needs-login": { icon: "key", words: "needs a login" },
  failed: { icon: "error", words: "failed" },
  untrusted: { icon: "shield", words: "off until you trust this folder" },
};

/** Lists the servers with their state, and logs in to or out of the one that the user picks. */
export async function showMcpServers(project: Project): Promise<void> {
  const cwd = await project.pickFolder();
  if (cwd === undefined) return;
  const servers = await (await loadEngine()).openMcpServers(project.options(cwd));
  const progress = { location: vscode.ProgressLocation.Window, title: "Connecting to MCP servers" };
  const states = await vscode.window.withProgress(progress, () => servers.list());
  if (states.length === 0) throw new Refusal("There is no MCP server. Add one to .mcp.json.");
  const items = states.map((server) => ({
    server,
    label: server.name,
    iconPath: new vscode.ThemeIcon(STATES[server.state].icon),
    description: STATES[server.state].words,
    detail: server.state === "failed" ? server.problem : detailOf(server),
  }));
  const options = { title: "Skein: MCP Servers", ignoreFocusOut: true };
  const { server } = (await vscode.window.showQuickPick(items, options)) ?? {};
  if (!server) return;

  const actions = [
    ...(server.isLoggedIn === undefined ? [] : ["Log In"]),
    ...(server.isLoggedIn ? ["Log Out"] : []),
    "Open Its Configuration",
  ];
  const action = await vscode.window.showQuickPick(actions, { ...options, title: server.name });
  if (action === "Log In") await logIn(servers, server.name);
  else if (action === "Log Out") {
    await servers.logOut(server.name);
    showConfirmation(`Logged out of ${server.name}`);
  } else if (action) await vscode.window.showTextDocument(vscode.Uri.file(server.file));
}

function detailOf(server: ServerState): string {
  if (server.state !== "connected") return vscode.workspace.asRelativePath(server.file);
  return [describeOffers(server), ...server.prompts].join(" · ");
}

async function logIn(servers: ProjectServers, name: string): Promise<void> {
  const cancelled = new AbortController();
  async function open(page: string, done: AbortSignal): Promise<string | undefined> {
    const box = new vscode.CancellationTokenSource();
    done.addEventListener("abort", () => box.cancel());
    await openPage(page);
    // A browser may block the new tab, so the prompt has the link too.
    const link = page.replace(/[()[\]\s]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
    const prompt = `Finish on [the login page](${link}). If its last page does not load, paste that page's address here.`;
    const options = { title: escapeLinks(`Log in to ${name}`), prompt, ignoreFocusOut: true };
    let pasted: string | undefined = "";
    // The box is the only way to cancel, so Enter alone must not leave the login waiting without it.
    while (pasted === "") pasted = (await vscode.window.showInputBox(options, box.token))?.trim();
    if (pasted === undefined && !done.aborted) cancelled.abort();
    return pasted;
  }
  const server = await servers.logIn(name, { open, signal: cancelled.signal }).catch((error: unknown) => {
    if (!cancelled.signal.aborted) throw error;
  });
  if (server?.problem) throw new Error(server.problem);
  if (server) showConfirmation(`Logged in to ${name}, which has ${describeOffers(server)}`);
}
