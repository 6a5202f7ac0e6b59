// The job that every contender does: dispatch N subagents, each of which reads one file a turn.
import { execFileSync, fork } from "node:child_process";
import { once } from "node:events";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { measure } from "./measure.js";

export const TASK = "Have every part of the ledger read.";
export const MODEL = "claude-sonnet-5-5";

export const pagePath = (cwd, turn) => join(cwd, `page-${turn}.txt`);
/** Only the file holds this, so a result that holds it shows that the file was read. */
export const proofOf = (turn) => `closing balance ${7919 * (turn + 1)};`;

export async function createLedger(cwd, turns) {
  await mkdir(cwd);
  for (let turn = 0; turn < turns; turn++) {
    const entries = Array.from({ length: 24 }, (_, i) => `entry ${i} of page ${turn}: wool, four skeins\n`);
    await writeFile(pagePath(cwd, turn), `${entries.join("")}${proofOf(turn)}\n`);
  }
  execFileSync("git", ["init", "--quiet"], { cwd });
  return cwd;
}

/** A stand-in for one run of the job, in a process of its own, with a cold cache. */
export async function startService(job, dialect) {
  const service = fork(new URL("job-service.js", import.meta.url), [JSON.stringify({ ...job, dialect })]);
  const died = once(service, "exit").then(() => Promise.reject(new Error("the stand-in's process ended")));
  const receive = async () => (await Promise.race([once(service, "message"), died]))[0];
  const url = await receive();
  return { url, report: () => (service.send("report"), receive()), stop: () => service.kill() };
}

/** Nothing is inherited but the PATH. What a contender would send elsewhere goes to the stand-in, and fails. */
export function environmentOf(contender, url, launch) {
  const proxies = { HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: "127.0.0.1" };
  const { PATH, SystemRoot } = process.env;
  const home = { HOME: contender.home, USERPROFILE: contender.home };
  const key = { ANTHROPIC_API_KEY: "dummy-key", ANTHROPIC_BASE_URL: url };
  return { PATH, SystemRoot, ...home, ...(contender.isPeer && proxies), ...key, ...launch.env };
}

/** One run of the job. Throws unless the stand-in saw all the work done. */
export async function runJob(contender, job, capMs) {
  const service = await startService(job, contender.dialect);
  try {
    const launch = await contender.launch(service.url, job);
    const env = environmentOf(contender, service.url, launch);
    const measured = await measure({ ...launch, env, cwd: job.cwd }, capMs).catch((error) => ({ error }));
    const seen = await service.report();
    if (seen.rejection) throw new Error(`the stand-in refused a request: ${seen.rejection}`);
    const done = `${seen.finished} of ${job.agents} agents read every page, and ${seen.reported} reports came back`;
    if (measured.error) throw new Error(`${measured.error.message}; ${done}`);
    if (seen.finished < job.agents || seen.reported < job.agents) throw new Error(`only ${done}`);
    return { ...measured, ...seen };
  } finally {
    service.stop();
  }
}
