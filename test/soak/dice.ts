import { createHash } from "node:crypto";

/** Random choices that depend on the label alone. */
export class Dice {
  private rolls = 0;

  constructor(private readonly label: string) {}

  chance(share: number) {
    return this.roll() < share;
  }

  /** Both ends are included. */
  between(least: number, most: number) {
    return least + Math.floor(this.roll() * (most - least + 1));
  }

  pick<T>(choices: readonly T[]) {
    return choices[this.between(0, choices.length - 1)]!;
  }

  weighted<Choice extends string>(weights: Partial<Record<Choice, number>>) {
    const entries = Object.entries(weights) as [Choice, number][];
    return this.pick(entries.flatMap(([choice, weight]) => Array<Choice>(weight).fill(choice)));
  }

  some<T>(least: number, most: number, make: () => T) {
    return Array.from({ length: this.between(least, most) }, make);
  }

  private roll() {
    return createHash("sha1").update(`${this.label} ${this.rolls++}`).digest().readUInt32BE() / 2 ** 32;
  }
}
