// The entry point of a teammate's pane. It runs the agent loop, shows its work, and accepts typed messages.
import { createLoopDependencies, type LoopSetup } from "../../../app/loop-setup.js";
import { serveLoops } from "../../../drivers/local/index.js";
import type { FromPane, PaneStart, ToPane } from "../../../drivers/panes/index.js";
import { connectWithTicket } from "../../../features/messaging/index.js";
import { runLoop } from "../../../kernel/loop/loop.js";
import { PaneScreen } from "./screen.js";

const connection = await connectWithTicket<unknown, FromPane>(process.argv[2] ?? "");
const start = (await connection?.next()) as PaneStart<LoopSetup> | undefined;
if (!connection || !start) process.exit(0);
// Exit on disconnect: the loop has no permission gate or cost cap without its session, and a resume needs the
// transcript.
void connection.closed.then(() => process.exit(0));

// The cloud providers' libraries look for their credentials in the environment.
for (const [name, value] of Object.entries(start.world.transport.env)) process.env[name] = value;
const world = createLoopDependencies(start.world);
const screen = new PaneScreen(start, world.transcripts, (text) => connection.send({ type: "typed", text }));
const receive = serveLoops(
  (message) => {
    connection.send(message);
    if (message.type === "tell" && message.news.type === "grew") screen.catchUp();
  },
  (launch, host, signal) => runLoop(launch, host, world, signal),
);

connection.listen((received) => {
  const message = received as ToPane;
  if (message.type === "status") screen.showStatus(message.state, message.why);
  else if (message.type === "refused") screen.print(message.why, "red");
  else receive(message);
});
