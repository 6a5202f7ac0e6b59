import { access } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import type { ClientOptions } from "@anthropic-ai/sdk";
import type { AuthClient } from "google-auth-library";
import { messageOf, UsageError } from "../../core/errors.js";
import { createFetch } from "../web/network.js";
import type { Client, CommonOptions, Endpoint } from "./client.js";

// Each SDK is handed its credentials. Left to find them, it would probe for a cloud's metadata service.

const DATED: Record<string, string> = {
  "claude-haiku-4-5": "claude-haiku-4-5-20251001",
  "claude-sonnet-4-5": "claude-sonnet-4-5-20250929",
  "claude-opus-4-5": "claude-opus-4-5-20251101",
};

/** The provider's name for one of Anthropic's ids. Any other id, such as an ARN, is already the provider's. */
export function modelIdFor(provider: "bedrock" | "vertex", model: string): string {
  if (!/^claude-[a-z0-9-]+$/.test(model)) return model;
  const id = DATED[model] ?? model;
  if (provider === "vertex") return id.replace(/-(\d{8})$/, "@$1");
  const version = /-\d{8}$/.test(id) ? "-v1:0" : id === "claude-opus-4-6" ? "-v1" : "";
  return `global.anthropic.${id}${version}`;
}

/** The rest of Skein, prices included, knows a model by Anthropic's id. */
function renaming(provider: "bedrock" | "vertex"): ClientOptions["middleware"] {
  return [
    (request, next) => {
      if (typeof request.body !== "string") return next(request);
      const body = JSON.parse(request.body) as { model: string };
      return next({ ...request, body: JSON.stringify({ ...body, model: modelIdFor(provider, body.model) }) });
    },
  ];
}

export async function bedrock({ env, baseUrl }: Endpoint, common: CommonOptions): Promise<Client> {
  const { AnthropicBedrock } = await import("@anthropic-ai/bedrock-sdk");
  const awsRegion = env.AWS_REGION || env.AWS_DEFAULT_REGION || "us-east-1";
  const baseURL =
    baseUrl || env.ANTHROPIC_BEDROCK_BASE_URL || `https://bedrock-runtime.${awsRegion}.amazonaws.com`;
  const options = { ...common, awsRegion, baseURL, middleware: renaming("bedrock") };
  if (env.AWS_BEARER_TOKEN_BEDROCK)
    return new AnthropicBedrock({ ...options, apiKey: env.AWS_BEARER_TOKEN_BEDROCK });
  const credentials = await awsCredentials(env);
  return new AnthropicBedrock({
    ...options,
    apiKey: null,
    providerChainResolver: () => Promise.resolve(credentials),
  });
}

interface AwsCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

const RENEW_BEFORE_MS = 5 * 60_000;

async function awsCredentials(env: Endpoint["env"]): Promise<() => Promise<AwsCredentials>> {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (accessKeyId && secretAccessKey)
    return () =>
      Promise.resolve({ accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN || undefined });
  const { fromIni } = await import("@aws-sdk/credential-providers");
  const folder = join(env.HOME ?? homedir(), ".aws");
  const load = fromIni({
    profile: env.AWS_PROFILE || "default",
    filepath: env.AWS_SHARED_CREDENTIALS_FILE || join(folder, "credentials"),
    configFilepath: env.AWS_CONFIG_FILE || join(folder, "config"),
    ignoreCache: true,
  });
  let current = await load().catch((error: unknown) => {
    throw new UsageError(
      "Bedrock needs AWS_BEARER_TOKEN_BEDROCK, AWS_ACCESS_KEY_ID with AWS_SECRET_ACCESS_KEY, or a profile in " +
        `~/.aws. ${messageOf(error)}`,
    );
  });
  return async () => {
    if (current.expiration && current.expiration.getTime() - Date.now() < RENEW_BEFORE_MS)
      current = await load();
    return current;
  };
}

export async function vertex(endpoint: Endpoint, common: CommonOptions): Promise<Client> {
  const { env, baseUrl } = endpoint;
  const projectId = env.ANTHROPIC_VERTEX_PROJECT_ID || env.GOOGLE_CLOUD_PROJECT;
  if (!projectId) throw new UsageError("Vertex needs your project's id in ANTHROPIC_VERTEX_PROJECT_ID.");
  const { AnthropicVertex } = await import("@anthropic-ai/vertex-sdk");
  return new AnthropicVertex({
    ...common,
    projectId,
    region: env.CLOUD_ML_REGION || "global",
    baseURL: baseUrl || env.ANTHROPIC_VERTEX_BASE_URL || null,
    authClient: await googleCredentials(endpoint),
    middleware: renaming("vertex"),
  });
}

async function googleCredentials(endpoint: Endpoint): Promise<AuthClient> {
  const { env } = endpoint;
  const { GoogleAuth, OAuth2Client } = (await import("google-auth-library")).default;
  if (env.ANTHROPIC_VERTEX_ACCESS_TOKEN)
    return new OAuth2Client({ credentials: { access_token: env.ANTHROPIC_VERTEX_ACCESS_TOKEN } });
  const gcloud = env.CLOUDSDK_CONFIG || join(env.APPDATA ?? join(env.HOME ?? homedir(), ".config"), "gcloud");
  const keyFilename =
    env.GOOGLE_APPLICATION_CREDENTIALS || join(gcloud, "application_default_credentials.json");
  const clientOptions = { transporterOptions: { fetchImplementation: await createFetch(endpoint) } };
  try {
    await access(keyFilename);
    const scopes = "https://www.googleapis.com/auth/cloud-platform";
    return await new GoogleAuth({ keyFilename, scopes, clientOptions }).getClient();
  } catch {
    throw new UsageError(
      `Vertex found no credentials in ${keyFilename}. Run "gcloud auth application-default login", or set ` +
        "GOOGLE_APPLICATION_CREDENTIALS or ANTHROPIC_VERTEX_ACCESS_TOKEN.",
    );
  }
}

export async function foundry({ env, baseUrl }: Endpoint, common: CommonOptions): Promise<Client> {
  const { ANTHROPIC_FOUNDRY_API_KEY: apiKey = "", ANTHROPIC_FOUNDRY_AUTH_TOKEN: token } = env;
  const resource = env.ANTHROPIC_FOUNDRY_RESOURCE;
  const baseURL = baseUrl || env.ANTHROPIC_FOUNDRY_BASE_URL;
  if (!baseURL && !resource)
    throw new UsageError("Foundry needs your resource's name in ANTHROPIC_FOUNDRY_RESOURCE.");
  if (!apiKey && !token)
    throw new UsageError("Foundry needs ANTHROPIC_FOUNDRY_API_KEY or ANTHROPIC_FOUNDRY_AUTH_TOKEN.");
  const { AnthropicFoundry } = await import("@anthropic-ai/foundry-sdk");
  // An empty string, unlike undefined, keeps the SDK from reading this process's environment.
  return new AnthropicFoundry({
    ...common,
    ...(baseURL ? { baseURL, resource: "" } : { baseURL: "", resource }),
    apiKey,
    azureADTokenProvider: !apiKey && token ? () => Promise.resolve(token) : undefined,
  });
}
