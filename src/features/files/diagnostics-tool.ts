import * as z from "zod";
import type { Gate } from "../../kernel/permissions/gate.js";
import { locate } from "../../kernel/tools/working-folder.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import { isInside } from "../../platform/paths.js";
import { oneLine } from "../../platform/text.js";
import { shownPath } from "./find-readable.js";

export type Diagnose = (
  path?: string,
) => Promise<{ path: string; line: number; severity: string; message: string }[]>;

const input = z.object({
  file_path: z.string().optional().describe("Default: every file under your directory."),
});

export function diagnosticsTool(diagnose: Diagnose, gate: Gate): HostTool {
  return defineHostTool({
    name: "Diagnostics",
    description:
      "List the errors and warnings that the user's editor shows. It knows only the files that it has " +
      "analysed, so an empty list proves nothing: run the project's own checks for that.",
    input,
    access: ({ file_path = "." }) => [{ kind: "read", path: file_path }],
    subject: ({ file_path = "" }) => file_path,
    repeatable: true,
    async run({ file_path }, { agent, place }) {
      const all = await diagnose(file_path ? locate(place, file_path) : undefined);
      const near = file_path ? all : all.filter(({ path }) => isInside(place.cwd, path));
      const readable = new Set(
        await gate.readable(agent.agentId, [...new Set(near.map(({ path }) => path))]),
      );
      const lines = near
        .filter(({ path }) => readable.has(path))
        .map(
          ({ path, line, severity, message }) =>
            `${shownPath(place.cwd, path)}:${line}: ${severity}: ${oneLine(message, 1000)}`,
        );
      return {
        text: lines.join("\n") || "The editor shows no problems there.",
        view: { count: lines.length },
      };
    },
  });
}
