export interface Failure {
  command: string;
  output: string;
}

/** Runs the check on a choice of the branches. Undefined means that it passed. */
export interface Trials {
  /** On the first `count` branches together; with 0, on none. */
  first(count: number): Promise<Failure | undefined>;
  alone(index: number): Promise<Failure | undefined>;
}

export interface Blame extends Failure {
  /** Absent if the check fails without any branch. */
  culprit?: { index: number; failsAlone: boolean };
}

/** Given that `count` branches fail together, finds one whose joining turns a pass into a failure. */
export async function blame(count: number, together: Failure, trials: Trials): Promise<Blame> {
  if (await trials.first(0)) return together;
  let passes = 0;
  let fails = count;
  let failure = together;
  while (fails - passes > 1) {
    const middle = (passes + fails) >> 1;
    const found = await trials.first(middle);
    if (found) [fails, failure] = [middle, found];
    else passes = middle;
  }
  const index = fails - 1;
  const alone = index === 0 ? failure : await trials.alone(index);
  return { ...(alone ?? failure), culprit: { index, failsAlone: alone !== undefined } };
}
