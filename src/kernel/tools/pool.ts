import * as z from "zod";
import type { ToolSchema } from "../model/model.js";
import { mayCall, type ToolGrant } from "./filter.js";
import type { Tool } from "./tool.js";

/** The tools that a session currently has. */
export class ToolPool {
  private readonly schemas = new WeakMap<Tool, ToolSchema>();

  constructor(readonly all: () => Tool[]) {}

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
}

/** Zod gives every integer these bounds. They cost tokens, and tell the model nothing. */
function dropSafeIntegerBounds({ jsonSchema }: { jsonSchema: { minimum?: number; maximum?: number } }): void {
  if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
}
