export type Environment = Record<string, string | undefined>;

const MODEL_KEYS =
  /^(ANTHROPIC_.*(KEY|TOKEN|SECRET|HEADERS).*|AWS_BEARER_TOKEN_BEDROCK|CLAUDE_CODE_OAUTH_TOKEN|SKEIN_REMOTE_KEY|(OPENAI|GEMINI|GOOGLE|OPENROUTER|DEEPSEEK|XAI|MISTRAL)_API_KEY|OPENAI_ADMIN_KEY)$/i;

/** A cloud's general credentials are removed only while that cloud serves the models. */
const CLOUD_KEYS: Record<string, RegExp> = {
  bedrock: /^AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|WEB_IDENTITY_TOKEN_FILE|CONTAINER_.*)$/i,
  vertex: /^GOOGLE_APPLICATION_CREDENTIALS$/i,
};

/** The environment for a child process: `env` without the credentials for model requests. */
export function withoutKeys(env: Environment, provider = "anthropic"): Environment {
  const isKey = (name: string): boolean => MODEL_KEYS.test(name) || CLOUD_KEYS[provider]?.test(name) === true;
  return Object.fromEntries(Object.entries(env).filter(([name]) => !isKey(name)));
}
