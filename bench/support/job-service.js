// The stand-in's process for one run of the job. It scripts the replies, and is the witness of what was done.
import { call, delay, pace, say, startStandIn } from "../../dist/stand-in.js";
import { pagePath, proofOf, TASK } from "./job.js";

const {
  cwd,
  agents,
  turns,
  replyMs,
  paceMs = 0,
  words = 12,
  dialect,
  workflow,
} = JSON.parse(process.argv[2]);
const remark = say("Still reading. ".repeat(words / 2));
const [started, finished, reported] = [new Set(), new Set(), new Set()];
const seen = { atOnce: 0, firstRequests: { children: [] } };
let dispatchedAt;

function coordinator(request) {
  if (request.turns === 0) {
    seen.firstRequests.coordinator = request.body;
    dispatchedAt = performance.now() + replyMs;
    if (workflow) return call("Workflow", { script: workflow });
    return Array.from({ length: agents }, (_, part) =>
      call(dialect.agent, {
        description: `Part ${part}`,
        prompt: `Read ledger part ${part}.`,
        ...dialect.agentInput,
      }),
    );
  }
  for (const [, part] of request.raw.matchAll(/Part (\d+) balances/g)) reported.add(part);
  // A workflow's script checks the reports itself, and gives only their number.
  const [, balanced = 0] = /Parts that balance: (\d+)/.exec(request.raw) ?? [];
  for (let part = 0; part < Number(balanced); part++) reported.add(String(part));
  return `${reported.size} parts are read.`;
}

function child(request, part) {
  const turn = request.turns;
  if (!started.has(part)) {
    started.add(part);
    if (!workflow || part === 0) seen.firstRequests.children[part] = request.body;
    seen.dispatchMs = performance.now() - dispatchedAt;
    seen.atOnce = Math.max(seen.atOnce, started.size - finished.size);
  }
  const [result] = request.results;
  if (turn > 0 && turn <= turns && !result?.text.includes(proofOf(turn - 1)))
    throw new Error(`Page ${turn - 1} was not read: ${result?.text}`);
  if (turn < turns) return [remark, call(dialect.read, { [dialect.path]: pagePath(cwd, turn) })];
  finished.add(part);
  return `Part ${part} balances.`;
}

function script(request) {
  const { firstText, tools } = request;
  const part = /Read ledger part (\d+)\./.exec(firstText)?.[1];
  if (part !== undefined && tools.includes(dialect.read)) return child(request, Number(part));
  if (firstText.includes(TASK) && tools.includes(dialect.agent)) return coordinator(request);
  // A contender's own errand, such as a title for the session. It is billed like the rest.
  return "Ledger";
}

const api = await startStandIn({ script: (request) => [script(request), delay(replyMs), pace(paceMs)] });
process.on("disconnect", () => process.exit());
process.on("message", () => {
  const sum = (of) => api.requests.reduce((total, request) => total + of(request), 0);
  process.send({
    ...seen,
    finished: finished.size,
    reported: reported.size,
    rejection: api.rejections[0]?.message.split("\n")[0],
    requests: api.requests.length,
    promptTokens: sum(({ promptTokens }) => promptTokens),
    inputUsd: sum(({ inputCostUsd }) => inputCostUsd),
  });
});
process.send(api.url);
