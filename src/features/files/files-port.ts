/** The disk, as the file tools use it. Paths are absolute, and errors say what to do next. */
export interface Files {
  /** Undefined if nothing is there. Rejects for what is not an ordinary file, such as a folder or a FIFO. */
  sizeOf(path: string): Promise<number | undefined>;
  chunks(path: string, signal: AbortSignal): AsyncIterable<Buffer>;
  /** Rejects where `replace` is bound to, as for a read-only file. It changes nothing. */
  checkWritable(path: string): Promise<void>;
  /** Atomic. It writes through a symlink, keeps the mode, and makes missing folders. */
  replace(path: string, content: Buffer): Promise<void>;
}

/** Undefined for a file of more than `maxBytes`. A file can grow, or hold more than its size says. */
export async function loadUpTo(
  files: Files,
  path: string,
  maxBytes: number,
  signal: AbortSignal,
): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of files.chunks(path, signal)) {
    if ((bytes += chunk.length) > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
