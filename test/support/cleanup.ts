/**
 * Root hooks, which .mocharc.json loads. A hook that a support file declared itself would run only for the first
 * test file of each parallel worker, since the support file is loaded once.
 */
type Jobs = (() => unknown)[];

// Mocha loads some files with require and others with import, and each way has its own copy of this module.
const shared = globalThis as { cleanupJobs?: { afterEveryTest: Jobs; afterEveryFile: Jobs } };
export const { afterEveryTest, afterEveryFile } = (shared.cleanupJobs ??= {
  afterEveryTest: [],
  afterEveryFile: [],
});

const inTurn = (jobs: Jobs) => async () => {
  for (const job of jobs) await job();
};

export const mochaHooks = { afterEach: inTurn(afterEveryTest), afterAll: inTurn(afterEveryFile) };
