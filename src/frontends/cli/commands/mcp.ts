import { openMcpServers } from "../../../app/index.js";
import { describeOffers } from "../../../protocol/mcp.js";
import { catchInterrupts, EXIT, type ExitCode } from "../common/exit.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { Keyboard } from "../screen/keyboard.js";
import { printTable } from "../screen/layout.js";

export async function mcp({ flags, out }: CommandContext): Promise<void> {
  const servers = await (await openMcpServers(projectOptions(flags))).list();
  if (flags.json) return out.json({ servers });
  if (servers.length === 0) return out.say("There is no MCP server. Add one to .mcp.json.");
  printTable(
    out,
    ["NAME", "STATE", "OFFERS", "FILE"],
    servers.map((server) => [
      server.name,
      server.state.replace("-", " "),
      server.state === "connected" ? describeOffers(server) : "",
      server.file,
    ]),
  );
  const prompts = servers.flatMap((server) => server.prompts);
  if (prompts.length > 0) out.say(`\nPrompts: ${prompts.join(", ")}`);
  for (const { name, state, problem } of servers)
    if (problem) out.say(`\n${state === "untrusted" ? `${name}: ` : ""}${problem}`, "yellow");
}

export async function login(call: CommandContext<{ browser: boolean }>): Promise<ExitCode> {
  const { flags, args, out, err } = call;
  const { signal, ctrlC } = catchInterrupts();
  const servers = await openMcpServers(projectOptions(flags));
  const keyboard = flags.json ? undefined : Keyboard.open(call, ctrlC);
  async function open(page: string, done: AbortSignal): Promise<string | undefined> {
    err.say(`Log in on this page:\n${page}`);
    // The address is on the screen, so a machine with no browser loses nothing.
    if (flags.browser) await (await import("open")).default(page).catch(() => undefined);
    return keyboard?.reader(done)(
      "If the browser is on another machine, paste the address that it ends at> ",
    );
  }
  try {
    const server = await servers.logIn(args[0] ?? "", { open, signal });
    if (flags.json) out.json(server);
    else if (server.problem) err.say(`Logged in. ${server.problem}`, "red");
    else out.say(`Logged in to ${server.name}, which has ${describeOffers(server)}.`, "green");
    return server.problem ? EXIT.failed : EXIT.completed;
  } catch (error) {
    if (signal.aborted) return EXIT.interrupted;
    throw error;
  } finally {
    keyboard?.close();
  }
}

export async function logout({ flags, args: [name = ""], out }: CommandContext): Promise<void> {
  const wasLoggedIn = await (await openMcpServers(projectOptions(flags))).logOut(name);
  if (flags.json) out.json({ name, wasLoggedIn });
  else out.say(wasLoggedIn ? `Logged out of ${name}.` : `You were not logged in to ${name}.`);
}
