/** Checks a request to Gemini's generateContent, and gives it in the form of the Messages API. */
import * as z from "zod";
import type { Block, Message, MessagesRequest } from "../messages/api-types.js";
import { Refusal } from "../messages/http.js";
import type { Model } from "../messages/models.js";
import { append, attachment, checked, parseJson, seal, type Incoming } from "../messages/protocol.js";

const any = z.unknown().optional();
const string = z.string().optional();
const record = z.record(z.string(), z.unknown());
const name = z.string().regex(/^[a-zA-Z_][\w.:-]{0,127}$/, "Invalid function name");
const blob = z.strictObject({ mimeType: z.string(), data: z.string().min(1), displayName: string });
const DATA = ["text", "inlineData", "fileData", "functionCall", "functionResponse"] as const;
const part = z
  .strictObject({
    text: string,
    inlineData: blob.optional(),
    fileData: any,
    functionCall: z.strictObject({ id: string, name, args: record.optional() }).optional(),
    functionResponse: z.strictObject({ id: string, name, response: record, parts: any }).optional(),
    thought: z.boolean().optional(),
    thoughtSignature: string,
    mediaResolution: any,
    videoMetadata: any,
  })
  .refine(
    (one) => DATA.filter((field) => one[field] !== undefined).length === 1,
    "required oneof field 'data' must have one initialized field",
  );
const parts = z.array(part).min(1, "contents.parts must not be empty");
const declaration = z.strictObject({
  name,
  description: string,
  // This field takes a subset of OpenAPI's schemas. JSON Schema goes in the next one.
  parameters: record
    .refine((one) => !/"(\$\w+|additionalProperties|const)":/.test(JSON.stringify(one)), "Cannot find field")
    .optional(),
  parametersJsonSchema: record.optional(),
  response: any,
  responseJsonSchema: any,
});
const schema = z.strictObject({
  contents: z
    .array(z.strictObject({ role: z.enum(["user", "model"]).optional(), parts }))
    .min(1, "contents is not specified"),
  systemInstruction: z.strictObject({ role: string, parts }).optional(),
  tools: z.array(z.strictObject({ functionDeclarations: z.array(declaration).min(1) })).optional(),
  generationConfig: z
    .strictObject({
      maxOutputTokens: z.int().min(1).optional(),
      thinkingConfig: z
        .strictObject({
          includeThoughts: z.boolean().optional(),
          thinkingBudget: z.int().optional(),
          thinkingLevel: string,
        })
        .optional(),
      ...Object.fromEntries(
        [
          "candidateCount",
          "frequencyPenalty",
          "imageConfig",
          "logprobs",
          "mediaResolution",
          "presencePenalty",
          "responseJsonSchema",
          "responseLogprobs",
          "responseMimeType",
          "responseModalities",
          "responseSchema",
          "seed",
          "stopSequences",
          "temperature",
          "topK",
          "topP",
        ].map((field) => [field, any]),
      ),
    })
    .optional(),
  cachedContent: any,
  model: string,
  safetySettings: any,
  serviceTier: any,
  toolConfig: any,
});

type GeminiRequest = z.infer<typeof schema>;
type Part = z.infer<typeof part>;

/** Fields that hold the caller's own JSON. */
const VERBATIM = /^(args|response|parameters|\w+Schema)$/;

/** The service takes each field's name in snake case too. */
function inCamelCase(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inCamelCase);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([given, inner]) => {
      const field = given.replace(/_(\w)/g, (_, letter: string) => letter.toUpperCase());
      return [field, VERBATIM.test(field) ? inner : inCamelCase(inner)];
    }),
  );
}

export const signsCalls = ({ id }: Model): boolean => !/^gemini-[12]\./.test(id);
export const signatureFor = ({ functionCall }: Pick<Part, "functionCall">): string =>
  seal("gemini", functionCall ? JSON.stringify([functionCall.name, functionCall.args]) : "");
/** What the documentation says to send with a call that another model made. Some SDKs encode it once more. */
const SKIPS = ["skip_thought_signature_validator", "context_engineering_is_the_way_to_go"].flatMap((text) => [
  text,
  btoa(text),
]);

function checkSignatures({ contents }: GeminiRequest, model: Model, foreign: Incoming["foreign"]): void {
  const turnStart = contents.findLastIndex(
    (one) => one.role !== "model" && one.parts.some(({ functionResponse }) => !functionResponse),
  );
  contents.forEach((content, index) => {
    for (const one of content.parts) {
      const given = one.thoughtSignature;
      if (given !== undefined && given !== signatureFor(one) && !SKIPS.includes(given) && !foreign.has(given))
        throw new Refusal("Corrupted thought signature.");
    }
    const first = content.parts.find(({ functionCall }) => functionCall);
    if (signsCalls(model) && index > turnStart && first && !first.thoughtSignature)
      throw new Refusal(
        `Function call is missing a thought_signature in functionCall parts. Additional data, function call \`${first.functionCall?.name}\`, position ${index + 1}.`,
      );
  });
}

