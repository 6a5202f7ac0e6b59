import assert from "node:assert/strict";
import fc from "fast-check";
import { toolResultOf } from "../../../src/features/mcp/result.js";
import { objectSchema, toMcpTools } from "../../../src/features/mcp/tool-listing.js";
import { searchTools } from "../../../src/features/mcp/tool-search-tool.js";

describe("MCP tools as the API gets them", () => {
  it("have valid and distinct names, in any order", () => {
    const name = fc.oneof(
      fc.string({ unit: "grapheme" }),
      fc.constantFrom("a.b", "a_b", "a b", "x".repeat(200), "x".repeat(201)),
    );
    fc.assert(
      fc.property(name, fc.uniqueArray(name), (server, names) => {
        const tools = names.map((tool) => ({ name: tool }));
        const listings = toMcpTools(server, tools);
        for (const listing of listings) assert.match(listing.name, /^mcp__[\w-]{1,123}$/);
        assert.equal(new Set(listings.map((listing) => listing.name)).size, names.length);
        assert.deepEqual(toMcpTools(server, tools.toReversed()), listings);
      }),
      { seed: 5 },
    );
  });

  it("have one object at the top of the schema", () => {
    const [text, number] = [{ type: "string" }, { type: "number" }];
    const $defs = { base: { properties: { id: text }, required: ["id"] }, loop: { $ref: "#/$defs/loop" } };
    const oneOf = [{ properties: { by: text }, required: ["by"] }, { properties: { by: number } }];
    assert.deepEqual(objectSchema({ $defs, oneOf, allOf: [{ $ref: "#/$defs/base" }, $defs.loop] }), {
      $defs,
      type: "object",
      properties: { by: { anyOf: [text, number] }, id: text },
      required: ["id"],
    });
    assert.deepEqual(objectSchema(null), { type: "object", properties: {} });
  });

  it("return no image that the API would refuse, and never empty text", () => {
    const svg = { type: "image", mimeType: "image/png", data: btoa("<svg/>") } as const;
    assert.deepEqual(toolResultOf({ content: [svg] }), {
      text: "[Content that cannot be shown: image/png]",
      isError: undefined,
    });
    assert.equal(toolResultOf({ content: [], structuredContent: { a: 1 } }).text, '{"a":1}');
    assert.equal(toolResultOf({ content: [] }).text, "The tool returned nothing.");
  });

  it("are found by name before description, or selected exactly", () => {
    const tools = toMcpTools("hub", [
      { name: "comment", description: "Comments on an issue" },
      { name: "createIssue", description: "Opens one" },
      { name: "list_pulls" },
    ]);
    const found = (query: string) => searchTools(tools, query, 5).map(({ tool }) => tool);
    assert.deepEqual(found("issues"), ["createIssue", "comment"]);
    assert.deepEqual(found("select:mcp__hub__list_pulls, comment"), ["comment", "list_pulls"]);
    assert.deepEqual(found("weather"), []);
  });
});
