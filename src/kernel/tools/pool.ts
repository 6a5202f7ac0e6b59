import type { Tool as ToolSchema } from "@anthropic-ai/sdk/resources/messages";
import * as z from "zod";
import { mayCall, type ToolGrant } from "./filter.js";
import { defineHostTool, type Tool } from "./tool.js";

export const CALL_TOOL = "CallTool";

export const callToolInput = z.object({
  name: z.string().describe("The tool's name, as ToolSearch gave it."),
  input: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("Its input, to the schema that ToolSearch gave."),
});

/** A tool list cannot change in mid-conversation, so late tools and numerous ones are all called through this. */
const callTool = defineHostTool({
  name: CALL_TOOL,
  description: "Call a tool that you found with ToolSearch.",
  input: callToolInput,
  access: () => [],
  subject: ({ name }) => name,
  run: () => ({
    text: `${CALL_TOOL} cannot call itself. Give the name of a tool that ToolSearch found.`,
    isError: true,
  }),
});

/** Every tool that a session has just now. */
export class ToolPool {
  private readonly schemas = new WeakMap<Tool, ToolSchema>();

  constructor(private readonly tools: () => Tool[]) {}

  get names(): string[] {
    return this.all().map(({ name }) => name);
  }

  find(name: string): Tool | undefined {
    return this.all().find((tool) => tool.name === name);
  }

  /** Sorted, so that agents of one type send the same bytes. */
  offeredTo(grant: ToolGrant): Tool[] {
    return this.all()
      .filter(({ name, deferred }) => !deferred && mayCall(grant, name))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  schemaOf(tool: Tool): ToolSchema {
    let schema = this.schemas.get(tool);
    if (!schema) {
      const json =
        tool.schema ?? z.toJSONSchema(tool.input, { io: "input", override: dropSafeIntegerBounds });
      const { $schema, ...input } = json;
      schema = { name: tool.name, description: tool.description, input_schema: { ...input, type: "object" } };
      this.schemas.set(tool, schema);
    }
    return schema;
  }

  private all(): Tool[] {
    const tools = this.tools();
    return tools.some(({ name }) => name === "ToolSearch") ? [...tools, callTool] : tools;
  }
}

/** Zod gives every integer these bounds. They cost tokens, and tell the model nothing. */
function dropSafeIntegerBounds({ jsonSchema }: { jsonSchema: { minimum?: number; maximum?: number } }): void {
  if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
}
