import { access } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { AnthropicVertex } from "@anthropic-ai/vertex-sdk";
import { GoogleAuth, OAuth2Client, type AuthClient } from "google-auth-library";
import { UsageError } from "../../platform/errors.js";
import { createFetch } from "../../platform/network/fetch.js";
import type { Client, CommonOptions, Endpoint } from "./client.js";
import { renaming } from "./cloud-model-ids.js";

export async function connect(endpoint: Endpoint, common: CommonOptions): Promise<Client> {
  const { env, baseUrl } = endpoint;
  const projectId = env.ANTHROPIC_VERTEX_PROJECT_ID || env.GOOGLE_CLOUD_PROJECT;
  if (!projectId) throw new UsageError("Vertex needs your project's id in ANTHROPIC_VERTEX_PROJECT_ID.");
  return new AnthropicVertex({
    ...common,
    projectId,
    region: env.CLOUD_ML_REGION || "global",
    baseURL: baseUrl || env.ANTHROPIC_VERTEX_BASE_URL || null,
    authClient: await googleCredentials(endpoint),
    middleware: renaming("vertex"),
  });
}

/** Credentials are loaded here because the SDK's own search would contact the cloud's metadata service. */
async function googleCredentials(endpoint: Endpoint): Promise<AuthClient> {
  const { env } = endpoint;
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
