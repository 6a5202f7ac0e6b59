import * as vscode from "vscode";

const SCHEME = "skein-text";

/** Shows text in an editor that cannot change it. */
export class Documents implements vscode.Disposable {
  private readonly texts = new Map<string, string>();
  private readonly subscriptions = [
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
      provideTextDocumentContent: ({ query }) => this.texts.get(query) ?? "",
    }),
    vscode.workspace.onDidCloseTextDocument(
      ({ uri }) => uri.scheme === SCHEME && this.texts.delete(uri.query),
    ),
  ];

  async show(name: string, text: string): Promise<void> {
    const query = crypto.randomUUID();
    this.texts.set(query, text);
    await vscode.window.showTextDocument(vscode.Uri.from({ scheme: SCHEME, path: `/${name}`, query }));
  }

  dispose(): void {
    for (const subscription of this.subscriptions) subscription.dispose();
  }
}
