import { APIConnectionTimeoutError, APIError } from "@anthropic-ai/sdk/core/error";
import type { Fault } from "../../kernel/model/model.js";
import { Secrets } from "../../platform/secrets.js";
import { classify, namedService, ServiceError, type Service } from "../wire/index.js";
import type { Endpoint } from "./client.js";

type Naming = Pick<Endpoint, "name" | "apiKeyEnv">;

export function serviceAt(baseUrl: string, { name, apiKeyEnv }: Naming): Service {
  const api = "the Messages API";
  if (name) return namedService({ name, baseUrl, apiKeyEnv }, api);
  return {
    baseUrl,
    api,
    urlSetting: 'ANTHROPIC_BASE_URL, or the "baseUrl" setting',
    keySetting: `in ANTHROPIC_API_KEY (a gateway's in ANTHROPIC_AUTH_TOKEN), or with "Skein: Set API Key"`,
  };
}

/** Classifies one of the SDK's errors, and describes it for the user. */
export function faultOf(
  error: unknown,
  baseUrl: string,
  secrets = new Secrets(),
  naming: Naming = {},
): Fault {
  const service = serviceAt(baseUrl, naming);
  if (!(error instanceof APIError) || (error.status === undefined && error.error === undefined))
    return classify(error, service, secrets, error instanceof APIConnectionTimeoutError);
  const { status, headers, error: body, message } = error as APIError;
  return classify(new ServiceError(body ?? message, status, headers), service, secrets);
}
