import * as vscode from "vscode";

/** Loads the webview's bundle. Nothing else may run, and nothing is fetched from the network. */
export function loadPage(webview: vscode.Webview, root: vscode.Uri, view: "sidebar" | "wide"): void {
  const dist = vscode.Uri.joinPath(root, "dist");
  const address = (name: string): string => webview.asWebviewUri(vscode.Uri.joinPath(dist, name)).toString();
  const nonce = crypto.randomUUID();
  const own = webview.cspSource;
  webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [dist] };
  webview.html = `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; base-uri 'none'; form-action 'none'; script-src 'nonce-${nonce}'; style-src ${own}; font-src ${own}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>Skein</title>
    <link rel="stylesheet" href="${address("webview.css")}">
  </head>
  <body data-view="${view}"><script nonce="${nonce}" src="${address("webview.js")}"></script></body>
</html>`;
}
