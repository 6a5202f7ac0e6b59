interface Finished {
  exitCode: number;
  output: string;
}

/** A project's command that ran out of time has failed, though a watcher may answer its signal with success. */
export function overdue({ exitCode, output }: Finished, timeoutMs: number): Finished {
  const why = `Skein ended it after ${timeoutMs / 1000} s, which is the checkTimeoutMs setting.`;
  return { exitCode: exitCode || 1, output: `${output.trimEnd()}\n${why}` };
}
