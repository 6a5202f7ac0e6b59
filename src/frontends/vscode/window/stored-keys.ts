import type * as vscode from "vscode";

/** Anthropic's key stays where the first release put it. The others are one JSON object, by provider. */
const ANTHROPIC = "skein.apiKey";
const OTHERS = "skein.apiKeys";

/** The keys in the editor's secret storage. They override those in the environment. */
export class StoredKeys {
  constructor(private readonly secrets: vscode.SecretStorage) {}

  async all(): Promise<Record<string, string>> {
    const [anthropic, others = "{}"] = await Promise.all([
      this.secrets.get(ANTHROPIC),
      this.secrets.get(OTHERS),
    ]);
    return { ...(JSON.parse(others) as Record<string, string>), ...(anthropic && { anthropic }) };
  }

  /** Without a key, removes the provider's. */
  async set(provider: string, key: string | undefined): Promise<void> {
    if (provider === "anthropic")
      return key ? this.secrets.store(ANTHROPIC, key) : this.secrets.delete(ANTHROPIC);
    const others = { ...(await this.all()), anthropic: undefined, [provider]: key };
    await this.secrets.store(OTHERS, JSON.stringify(others));
  }

  onChange(listener: () => void): vscode.Disposable {
    return this.secrets.onDidChange(({ key }) => (key === ANTHROPIC || key === OTHERS) && listener());
  }
}
