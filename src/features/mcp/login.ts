/** Logs the user in to an MCP server with OAuth, in their browser, and out again. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import {
  assertSecureTokenEndpoint,
  auth,
  computeScopeUnion,
  extractWWWAuthenticateParams,
  specTypeSchemas,
  type AuthorizationServerMetadata,
  type OAuthClientProvider,
  type OAuthDiscoveryState,
} from "@modelcontextprotocol/client";
import { abortable, deferred } from "../../platform/async.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import type { ConnectionContext, HttpServer } from "./connection.js";
import { withTimeLimit } from "./credentials.js";
import { SavedLogin, type Login } from "./saved-login.js";

export interface LoginPrompts {
  /**
   * Shows the login page. If the browser is on another machine, it cannot reach Skein afterwards, so this may resolve
   * to the address that the browser ended at. `done` aborts when that is no longer needed.
   */
  open(page: string, done: AbortSignal): Promise<string | undefined>;
  signal: AbortSignal;
}

export async function logIn(
  server: HttpServer,
  context: ConnectionContext,
  prompts: LoginPrompts,
): Promise<void> {
  const saved = new SavedLogin(context.skeinHome, server.url);
  const state = randomUUID();
  const callback = await listenForCallback(server.oauth?.callbackPort ?? 0, state);
  const done = new AbortController();
  try {
    const login = await abortable(authorize(), prompts.signal);
    await saved.change(() => login);
  } finally {
    done.abort();
    callback.close();
  }

  async function authorize(): Promise<Login> {
    const fetchFn = withTimeLimit(context.fetch);
    const { clientId, scopes } = server.oauth ?? {};
    const { resourceMetadataUrl, scope: challenged } = await challengeOf(server, fetchFn);
    const found: { client?: Login["client"]; tokens?: Login["tokens"]; resource?: string } = {};
    if (clientId) found.client = { client_id: clientId, client_secret: context.env.MCP_CLIENT_SECRET };
    let discovery = await configuredDiscovery(server, fetchFn);
    const offered = discovery?.authorizationServerMetadata?.scopes_supported?.join(" ");
    const scope = scopes ?? computeScopeUnion(offered ?? challenged, (await saved.read())?.neededScope);
    let [verifier, page] = ["", ""];
    const provider: OAuthClientProvider = {
      redirectUrl: callback.url,
      clientMetadata: {
        client_name: "Skein",
        redirect_uris: [callback.url],
        grant_types: ["authorization_code", "refresh_token"],
        response_types: ["code"],
        token_endpoint_auth_method: "none",
      },
      state: () => state,
      clientInformation: () => found.client,
      saveClientInformation: (client) => void (found.client = client),
      tokens: () => undefined,
      saveTokens: (tokens) => void (found.tokens = tokens),
      codeVerifier: () => verifier,
      saveCodeVerifier: (made) => void (verifier = made),
      discoveryState: () => discovery,
      saveDiscoveryState: (made) => void (discovery = made),
      saveResourceUrl: (resource) => void (found.resource = resource),
      redirectToAuthorization: (url) => void (page = url.href),
    };
    const options = { serverUrl: server.url, resourceMetadataUrl, scope, fetchFn };
    await auth(provider, options);
    // The server chooses this address, and any other scheme would start a program on the user's machine.
    if (!/^https?:/.test(page)) throw new Error("its login page is not a web address.");
    const pasted = prompts
      .open(page, done.signal)
      .then((text) => (text ? URL.parse(text) : callback.reached));
    const reply = (await Promise.race([callback.reached, pasted]))?.searchParams;
    if (reply?.get("state") !== state)
      throw new UsageError("That is not the address that this login ended at.");
    const authorizationCode = reply.get("code");
    if (!authorizationCode) throw new Error(`it refused (${oneLine(reply.get("error") ?? "no code", 60)}).`);
    await auth(provider, { ...options, authorizationCode, iss: reply.get("iss") ?? undefined });
    if (!discovery || !found.client) throw new Error("it gave no token.");
    const { authorizationServerUrl: authorizationServer, authorizationServerMetadata: metadata } = discovery;
    return { version: 1, url: server.url, authorizationServer, metadata, ...found, client: found.client };
  }
}

/** Deletes the login, and asks the authorization server to revoke it. Resolves to false if there was none. */
export async function logOut(server: HttpServer, context: ConnectionContext): Promise<boolean> {
  let old: Login | undefined;
  await new SavedLogin(context.skeinHome, server.url).change((login) => void (old = login));
  const { tokens, metadata, client } = old ?? {};
  if (!tokens || !client) return false;
  const { client_id, client_secret } = client;
  const token = tokens.refresh_token ?? tokens.access_token;
  const body = new URLSearchParams({ token, client_id, ...(client_secret && { client_secret }) });
  try {
    const endpoint = assertSecureTokenEndpoint(metadata?.revocation_endpoint ?? "");
    await withTimeLimit(context.fetch)(endpoint, { method: "POST", body, redirect: "error" });
  } catch {
    // Revoking is optional for servers, and the tokens are gone from this machine either way.
  }
  return true;
}

/** A server's refusal says where its authorization server is described, and which scopes it wants. */
async function challengeOf(
  { type, url, headers }: HttpServer,
  send: typeof fetch,
): Promise<ReturnType<typeof extractWWWAuthenticateParams>> {
  const ping = { method: "POST", body: JSON.stringify({ jsonrpc: "2.0", id: 0, method: "ping" }) };
  const response = await send(url, {
    ...(type === "http" && ping),
    headers: {
      ...headers,
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
    },
    redirect: "manual",
  });
  await response.body?.cancel();
  return extractWWWAuthenticateParams(response);
}

async function configuredDiscovery(
  { oauth }: HttpServer,
  send: typeof fetch,
): Promise<OAuthDiscoveryState | undefined> {
  if (!oauth?.authServerMetadataUrl) return undefined;
  const json: unknown = await (await send(oauth.authServerMetadataUrl)).json().catch(() => undefined);
  const parsed = specTypeSchemas.OAuthMetadata["~standard"].validate(json);
  if (parsed.issues)
    throw new UsageError(`${oauth.authServerMetadataUrl} does not describe an OAuth server.`);
  const metadata = parsed.value as AuthorizationServerMetadata;
  return { authorizationServerUrl: metadata.issuer, authorizationServerMetadata: metadata };
}

async function listenForCallback(
  port: number,
  state: string,
): Promise<{ url: string; reached: Promise<URL>; close(): void }> {
  const reached = deferred<URL>();
  const listener = createServer((request, response) => {
    const url = URL.parse(request.url ?? "", "http://localhost");
    // Any web page can send a request here, but only the real reply knows the state.
    if (url?.searchParams.get("state") !== state) return void response.writeHead(404).end();
    response.writeHead(200, { "content-type": "text/plain; charset=utf-8", connection: "close" });
    response.end("You can close this tab and go back to Skein.", () => reached.resolve(url));
  });
  await once(listener.listen(port, "127.0.0.1"), "listening").catch((error: unknown) => {
    throw new UsageError(`Skein cannot listen for the login's reply on port ${port}: ${messageOf(error)}`);
  });
  return {
    url: `http://localhost:${(listener.address() as AddressInfo).port}/callback`,
    reached: reached.promise,
    close: () => listener.close().closeAllConnections(),
  };
}
