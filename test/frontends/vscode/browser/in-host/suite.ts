// Runs inside a real extension host, in a small repository. Modals throw here, so the browser tests have those.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import * as vscode from "vscode";
import type { JournalEvent } from "../../../../../src/protocol/events.js";
import { call, type Reply } from "../../../../../src/stand-in/messages/replies.js";
import type { SkeinApi } from "../../../../../src/protocol/editor-api.js";

const extension = vscode.extensions.getExtension<SkeinApi>("skein.skein-agents")!;
const notes = vscode.Uri.joinPath(vscode.workspace.workspaceFolders![0].uri, "notes.txt");

describe("inside the extension host", () => {
  let skein: SkeinApi;
  let api: any;
  let replies: (request: any) => Reply;

  before(async () => {
    skein = await extension.activate();
    const { startStandIn } = await import(
      pathToFileURL(join(extension.extensionPath, "dist/stand-in.js")).href
    );
    api = await startStandIn({ script: (request: unknown) => replies(request) });
    Object.assign(process.env, { ANTHROPIC_BASE_URL: api.url, ANTHROPIC_API_KEY: api.apiKey });
  });
  after(() => api.close());

  async function finish(task: string) {
    const events: JournalEvent[] = [];
    const ended = new Promise<string>((resolve) => {
      const listening = skein.onEvent((event) => {
        events.push(event);
        if (event.type !== "session.ended") return;
        listening.dispose();
        resolve(event.result);
      });
    });
    const session = await skein.dispatch(task, { permissionMode: "acceptEdits" });
    return { result: await ended, events, session };
  }

  it("activates from a bundle that has no SDK and no worker in it", () => {
    assert.doesNotMatch(
      readFileSync(join(extension.extensionPath, "dist/extension.cjs"), "utf8"),
      /node_modules\/|worker_threads/,
    );
  });

  it("registers every command that it contributes", async () => {
    const registered = await vscode.commands.getCommands();
    const contributed: string[] = extension.packageJSON.contributes.commands.map(
      ({ command }: any) => command,
    );
    assert.deepEqual(
      contributed.filter((id) => !registered.includes(id)),
      [],
    );
  });

  it("describes every setting, and each of its values", () => {
    for (const [name, setting] of Object.entries<any>(
      extension.packageJSON.contributes.configuration.properties,
    )) {
      assert.ok(setting.description ?? setting.markdownDescription, name);
      assert.equal(setting.enumDescriptions?.length, setting.enum?.length, name);
    }
  });

  it("refuses an empty task from another extension, and opens no session for it", async () => {
    await assert.rejects(skein.dispatch(" "), /empty/);
    assert.equal(skein.session, undefined);
  });

  it("runs the coordinator on the host's thread and a subagent on another, for another extension", async () => {
    replies = ({ firstText, results: [result] }) => {
      if (result) return result.text;
      if (firstText.includes("Read the notes")) return call("Read", { file_path: "notes.txt" });
      return call("Agent", { description: "look", prompt: "Read the notes", subagent_type: "Explore" });
    };
    const { result, events, session } = await finish("Look around");
    assert.match(result, /on disk/);
    assert.deepEqual(
      events.flatMap((event) => (event.type === "agent.started" ? [event.threadId === 0] : [])),
      [true, false],
    );
    assert.equal(skein.session, session);
  });

  it("lets a setting beat Skein's settings file only where the user has set it", async () => {
    replies = () => "Done.";
    assert.equal((await finish("First")).session.tree.maxCostUsd, 3);
    await vscode.workspace
      .getConfiguration("skein")
      .update("maxCostUsd", 5, vscode.ConfigurationTarget.Workspace);
    assert.equal((await finish("Second")).session.tree.maxCostUsd, 5);
  });

  it("gives agents the editor's problems, and offers a quick fix for them", async () => {
    const range = new vscode.Range(0, 0, 0, 2);
    await vscode.workspace.openTextDocument(notes);
    vscode.languages.createDiagnosticCollection().set(notes, [new vscode.Diagnostic(range, "Too terse")]);
    replies = ({ results: [result] }) => result?.text ?? call("Diagnostics", { file_path: "notes.txt" });
    assert.match((await finish("Check")).result, /Too terse/);
    const fixes = await vscode.commands.executeCommand<vscode.CodeAction[]>(
      "vscode.executeCodeActionProvider",
      notes,
      range,
    );
    assert.ok(fixes.some(({ title }) => title === "Fix with Skein"));
  });

  it("does not let an agent write over an unsaved buffer", async () => {
    const editor = await vscode.window.showTextDocument(notes);
    await editor.edit((edit) => edit.insert(new vscode.Position(0, 0), "typed "));
    replies = ({ turns, results }) =>
      [call("Read", { file_path: "notes.txt" }), call("Write", { file_path: "notes.txt", content: "lost" })][
        turns
      ] ?? results[0].text;
    assert.match((await finish("Rewrite")).result, /unsaved/i);
    assert.equal(readFileSync(notes.fsPath, "utf8"), "on disk\n");
    await vscode.commands.executeCommand("workbench.action.revertAndCloseActiveEditor");
  });

  it("exports the session as Markdown", async () => {
    await vscode.commands.executeCommand("skein.exportSession");
    assert.match(
      vscode.window.activeTextEditor!.document.getText(),
      /^# Rewrite\n.*## Coordinator.*\*\*Write\*\*/s,
    );
    await vscode.commands.executeCommand("workbench.action.revertAndCloseActiveEditor");
  });
});
