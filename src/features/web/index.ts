import { Gate } from "../../kernel/permissions/gate.js";
import type { Feature, SessionContext } from "../../kernel/session/feature.js";
import type { Consult } from "../../kernel/session/model-requests.js";
import { webFetchTool } from "./web-fetch-tool.js";
import { webSearchTool } from "./web-search-tool.js";

export function webFeature(context: SessionContext, gate: Gate, consult: Consult): Feature {
  const tools = [webFetchTool(context, gate), webSearchTool(consult)];
  return { tools: () => tools };
}
