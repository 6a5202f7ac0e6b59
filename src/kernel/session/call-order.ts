import { deferred } from "../../platform/async.js";

export interface CallTurn {
  /** Resolves when the call may run: with `alone`, once every earlier call has ended. */
  wait(alone: boolean): Promise<unknown>;
  leave(): void;
}

/** One agent's calls run side by side, except that one which changes something runs alone, in its place. */
export class CallOrder {
  private allEnded: Promise<unknown> = Promise.resolve();
  private changesEnded: Promise<unknown> = Promise.resolve();

  /** The order is that of these calls, though it takes a while to learn what each touches. */
  enter(): CallTurn {
    const { allEnded, changesEnded } = this;
    const isAlone = deferred<boolean>();
    const ended = deferred();
    const all = Promise.all([allEnded, ended.promise]).then(() => undefined);
    this.allEnded = all;
    this.changesEnded = isAlone.promise.then((alone) => (alone ? all : changesEnded));
    return {
      wait: (alone) => {
        isAlone.resolve(alone);
        return alone ? allEnded : changesEnded;
      },
      leave: () => {
        isAlone.resolve(false);
        ended.resolve();
      },
    };
  }
}
