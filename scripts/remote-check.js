// Runs one remote agent on the real service, with your key, on a project of three small files. See docs/remote.md.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { parseArgs } from "node:util";

const CAP_USD = 1;
const TIME_LIMIT_MS = 600_000;
const FILES = {
  "add.sh": "echo $(($1 - $2))\n",
  "test.sh": '[ "$(sh add.sh 2 3)" = 5 ]\n',
  ".claude/agents/far.md":
    "---\nname: far\ndescription: Works remotely\nisolation: remote\n---\nFix the code.\n",
};

const { values } = parseArgs({
  options: { "allow-upload": { type: "boolean" }, url: { type: "string" }, environment: { type: "string" } },
});
if (!values["allow-upload"]) {
  console.error(`This uploads a sample project and spends up to $${CAP_USD}. To agree, add --allow-upload.`);
  process.exit(2);
}
const { startSession } = await import("../dist/engine.js");

const folder = mkdtempSync(join(tmpdir(), "skein-remote-check-"));
const cwd = join(folder, "project");
for (const [path, text] of Object.entries(FILES)) {
  mkdirSync(dirname(join(cwd, path)), { recursive: true });
  writeFileSync(join(cwd, path), text);
}
execFileSync("git", ["init", "-q"], { cwd });

const session = await startSession({
  cwd,
  env: { ...process.env, HOME: folder, USERPROFILE: folder, SKEIN_HOME: join(folder, "home") },
  settings: {
    maxCostUsd: CAP_USD,
    remoteUrl: values.url,
    remoteEnvironment: values.environment,
    remoteNetwork: values.environment ? undefined : "none",
  },
  ask: ["Bash(sh test.sh)"],
  deny: ["Land"],
  interactive: true,
  allowUpload: true,
});
let wasAsked = false;
const over = new Promise((resolve) => {
  setTimeout(resolve, TIME_LIMIT_MS).unref();
  process.once("SIGINT", resolve);
  session.subscribe((event) => {
    if (event.time) console.log(JSON.stringify(event).slice(0, 200));
    if (event.type === "session.ended" || event.state === "paused") resolve();
    if (event.type !== "permission.asked") return;
    // Nothing is allowed on this machine.
    const isRemote = session.tree.agents.some(
      ({ agentId, path }) => agentId === event.agentId && path === "remote",
    );
    const answer =
      isRemote && ["Bash", "Edit", "Write"].includes(event.tool)
        ? { decision: "allow", scope: "once" }
        : { decision: "deny" };
    wasAsked ||= isRemote && event.tool === "Bash";
    void session.send({ type: "answerPermission", requestId: event.requestId, answer });
  });
});

try {
  const text = "add.sh subtracts. Make it add, then check it with exactly this command: sh test.sh";
  await session.send({ type: "runAgent", agentType: "far", text });
  await over;
  await session.send({ type: "stop" });
  const { agents, remote, landing } = session.tree;
  const checks = {
    "the agent completed": agents[1].end?.status === "completed",
    "its command waited for the gate": wasAsked,
    "its cost was counted": agents[1].costUsd > 0,
    "its change came back": landing.changes["agent-1"]?.files.some(({ path }) => path === "add.sh") === true,
    "its session and the uploads were deleted":
      remote.postings["agent-1"]?.isClosed && remote.litter.length + remote.uploads.length === 0,
  };
  for (const [what, passed] of Object.entries(checks)) console.log(`${passed ? "ok    " : "FAILED"} ${what}`);
  process.exitCode = Object.values(checks).every(Boolean) ? 0 : 1;
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await session.close("interrupt");
  if (process.exitCode === 0) rmSync(folder, { recursive: true, force: true });
  else console.log(`The session is kept in ${folder}.`);
}