function checkThinking({ generationConfig }: GeminiRequest, model: Model): void {
  const { thinkingLevel, thinkingBudget } = generationConfig?.thinkingConfig ?? {};
  if (thinkingLevel && thinkingBudget !== undefined)
    throw new Refusal("You can only set only one of thinking budget and thinking level.");
  if (thinkingLevel && !signsCalls(model))
    throw new Refusal("Thinking level is not supported for this model.");
  if (thinkingLevel && !/^(minimal|low|medium|high)$/i.test(thinkingLevel))
    throw new Refusal(
      `Invalid value at 'generation_config.thinking_config.thinking_level', "${thinkingLevel}"`,
    );
}

/** Older models give their calls no ids, so a response answers the call in the same place. */
function messagesOf({ contents }: GeminiRequest): Message[] {
  const messages: Message[] = [];
  let open: Block[] = [];
  const expectAnswered = (): void => {
    if (open.length > 0)
      throw new Refusal(
        "Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn.",
      );
  };
  const resultOf = ({ id, name: tool, response }: NonNullable<Part["functionResponse"]>): Block => {
    const call = open.find((one) => one.id === id) ?? open.find((one) => one.name === tool);
    if (call?.name !== tool)
      throw new Refusal(
        "Please ensure that function response turn comes immediately after a function call turn.",
      );
    open = open.filter((one) => one !== call);
    const values = Object.values(response);
    const said = response.error ?? response.output ?? (values.length === 1 ? values[0] : response);
    const content = typeof said === "string" ? said : JSON.stringify(said);
    return {
      type: "tool_result",
      tool_use_id: call.id,
      content,
      ...("error" in response && { is_error: true }),
    };
  };
  contents.forEach((content, index) => {
    const blocks = content.parts.map(
      ({ functionCall: call, functionResponse, inlineData, text = "", thought }, at): Block => {
        if (call)
          return {
            type: "tool_use",
            id: call.id ?? `call_${index}_${at}`,
            name: call.name,
            input: call.args ?? {},
          };
        if (functionResponse) return resultOf(functionResponse);
        if (inlineData) return attachment(inlineData.mimeType, inlineData.data);
        return thought ? { type: "thinking", thinking: text, signature: "" } : { type: "text", text };
      },
    );
    const role = content.role === "model" ? "assistant" : "user";
    // Neighbouring contents of one role are one turn, so calls and their responses may each be spread over several.
    const continues =
      role === "assistant"
        ? messages.at(-1)?.role === role
        : content.parts.every(({ functionResponse }) => functionResponse);
    if (!continues) expectAnswered();
    const calls = blocks.filter(({ type }) => type === "tool_use");
    if (calls.length > 0 && (role === "user" || !messages.some((one) => one.role === "user")))
      throw new Refusal(
        "Please ensure that function call turn comes immediately after a user turn or after a function response turn.",
      );
    open.push(...calls);
    append(messages, role, blocks);
  });
  expectAnswered();
  return messages;
}

export function readGeminiRequest(incoming: Incoming): {
  body: MessagesRequest;
  model: Model;
  showsThoughts: boolean;
} {
  const [, id = "", method] = /\/models\/(.+):(\w+)$/.exec(decodeURIComponent(incoming.url.pathname)) ?? [];
  const stream = method === "streamGenerateContent";
  if (stream && incoming.url.searchParams.get("alt") !== "sse")
    throw new Refusal("The stand-in streams only with alt=sse.");
  const wire = checked(schema, inCamelCase(parseJson(incoming.raw)), {
    unknown: (path) =>
      new Refusal(`Invalid JSON payload received. Unknown name at '${path}': Cannot find field.`),
    invalid: (path, why) => new Refusal(`* GenerateContentRequest.${path}: ${why}`),
  });
  const model = incoming.findModel(id);
  const declared = wire.tools?.flatMap(({ functionDeclarations }) => functionDeclarations);
  if (declared && new Set(declared.map((one) => one.name)).size < declared.length)
    throw new Refusal("Duplicate function declaration found.");
  checkThinking(wire, model);
  checkSignatures(wire, model, incoming.foreign);
  const { maxOutputTokens = model.maxOutput, thinkingConfig } = wire.generationConfig ?? {};
  const body = {
    model: id,
    max_tokens: Math.min(maxOutputTokens, model.maxOutput),
    system: wire.systemInstruction?.parts.map(({ text }) => ({ type: "text", text })),
    tools: declared?.map((one) => ({
      name: one.name,
      description: one.description,
      input_schema: one.parametersJsonSchema ?? one.parameters,
    })),
    messages: messagesOf(wire),
    output_config: { effort: thinkingConfig?.thinkingLevel?.toLowerCase() },
    stream,
  };
  return { body, model, showsThoughts: thinkingConfig?.includeThoughts === true };
}
