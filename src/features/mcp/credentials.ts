import {
  computeScopeUnion,
  extractWWWAuthenticateParams,
  OAuthError,
  refreshAuthorization,
  type AuthorizationServerMetadata,
} from "@modelcontextprotocol/client";
import * as z from "zod";
import { messageOf } from "../../platform/errors.js";
import { runCommand } from "../../platform/process/run-command.js";
import { oneLine } from "../../platform/text.js";
import type { ConnectionContext, HttpServer } from "./connection.js";
import { SavedLogin, type Login } from "./saved-login.js";

const HELPER_MS = 10_000;
const TOKEN_REQUEST_MS = 30_000;
/** After any other error the refresh token may still be good, so it is kept. */
const FINAL_REFUSALS = ["invalid_grant", "invalid_client", "unauthorized_client"];

/** A fetch for the authorization server. It has a time limit, because the login's lock is held meanwhile. */
export function withTimeLimit(send: typeof fetch): typeof fetch {
  return (input, init) => send(input, { ...init, signal: AbortSignal.timeout(TOKEN_REQUEST_MS) });
}

/** The credentials of one connection to an HTTP server: its headers, its helper's headers and the saved login. */
export class ServerCredentials {
  /** The status with which the server refused the latest request, even with renewed credentials. */
  refusedWith?: number;
  private readonly saved: SavedLogin;
  private headers?: Promise<Headers>;

  constructor(
    private readonly server: HttpServer,
    private readonly context: ConnectionContext,
  ) {
    this.saved = new SavedLogin(context.skeinHome, server.url);
  }

  /** A server that is given an Authorization header gets no OAuth token in its place. */
  async usesLogin(): Promise<boolean> {
    return !(await this.currentHeaders()).has("authorization");
  }

  /** Sends a request. If the server refuses it, renews the credentials and sends it once more. */
  readonly fetch: typeof fetch = async (input, init) => {
    // It is read each time, since the user may have logged out, or in as someone else, while the old token works.
    const token = (await this.usesLogin()) ? this.tokenOf(await this.saved.read()) : undefined;
    let response = await this.send(input, init, token);
    const renewed = isRefusal(response) && (await this.renew(response, token));
    if (renewed) {
      await response.body?.cancel();
      response = await this.send(input, init, renewed.token);
    }
    this.refusedWith = isRefusal(response) ? response.status : undefined;
    return response;
  };

  private async send(
    input: Parameters<typeof fetch>[0],
    init?: RequestInit,
    token?: string,
  ): Promise<Response> {
    const headers = new Headers(await this.currentHeaders());
    if (token) headers.set("authorization", `Bearer ${token}`);
    new Headers(init?.headers).forEach((value, name) => headers.set(name, value));
    return this.context.fetch(input, { ...init, headers });
  }

  /** Resolves to false if there are no new credentials to try. */
  private async renew(
    response: Response,
    refusedToken: string | undefined,
  ): Promise<{ token?: string } | false> {
    if (refusedToken === undefined) {
      this.headers = undefined;
      return this.server.headersHelper !== undefined && {};
    }
    const { error, scope } = extractWWWAuthenticateParams(response);
    const login = await this.saved.change((old) => {
      // Another call or another process may have renewed the token already.
      if (old?.tokens?.access_token !== refusedToken) return old;
      if (response.status === 401) return this.refreshed(old);
      if (error !== "insufficient_scope") return old;
      return { ...old, neededScope: computeScopeUnion(old.neededScope, old.tokens.scope, scope) };
    });
    const token = this.tokenOf(login);
    return token !== undefined && token !== refusedToken && { token };
  }

  private async refreshed(login: Login): Promise<Login> {
    const refreshToken = login.tokens?.refresh_token;
    if (refreshToken === undefined) return { ...login, tokens: undefined };
    try {
      const tokens = await refreshAuthorization(login.authorizationServer, {
        metadata: login.metadata as AuthorizationServerMetadata | undefined,
        clientInformation: login.client,
        resource: login.resource,
        refreshToken,
        fetchFn: withTimeLimit(this.context.fetch),
      });
      return { ...login, tokens: { scope: login.tokens?.scope, ...tokens } };
    } catch (error) {
      if (error instanceof OAuthError && FINAL_REFUSALS.includes(error.code))
        return { ...login, tokens: undefined };
      throw new Error(`its login could not be refreshed: ${oneLine(messageOf(error), 300)}`, {
        cause: error,
      });
    }
  }

  /** A login's secrets are redacted from the moment that they are used. */
  private tokenOf(login: Login | undefined): string | undefined {
    const { tokens, client } = login ?? {};
    this.context.secrets.add(tokens?.access_token, tokens?.refresh_token, client?.client_secret);
    return tokens?.access_token;
  }

  /** A helper's failure is not kept, so the next request runs it again. */
  private currentHeaders(): Promise<Headers> {
    return (this.headers ??= this.loadHeaders().catch((error: unknown) => {
      this.headers = undefined;
      throw error;
    }));
  }

  private async loadHeaders(): Promise<Headers> {
    const headers = new Headers(this.server.headers);
    for (const [name, value] of Object.entries(await this.runHelper())) {
      this.context.secrets.add(value.replace(/^Bearer +/i, ""));
      headers.set(name, value);
    }
    return headers;
  }

  private async runHelper(): Promise<Record<string, string>> {
    const { name, url, headersHelper } = this.server;
    if (!headersHelper) return {};
    const own = { ...headersHelper.env, CLAUDE_CODE_MCP_SERVER_NAME: name, CLAUDE_CODE_MCP_SERVER_URL: url };
    const { exitCode, stdout, stderr } = await runCommand({
      ...headersHelper,
      env: { ...this.context.env, ...own },
      provider: this.context.setup.current.settings.provider,
      timeoutMs: HELPER_MS,
    });
    if (exitCode !== 0) throw new Error(`its headersHelper exited with ${exitCode}. ${oneLine(stderr, 300)}`);
    try {
      return z.record(z.string(), z.string().regex(/^[\x20-\x7e]*$/)).parse(JSON.parse(stdout));
    } catch {
      // The cause would quote the output, which may hold a token.
      throw new Error("its headersHelper must print a JSON object of header names and values.");
    }
  }
}

function isRefusal({ status }: Response): boolean {
  return status === 401 || status === 403;
}
