// What the extension would send the sidebar for a large session: all of it at first, and then in batches.
import { emptyTree } from "../../dist/engine.js";

const ENTRIES_AT_ONCE = 500;
const STEPS_IN_A_BATCH = 8;
const SENTENCE = "The **parser** in `src/parser.ts:12` needs a type for its [tokens](src/tokens.ts). ";
/** About what 16,000 tokens, the most in a reply, come to. */
const REPLY =
  `${SENTENCE.repeat(3)}\n\n- ${SENTENCE}\n- ${SENTENCE}\n\n\`\`\`ts\nconst a = 1;\n\`\`\`\n\n`.repeat(145);

const event = (type, fields) => ({ type, time: new Date().toISOString(), ...fields });
const idOf = (index) => (index === 0 ? "coordinator" : `agent-${index}`);
const conversation = (entries, text = "") => ({
  type: "conversation",
  agentId: idOf(0),
  entries,
  streamed: { text, thinking: "" },
});

function entryAt(index) {
  const callId = String(Math.floor(index / 3));
  return [
    { type: "text", text: SENTENCE.repeat(4) },
    { type: "call", callId, tool: "Read", input: { file_path: `src/${callId}.ts` } },
    { type: "result", callId, text: SENTENCE.repeat(30), isError: false },
  ][index % 3];
}

function openingOf(agents, entries) {
  const tree = { ...emptyTree, sessionId: "s", title: "Bench", model: "sonnet", maxCostUsd: 100 };
  const dispatches = Array.from({ length: agents + 1 }, (_, index) => {
    const [agentId, parentId] = [idOf(index), index === 0 ? null : idOf(0)];
    const spec = {
      agentId,
      parentId,
      agentType: "Explore",
      path: "background",
      description: `Part ${index}`,
    };
    return [event("agent.created", { ...spec, brief: "" }), event("agent.started", spec)];
  });
  const past = Array.from({ length: entries }, (_, index) => entryAt(index));
  return [
    { type: "windowState", windowState: { history: [], comments: {} } },
    { type: "snapshot", tree },
    { type: "events", events: dispatches.flat() },
    ...Array.from({ length: Math.ceil(entries / ENTRIES_AT_ONCE) }, (_, part) =>
      conversation(past.slice(part * ENTRIES_AT_ONCE, (part + 1) * ENTRIES_AT_ONCE)),
    ),
  ];
}

/** Several agents take a step. One changes its files, and one gets stuck, which moves it up the tree. */
function eventsOf(batch, agents) {
  const usage = { inputTokens: 50, cacheReadTokens: 9000, cacheWriteTokens: 400, outputTokens: 200 };
  const ids = Array.from({ length: STEPS_IN_A_BATCH }, (_, slot) =>
    idOf(1 + ((batch * STEPS_IN_A_BATCH + slot) % agents)),
  );
  const agentId = idOf(1 + (batch % agents));
  const files = [1, 2, 3].map((n) => ({
    path: `src/${agentId}/${n}.ts`,
    status: "modified",
    added: batch,
    removed: n,
  }));
  return [
    ...ids.flatMap((agentId) => [
      event("agent.state", { agentId, state: "running" }),
      event("request.ended", { agentId, usage, costUsd: 0.01, unpricedTokens: 0 }),
      event("tool.started", { agentId, callId: `${batch}`, tool: "Grep", subject: `pattern ${batch}` }),
    ]),
    event("worktree.changed", { agentId, base: "a", tip: "b", files }),
    event("agent.state", {
      agentId: ids[0],
      state: "running",
      hold: { cause: "rate-limit", reason: "Rate limit" },
    }),
  ];
}

/** The watched agent streams two long replies. The first becomes an entry halfway through. */
export function sidebarMessages({ agents, entries, batches }) {
  const half = batches / 2;
  const reply = `${REPLY}That is all.`;
  return {
    opening: openingOf(agents, entries),
    batches: Array.from({ length: batches }, (_, batch) => [
      { type: "events", events: eventsOf(batch, agents) },
      batch === half
        ? conversation([{ type: "text", text: `${REPLY}That was half.` }, entryAt(1)])
        : conversation(
            [],
            (batch < half ? `${REPLY}That was half.` : reply).slice(
              0,
              Math.ceil(((REPLY.length + 14) * ((batch % half) + 1)) / half),
            ),
          ),
    ]),
    lastWords: [`$${(batches * STEPS_IN_A_BATCH * 0.01).toFixed(2)}`, "That was half.", "That is all."],
  };
}
