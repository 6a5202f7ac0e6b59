import { createHash } from "node:crypto";
import { mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { LOGINS_FOLDER } from "../../kernel/permissions/roots.js";
import { unlessMissing } from "../../platform/errors.js";
import { writeFileAtomic } from "../../platform/storage/files.js";
import { lock } from "../../platform/storage/lock.js";

const loginSchema = z.object({
  version: z.literal(1),
  url: z.string(),
  /** Where tokens are refreshed and revoked. They are sent to no other authorization server. */
  authorizationServer: z.string(),
  metadata: z.looseObject({ revocation_endpoint: z.string().optional() }).optional(),
  resource: z.string().optional(),
  client: z.looseObject({ client_id: z.string(), client_secret: z.string().optional() }),
  /** Absent once the authorization server has refused to refresh them. */
  tokens: z
    .looseObject({
      access_token: z.string(),
      refresh_token: z.string().optional(),
      scope: z.string().optional(),
    })
    .optional(),
  /** Scopes that the server has asked for since. The next login requests them too. */
  neededScope: z.string().optional(),
});

export type Login = z.infer<typeof loginSchema>;

/**
 * The login for one server. It is stored by the server's address and not its name, so a project that gives the same
 * name to another address gets no token.
 */
export class SavedLogin {
  private readonly folder: string;
  private readonly file: string;

  constructor(skeinHome: string, url: string) {
    this.folder = join(skeinHome, LOGINS_FOLDER);
    this.file = join(this.folder, `${createHash("sha256").update(url).digest("hex").slice(0, 32)}.json`);
  }

  /** A damaged file counts as no login, since logging in again replaces it. */
  async read(): Promise<Login | undefined> {
    const text = await unlessMissing(readFile(this.file, "utf8"));
    try {
      return text === undefined ? undefined : loginSchema.parse(JSON.parse(text));
    } catch {
      return undefined;
    }
  }

  /** Holds a lock across processes, because a refresh token may be used only once. Undefined deletes the login. */
  async change(
    update: (old: Login | undefined) => Promise<Login | undefined> | Login | undefined,
  ): Promise<Login | undefined> {
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    const release = await lock(`${this.file}.lock`);
    try {
      const old = await this.read();
      const login = await update(old);
      if (!login) await rm(this.file, { force: true });
      else if (login !== old) await writeFileAtomic(this.file, JSON.stringify(login), { mode: 0o600 });
      return login;
    } finally {
      await release();
    }
  }
}
