import { plural } from "./format.js";

/** What Skein found when it connected to an MCP server. */
export interface ServerState {
  name: string;
  file: string;
  state: "connected" | "needs-login" | "failed" | "untrusted";
  /** Why it is not connected. */
  problem?: string;
  tools: number;
  /** Its prompts, as the commands that run them. */
  prompts: string[];
  hasResources: boolean;
  /** Absent for a server that is a local program. */
  isLoggedIn?: boolean;
}

export function describeOffers({ tools, prompts, hasResources }: ServerState): string {
  const parts = [plural(tools, "tool"), prompts.length > 0 && plural(prompts.length, "prompt")];
  return [...parts, hasResources && "resources"].filter(Boolean).join(", ");
}
