/**
 * Root hooks, which .mocharc.json loads. A hook that a support file declared itself would run only for the first
 * test file of each parallel worker, since the support file is loaded once.
 */
export const afterEveryTest: (() => unknown)[] = [];
export const afterEveryFile: (() => unknown)[] = [];

const inTurn = (jobs: (() => unknown)[]) => async () => {
  for (const job of jobs) await job();
};

export const mochaHooks = { afterEach: inTurn(afterEveryTest), afterAll: inTurn(afterEveryFile) };
