import { runDoctor, type DoctorCheck } from "../../../app/doctor.js";
import { EXIT, type ExitCode } from "../common/exit.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { sanitize } from "../screen/sanitize.js";

const STYLES = { ok: "green", warning: "yellow", problem: "red" } as const;
const LIVE_NEEDS = ["key", "endpoint", "configuration"];

export async function doctor({ flags, out }: CommandContext): Promise<ExitCode> {
  const options = projectOptions(flags);
  const checks: DoctorCheck[] = [];
  const report = (check: DoctorCheck): void => {
    const { name, status, detail } = check;
    checks.push(check);
    const text = sanitize(detail).replaceAll("\n", `\n${" ".repeat(24)}`);
    if (!flags.json) out.print([`${out.paint(STYLES[status], status.padEnd(9))}${name.padEnd(15)}${text}`]);
  };
  (await runDoctor(options)).forEach(report);

  const blocker = checks.find(({ name, status }) => status === "problem" && LIVE_NEEDS.includes(name));
  const interrupted = new AbortController();
  if (flags.live && blocker) {
    report({ name: "live", status: "warning", detail: `Not tried. Fix the ${blocker.name} first.` });
  } else if (flags.live) {
    // The trial must still end its agents and remove its folder.
    process.once("SIGINT", () => interrupted.abort(new Error("Interrupted.")));
    const { tryLive } = await import("../../../app/doctor-live.js");
    for await (const check of tryLive(options, interrupted.signal)) report(check);
  }
  if (flags.json) out.json({ checks });
  if (interrupted.signal.aborted) return EXIT.interrupted;
  return checks.some(({ status }) => status === "problem") ? EXIT.failed : EXIT.completed;
}
