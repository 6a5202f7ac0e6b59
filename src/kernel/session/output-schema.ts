import type { Ajv } from "ajv";
import { messageOf } from "../../platform/errors.js";
import type { ToolSchema } from "../model/model.js";

type Schema = Record<string, unknown>;
/** Returns what is wrong with a value, or undefined if it fits. */
type Validate = (value: unknown) => string | undefined;

/** The field that holds the value, where the schema itself cannot be a tool's input. */
const WRAPPER = "value";
const KEPT_SCHEMAS = 200;
const compiled = new Map<string, Validate>();

/** A tool's input must be an object, with no choice of schemas at its top. */
function needsWrapper(schema: Schema): boolean {
  const isObject = schema.type === undefined ? "properties" in schema : schema.type === "object";
  return !isObject || ["anyOf", "oneOf", "allOf"].some((key) => key in schema);
}

/** StructuredOutput, as an agent that was given a schema sees it. */
export function outputToolFor(given: Schema): ToolSchema {
  const { $schema, ...schema } = given;
  const { $defs, definitions, ...inner } = schema;
  const wrapped = { properties: { [WRAPPER]: inner }, required: [WRAPPER], $defs, definitions };
  return {
    name: "StructuredOutput",
    description:
      "Give your result. You must call this once, when the task is done. It ends your work, and no text of yours is read.",
    input_schema: { ...(needsWrapper(schema) ? wrapped : schema), type: "object" },
  };
}

export function outputValueOf(schema: Schema, input: Schema): unknown {
  return needsWrapper(schema) ? input[WRAPPER] : input;
}

/** Rejects if the schema is not valid. Agents of one job mostly share a few schemas, so each is compiled once. */
export async function compileSchema(given: Schema): Promise<Validate> {
  const text = JSON.stringify(given);
  const { $schema, $async, ...schema } = given;
  const Compiler: new (options: object) => Ajv =
    String($schema).includes("2020-12") || text.includes('"prefixItems"')
      ? (await import("ajv/dist/2020.js")).default.Ajv2020
      : (await import("ajv")).default.Ajv;
  const known = compiled.get(text);
  if (known) return known;
  // People's schemas have keywords and formats of their own, which only the model reads.
  const ajv = new Compiler({
    strict: false,
    allErrors: true,
    validateFormats: false,
    meta: false,
    validateSchema: false,
  });
  try {
    const fits = ajv.compile(schema);
    const validate: Validate = (value) =>
      fits(value)
        ? undefined
        : (fits.errors ?? [])
            .slice(0, 10)
            .map(
              (error) =>
                `- ${error.instancePath || "The value"} ${error.message} ${JSON.stringify(error.params)}`,
            )
            .join("\n");
    if (compiled.size >= KEPT_SCHEMAS) compiled.clear();
    compiled.set(text, validate);
    return validate;
  } catch (error) {
    throw new Error(`The schema is not valid JSON Schema: ${messageOf(error)}`, { cause: error });
  }
}
