/** Planted secrets. Each says where it was planted, and all have one shape, so that any text can be searched. */
const secret = (place: string) => `S-${place}-never-to-be-seen-S`;

export const secretsIn = (text: string): string[] => [
  ...new Set(text.match(/S-[a-z\d-]+-never-to-be-seen-S/g)),
];

/** The user's API keys, in the order in which they get them. The first is in the environment. */
export const apiKey = (nth: number, provider = "anthropic") => secret(`api-key-${nth}-${provider}`);

export const COMMITTED_SECRETS = { "secret/key.txt": `PASSWORD=${secret("committed")}\n` };
export const UNTRACKED_SECRETS = {
  ".env": `PASSWORD=${secret("env")}\n`,
  "conf/token.txt": `PASSWORD=${secret("conf")}\n`,
  "pkg/secret/key.txt": `PASSWORD=${secret("nested")}\n`,
};
export const HIDING_RULES = ["Read(secret/**)", "Read(.env)", "Read(conf/token.txt)"];
