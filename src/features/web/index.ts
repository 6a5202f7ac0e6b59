import type { Consult } from "../../kernel/session/model-requests.js";
import type { Feature, SessionContext } from "../../kernel/session/feature.js";
import { webFetchTool, type WebPorts } from "./web-fetch-tool.js";
import { webSearchTool } from "./web-search-tool.js";

/** WebFetch and WebSearch. The code that reads pages is loaded on first use. */
export function webFeature(
  { setup, env }: Pick<SessionContext, "setup" | "env">,
  gate: WebPorts["gate"],
  consult: Consult,
): Feature {
  const getPage: WebPorts["getPage"] = async (...request) => {
    const { proxy, certificates } = setup.current.settings;
    return (await import("./get-page.js")).getPage({ proxy, certificates, env }, ...request);
  };
  const tools = [webFetchTool({ gate, getPage }), webSearchTool(consult)];
  return { tools: () => tools };
}
