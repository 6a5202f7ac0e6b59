// A pane's entry: it runs one teammate's loop, shows its work, and takes typed messages.
import { loopWorld, type WorldData } from "../../../app/loop-setup.js";
import { serveLoops } from "../../../drivers/local/index.js";
import { arrive, type FromPane, type ToPane, type Welcome } from "../../../features/teams/index.js";
import { runLoop } from "../../../kernel/loop/loop.js";
import { PaneScreen } from "./screen.js";

const line = await arrive<unknown, FromPane>(process.argv[2] ?? "");
const welcome = (await line?.next()) as Welcome<WorldData> | undefined;
if (!line || !welcome) process.exit(0);
// At once: without its leader a loop has no gate and no cap, and the next leader will want the transcript.
void line.closed.then(() => process.exit(0));

// As on a worker thread. The clouds' libraries look for their credentials here.
for (const [name, value] of Object.entries(welcome.world.endpoint.env)) process.env[name] = value;
const world = loopWorld(welcome.world);
const screen = new PaneScreen(welcome, world.transcripts, (text) => line.send({ type: "typed", text }));
const receive = serveLoops(
  (message) => {
    line.send(message);
    if (message.type === "tell" && message.news.type === "grew") screen.catchUp();
  },
  (launch, host, signal) => runLoop(launch, host, world, signal),
);

line.listen((received) => {
  const message = received as ToPane;
  if (message.type === "status") screen.showStatus(message.state, message.why);
  else if (message.type === "refused") screen.print(message.why, "red");
  else receive(message);
});
