import { oauthServer } from "../../../features/mcp/oauth-server.js";
import { repository, writeFiles } from "../../../support/scratch.js";
import { useWindow } from "./support/window.js";

describe("an MCP server that needs a login", function () {
  const window = useWindow(this);
  const dir = repository();

  it("is listed with its state, and logged in to from the editor", async () => {
    const { url } = await oauthServer();
    writeFiles(dir, { ".mcp.json": JSON.stringify({ mcpServers: { tracker: { type: "http", url } } }) });
    await window.open(dir);
    await window.run("Skein: MCP Servers");
    await window.quickInput.getByText("needs a login").waitFor();
    await window.picture("mcp-servers");
    await window.pick("tracker");

    await window.pick("Log In");
    // The test's browser resolves no name, not even localhost, so the login page is followed from here.
    await fetch((await window.quickInput.getByText("the login page").getAttribute("href"))!);
    await window.page.bringToFront();
    await window.statusBar.getByText("Logged in to tracker, which has 1 tool").waitFor();
    await window.run("Skein: MCP Servers");
    await window.quickInput.getByText("connected").waitFor();
  });
});
