import { Ajv2020 } from "ajv/dist/2020.js";

let ajv: Ajv2020 | undefined;

/** Whether it is valid in the one draft that the API takes, whichever draft it says that it is in. */
export function isDraft2020(schema: unknown): boolean {
  return (ajv ??= new Ajv2020()).validate("https://json-schema.org/draft/2020-12/schema", schema);
}
