import { runDoctor } from "../../../app/doctor.js";
import { EXIT, type ExitCode } from "../common/exit.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { sanitize } from "../screen/sanitize.js";

const STYLES = { ok: "green", warning: "yellow", problem: "red" } as const;

export async function doctor({ flags, out }: CommandContext): Promise<ExitCode> {
  const checks = await runDoctor(projectOptions(flags));
  if (flags.json) out.json({ checks });
  else {
    out.print(
      checks.map(({ name, status, detail }) => {
        const text = sanitize(detail).replaceAll("\n", `\n${" ".repeat(24)}`);
        return `${out.paint(STYLES[status], status.padEnd(9))}${name.padEnd(15)}${text}`;
      }),
    );
  }
  return checks.some(({ status }) => status === "problem") ? EXIT.failed : EXIT.completed;
}
