import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { DemoInMemoryAuthProvider } from "@modelcontextprotocol/sdk/examples/server/demoInMemoryOAuthProvider.js";
import { InvalidGrantError, InvalidTokenError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import { mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import express from "express";
import { listen } from "../../support/servers.js";

/** The SDK's sample provider has no refresh tokens. These work once, as OAuth 2.1 asks for public clients. */
class RotatingProvider extends DemoInMemoryAuthProvider {
  access = new Map<string, string[]>();
  refresh = new Map<string, string[]>();
  refreshes = 0;
  isDown = false;

  private issue(scopes: string[]) {
    const tokens = { access_token: randomUUID(), refresh_token: randomUUID() };
    this.access.set(tokens.access_token, scopes);
    this.refresh.set(tokens.refresh_token, scopes);
    return { ...tokens, token_type: "bearer", scope: scopes.join(" ") };
  }

  override async exchangeAuthorizationCode(client, code) {
    return this.issue((await super.exchangeAuthorizationCode(client, code)).scope!.split(" "));
  }

  override async exchangeRefreshToken(_client, token) {
    if (this.isDown) throw new Error("The database is down.");
    const scopes = this.refresh.get(token);
    if (!scopes) throw new InvalidGrantError("The refresh token is not valid.");
    this.refresh.delete(token);
    this.refreshes++;
    return this.issue(scopes);
  }

  override async verifyAccessToken(token) {
    const scopes = this.access.get(token);
    if (!scopes) throw new InvalidTokenError("The token is not valid.");
    return { token, clientId: "any", scopes, expiresAt: Date.now() / 1000 + 3600 };
  }

  async revokeToken(_client, { token }) {
    this.refresh.delete(token);
  }
}

/** The SDK's own MCP server behind the SDK's own authorization server, on loopback. */
export async function oauthServer() {
  const app = express();
  const origin = `http://127.0.0.1:${await listen(createServer(app))}`;
  const url = `${origin}/mcp`;
  const provider = new RotatingProvider((resource) => resource?.href === url);
  const requiredScopes = ["read"];
  app.use(mcpAuthRouter({ provider, issuerUrl: new URL(origin), resourceServerUrl: new URL(url) }));
  const resourceMetadataUrl = `${origin}/.well-known/oauth-protected-resource/mcp`;
  const guard = requireBearerAuth({ verifier: provider, requiredScopes, resourceMetadataUrl });
  app.post("/mcp", guard, express.json(), async (request, response) => {
    const server = new McpServer({ name: "tracker", version: "1" });
    server.registerTool("whoami", {}, ({ authInfo }) => ({
      content: [{ type: "text", text: `You may ${authInfo!.scopes.join(" and ")}, with ${authInfo!.token}` }],
    }));
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    await server.connect(transport);
    await transport.handleRequest(request, response, request.body);
  });
  return { url, provider, requiredScopes };
}
