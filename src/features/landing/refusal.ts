/** Skein will not go on, and has changed nothing. The message says what the user can do about it. */
export class Refusal extends Error {
  override readonly name = "Refusal";
}
