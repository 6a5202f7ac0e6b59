import assert from "node:assert/strict";
import { canWork, coordinatorTools, filterTools, mayCall } from "../../../src/kernel/tools/filter.js";
import type { Availability, Tool } from "../../../src/kernel/tools/tool.js";

const declared: Record<string, Availability | undefined> = {
  Read: undefined,
  Edit: undefined,
  Agent: { coordinator: "any-mode", subagents: "if-listed", teammates: "allowed" },
  Land: { coordinator: "any-mode", subagents: "none", needs: "isRepository" },
  ExitPlanMode: { subagents: "none", teammates: "always", needs: "canAsk" },
  TaskStop: { coordinator: "any-mode", subagents: "foreground" },
  StructuredOutput: { coordinator: "never" },
  ToolSearch: { withExternalTools: true },
  mcp__a__x: undefined,
};
const pool = Object.entries(declared).map(([name, availability]) => ({ name, availability }) as Tool);

describe("the tool filter", () => {
  const rows: [tools: "*" | string[], disallowed: string[], kind: string, expected: string][] = [
    ["*", [], "foreground", "Read Edit TaskStop StructuredOutput ToolSearch mcp__*"],
    ["*", [], "background", "Read Edit StructuredOutput ToolSearch mcp__*"],
    ["*", [], "teammate", "Read Edit Agent ExitPlanMode StructuredOutput ToolSearch mcp__*"],
    ["*", ["Edit", "ToolSearch"], "background", "Read StructuredOutput mcp__*"],
    [["Read", "Agent", "Land", "TaskStop"], [], "foreground", "Read Agent TaskStop"],
    [["Read", "Agent", "Land", "TaskStop"], [], "background", "Read Agent"],
    [["Read", "Edit"], ["Edit"], "foreground", "Read"],
    [["Read", "mcp__a"], [], "background", "Read ToolSearch mcp__a"],
    [["Read"], [], "teammate", "Read ExitPlanMode"],
    [["Read"], ["ExitPlanMode"], "teammate", "Read"],
    [[], [], "foreground", ""],
  ];
  for (const [tools, disallowedTools, kind, expected] of rows) {
    it(`gives a ${kind} agent that lists [${tools}] and disallows [${disallowedTools}]: ${expected}`, () => {
      const agent = { background: kind !== "foreground", teammate: kind === "teammate" };
      const grant = filterTools(pool, { ...agent, definition: { tools, disallowedTools } });
      assert.equal(grant.tools.join(" "), expected);
    });
  }

  it("gives a coordinator the tools of its mode", () => {
    const toolsIn = (mode: "lead" | "delegate") => coordinatorTools(pool, mode).tools.join(" ");
    assert.equal(toolsIn("lead"), "Read Edit Agent Land ExitPlanMode TaskStop ToolSearch mcp__*");
    assert.equal(toolsIn("delegate"), "Agent Land TaskStop");
  });

  it("matches an external server by its whole name, and withholds what is disallowed", () => {
    const callable = (tools: "*" | string[], disallowedTools: string[]) => {
      const grant = filterTools(pool, { definition: { tools, disallowedTools }, background: true });
      return ["mcp__a__x", "mcp__a__y", "mcp__ab__x"].filter((name) => mayCall(grant, name));
    };
    assert.deepEqual(callable(["mcp__a"], []), ["mcp__a__x", "mcp__a__y"]);
    assert.deepEqual(callable(["mcp__a"], ["mcp__a__x"]), ["mcp__a__y"]);
    assert.deepEqual(callable("*", ["mcp__a"]), ["mcp__ab__x"]);
    assert.deepEqual(callable(["Read"], []), []);
  });

  it("hides a tool that is denied outright or lacks what it needs", () => {
    const conditions = {
      isRepository: false,
      canAsk: true,
      hasWebSearch: true,
      denied: ["Edit", "Read(.env)", "mcp__a"],
    };
    const hidden = pool.filter((tool) => !canWork(tool, conditions)).map(({ name }) => name);
    assert.deepEqual(hidden, ["Edit", "Land", "mcp__a__x"]);
  });
});
