import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { emptyTree, foldTree, readEvents, startSession } from "../../../app/index.js";
import { readSetup } from "../../../features/config/index.js";
import { argsIn, listWorkflows, resolveWorkflow, saveWorkflow } from "../../../features/workflows/index.js";
import { messageOf, UsageError } from "../../../platform/errors.js";
import type { ExitCode } from "../common/exit.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { fit, printTable } from "../screen/layout.js";
import { runSession } from "../session/run-session.js";

type Call = CommandContext<{
  args?: string;
  show?: boolean;
  save?: string;
  personal?: boolean;
  replace?: boolean;
}>;

/** Runs a workflow with no coordinator model. Without one named, lists them. */
export async function workflow(call: Call): Promise<ExitCode | void> {
  const { flags, out } = call;
  const [given, text] = call.args;
  if (flags.save) return save(call, flags.save, given);
  if (given === undefined) return list(call);

  const options = projectOptions(flags);
  // A path is first looked for from the shell's folder, which --cwd does not change.
  const name = /[/\\]|\.m?js$/i.test(given) && existsSync(given) ? resolve(given) : given;
  if (flags.show) {
    const found = await resolveWorkflow(await readSetup(options), name, options.cwd);
    return flags.json ? out.json(found) : out.say(found.script.trimEnd());
  }
  const command = { type: "runWorkflow", workflow: name, args: inputOf(flags.args, text) } as const;
  // The workflow is looked up first, so that a wrong name or a broken file leaves no empty session. By the time that
  // this is called, the user has been asked for trust.
  const open: typeof startSession = async (chosen) => {
    await resolveWorkflow(await readSetup(chosen), name, chosen.cwd);
    return startSession(chosen);
  };
  return runSession(call, { options, open, command, resumable: true });
}

function inputOf(json: string | undefined, text: string | undefined): unknown {
  if (json === undefined) return argsIn(text?.trim() ?? "");
  if (text !== undefined) throw new UsageError("Give the input as text or with --args, not both.");
  try {
    return JSON.parse(json);
  } catch (error) {
    throw new UsageError(`--args takes JSON, such as '{"files": ["a.ts"]}': ${messageOf(error)}`);
  }
}

async function list({ flags, out, err }: Call): Promise<void> {
  const setup = await readSetup(projectOptions(flags));
  const { workflows, problems } = await listWorkflows(setup);
  if (flags.json) return out.json({ workflows: workflows.map(({ script, ...rest }) => rest), problems });
  printTable(
    out,
    ["NAME", "SOURCE", "DESCRIPTION"],
    workflows.map(({ name, source, description }) => [name, source, fit(description, 200)]),
  );
  for (const { file, line, message } of problems)
    err.say(`${file}${line ? `:${line}` : ""}: ${message}`, "red");
  if (setup.withheld.some(({ what }) => what.startsWith("the workflow ")))
    err.say('This project has workflows of its own. They need "skein trust", or --trust.', "yellow");
}

/** Saves the latest workflow of a stored session, or the one with this name. */
async function save({ flags, out }: Call, id: string, name: string | undefined): Promise<void> {
  const { env = process.env } = projectOptions(flags);
  const tree = (await readEvents(id, { env })).reduce(foldTree, emptyTree);
  const run = Object.values(tree.workflows).findLast((one) => name === undefined || one.name === name);
  if (!run)
    throw new UsageError(`Session ${tree.sessionId} has run no workflow${name ? ` named ${name}` : ""}.`);
  const scope = flags.personal ? "user" : "project";
  const file = await saveWorkflow(
    run,
    { scope, replace: flags.replace },
    { cwd: flags.cwd ?? tree.cwd, env },
  );
  if (flags.json) return out.json({ name: run.name, file });
  out.say(`Saved ${file}. Run it as /${run.name}, or with: skein workflow ${run.name}`);
}
