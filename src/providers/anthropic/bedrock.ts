import { homedir } from "node:os";
import { join } from "node:path";
import { AnthropicBedrock } from "@anthropic-ai/bedrock-sdk";
import { messageOf, UsageError } from "../../platform/errors.js";
import type { Client, CommonOptions, Endpoint } from "./client.js";
import { renaming } from "./cloud-model-ids.js";

export async function connect({ env, baseUrl }: Endpoint, common: CommonOptions): Promise<Client> {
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

/** Credentials are loaded here because the SDK's own search would contact the cloud's metadata service. */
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
