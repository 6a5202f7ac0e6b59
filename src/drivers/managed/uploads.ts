import { createHash } from "node:crypto";
import { messageOf } from "../../platform/errors.js";
import { abortable } from "../../platform/async.js";
import { BUNDLE_NAME, SCRIPT, SCRIPT_NAME } from "./container.js";
import type { RemoteParts } from "./context.js";
import type { Errand } from "./service.js";

/** The service drops an upload after twice this, in case Skein never does. */
export const UPLOAD_USE_MS = 24 * 3600_000;

/** What a session has put on the service: each file goes up once, and is deleted when nobody needs it. */
export class Depot {
  private readonly uploading = new Map<string, Promise<string>>();
  private readonly removing = new Map<string, Promise<void>>();

  constructor(
    private readonly parts: RemoteParts,
    private readonly closing: AbortSignal,
  ) {}

  /** The ids of the files that a remote session starts with, by name. */
  async filesFor(sent: string, signal: AbortSignal): Promise<Record<string, string>> {
    const { service, freight } = this.parts;
    const upload = (name: string, content: Blob): Promise<string> =>
      service.upload(name, content, { signal: this.closing }).catch((error: unknown) => {
        (error as Error).message = `The upload failed. ${messageOf(error)}`;
        throw error;
      });
    const version = createHash("sha256").update(SCRIPT).digest("hex").slice(0, 12);
    const bundle = this.once(sent, () => freight.withBundle(sent, (content) => upload(BUNDLE_NAME, content)));
    const bundleId = await abortable(bundle, signal);
    const script = this.once(version, () => upload(SCRIPT_NAME, new Blob([SCRIPT])));
    return { [BUNDLE_NAME]: bundleId, [SCRIPT_NAME]: await abortable(script, signal) };
  }

  /** For uploads that the service turns out not to have. */
  forget(fileIds: string[]): void {
    for (const id of fileIds) void this.remove(id, "removeFile", { signal: this.closing });
  }

  /** Deletes the remote sessions whose work is here, and with `uploads` those too. What fails is tried again next time. */
  async sweep(uploads: boolean, errand: Errand): Promise<void> {
    const { journal, service } = this.parts;
    if (uploads)
      await abortable(Promise.allSettled(this.uploading.values()), errand.signal).catch(() => undefined);
    const { remote } = journal.tree;
    const files = uploads ? remote.uploads.filter(({ key }) => key.startsWith(`${service.address} `)) : [];
    // This service would say that it has no such session, which would pass for its deletion.
    const elsewhere = Object.values(remote.postings).flatMap(({ address, remoteId }) =>
      address === service.address ? [] : (remoteId ?? []),
    );
    // Its own sweep waits for one that is under way.
    const sessions = remote.litter.filter((id) => !this.removing.has(id) && !elsewhere.includes(id));
    await Promise.all([
      ...sessions.map((id) => this.remove(id, "removeSession", errand)),
      ...files.map(({ fileId }) => this.remove(fileId, "removeFile", errand)),
    ]);
  }

  private remove(id: string, how: "removeSession" | "removeFile", errand: Errand): Promise<void> {
    const { journal, service } = this.parts;
    const removal =
      this.removing.get(id) ??
      journal
        .flush()
        .then(() => service[how](id, errand))
        .then(
          () => journal.record({ type: "remote.removed", id }),
          (error: unknown) => {
            const text = `${id} is still on ${service.address}, and is deleted when this session is next opened. ${messageOf(error)}`;
            if (!this.closing.aborted) journal.notice("warning", text);
          },
        )
        .finally(() => this.removing.delete(id));
    this.removing.set(id, removal);
    return removal;
  }

  private once(content: string, upload: () => Promise<string>): Promise<string> {
    const { journal, service } = this.parts;
    const key = `${service.address} ${content}`;
    const there = journal.tree.remote.uploads.findLast(
      (one) => one.key === key && Date.now() - one.at < UPLOAD_USE_MS && !this.removing.has(one.fileId),
    );
    if (there) return Promise.resolve(there.fileId);
    const uploading =
      this.uploading.get(key) ??
      upload()
        .then((fileId) => {
          journal.record({ type: "remote.uploaded", key, fileId });
          return fileId;
        })
        .finally(() => this.uploading.delete(key));
    this.uploading.set(key, uploading);
    return uploading;
  }
}
