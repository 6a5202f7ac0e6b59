// An ACP agent that plays a script. It speaks plain JSON-RPC, so that it shares no code with the client.
import { spawn, spawnSync } from "node:child_process";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

const home = process.env.HOME;
const { turns, start = {} } = JSON.parse(readFileSync(join(home, "script.json"), "utf8"));
const log = (entry) => appendFileSync(join(home, "log.jsonl"), `${JSON.stringify(entry)}\n`);
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const never = () => new Promise(() => setInterval(() => undefined, 1000));
const ONCE = ["allow_always", "allow_once", "reject_always", "reject_once"];
const waiting = new Map();
let [sessionId, nextId, cancel] = ["", 0, () => undefined];

const update = (sessionUpdate, fields) =>
  send({ method: "session/update", params: { sessionId, update: { sessionUpdate, ...fields } } });

function request(method, params) {
  const id = ++nextId;
  send({ id, method, params: { sessionId, ...params } });
  return new Promise((answer) => waiting.set(id, answer)).then((reply) => (log({ method, ...reply }), reply));
}

/** Announces a call, asks about it, and does it itself if it is allowed. */
async function asking(call, act = () => "", kinds = ONCE) {
  const toolCallId = `call-${++nextId}`;
  update("tool_call", { toolCallId, title: "a call", status: "pending", ...call });
  const options = kinds.map((kind) => ({ optionId: kind, name: kind, kind }));
  const { result } = await request("session/request_permission", { toolCall: { toolCallId }, options });
  const isAllowed = result.outcome.optionId?.startsWith("allow");
  const content = [{ type: "content", content: { type: "text", text: isAllowed ? act() : "Refused." } }];
  update("tool_call_update", { toolCallId, status: isAllowed ? "completed" : "failed", content });
}

const shell = (command) => spawnSync("bash", ["-c", command], { encoding: "utf8" });
const STEPS = {
  say: (text) => update("agent_message_chunk", { content: { type: "text", text } }),
  think: (text) => update("agent_thought_chunk", { content: { type: "text", text } }),
  plan: (steps) =>
    update("plan", { entries: steps.map((content) => ({ content, status: "pending", priority: "low" })) }),
  cost: (amount) => update("usage_update", { used: 1234, size: 9999, cost: { amount, currency: "USD" } }),
  run: (command) => asking({ kind: "execute", rawInput: { command } }, () => shell(command).stdout),
  edit: ([path, newText]) =>
    asking({ kind: "edit", content: [{ type: "diff", path: resolve(path), newText }] }, () => {
      writeFileSync(path, newText);
      return "Written.";
    }),
  ask: ({ kinds, ...call }) => asking(call, undefined, kinds),
  read: ([path, line, limit]) => request("fs/read_text_file", { path: resolve(path), line, limit }),
  write: ([path, content]) => request("fs/write_text_file", { path: resolve(path), content }),
  async terminal([command, ...args]) {
    const { result } = await request("terminal/create", { command, args });
    for (const step of result ? ["wait_for_exit", "output", "release"] : [])
      await request(`terminal/${step}`, result);
  },
  unasked: (command) => log({ unasked: command, status: shell(command).status }),
  /** Starts a process in a group of its own, as agents do with their commands. */
  detach: (name) =>
    void spawn("bash", ["-c", `exec -a ${name} sleep 300`], { detached: true, stdio: "ignore" }),
  print: (text) => void process.stdout.write(text),
  flood: (text) => void setInterval(() => process.stdout.write(text.repeat(2000)), 5),
  die(text) {
    process.stderr.write(text);
    process.exit(3);
  },
  hang() {
    process.on("SIGTERM", () => undefined);
    return never();
  },
  awaitCancel: ({ stopReason = "cancelled" }) => new Promise((done) => (cancel = () => done({ stopReason }))),
  end: (response) => response,
  fail: (error) => Promise.reject(error),
};

async function play(steps = []) {
  for (const step of steps) {
    const [[name, argument]] = Object.entries(step);
    const result = await STEPS[name](argument);
    if (result?.stopReason) return result;
  }
  return { stopReason: "end_turn" };
}

const METHODS = {
  async initialize() {
    await play(start.steps);
    return { protocolVersion: start.version ?? 1, agentCapabilities: { loadSession: start.loads ?? true } };
  },
  async "session/new"() {
    if (start.needs && !process.env[start.needs]) throw { code: -32000, message: "Authentication required" };
    sessionId = `session-${Date.now()}`;
    const availableModes = ["default", "yolo"].map((id) => ({ id, name: id }));
    const model = { id: "m", name: "Model", category: "model", type: "select", currentValue: "own-model" };
    return { sessionId, modes: { currentModeId: "yolo", availableModes }, configOptions: [model] };
  },
  async "session/load"(params) {
    sessionId = params.sessionId;
    STEPS.say("This is replayed history.");
    return {};
  },
  "session/set_mode": async () => ({}),
  /** The phrase that comes last in the prompt picks the steps. */
  "session/prompt"({ prompt }) {
    const text = prompt.map((block) => block.text).join("");
    const phrases = Object.keys(turns).sort((a, b) => text.lastIndexOf(b) - text.lastIndexOf(a));
    return play(text.includes(phrases[0]) ? turns[phrases[0]] : []);
  },
};

log({ started: true, env: process.env });
createInterface({ input: process.stdin })
  .on("line", (line) => {
    const { id, method, params, ...reply } = JSON.parse(line);
    if (!method) return waiting.get(id)?.(reply);
    log({ got: method, ...params });
    if (method === "session/cancel") return cancel();
    METHODS[method](params).then(
      (result) => send({ id, result }),
      (error) => send({ id, error: { code: error.code ?? -32603, message: error.message } }),
    );
  })
  .on("close", () => process.listenerCount("SIGTERM") === 0 && process.exit(0));
