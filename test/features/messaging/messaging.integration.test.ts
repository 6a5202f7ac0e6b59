import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { resultsOf } from "../../support/dispatching.js";
import { until } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { byPrompt, call, hang, type Step } from "../../support/stand-in.js";

const send = (to: string, message: string) => call("SendMessage", { to, message });
const addressOf = ({ options, session }: Story) =>
  join(options.env!.SKEIN_HOME!, "sockets", session.id, "address.json");

describe("messages from outside a session", () => {
  it("come from another session's agent, which can be answered, unless that has fewer rights", async () => {
    const answer: Step = ({ lastText }) => send(/from="(.+?)"/.exec(lastText)![1]!, "Port 8080");
    const server = await Story.run(
      "Serve",
      byPrompt({ Serve: ["Serving."], "Which port": [answer, "Answered."] }),
      { staysOpen: true },
    );
    const { SKEIN_HOME } = server.options.env!;
    const script = byPrompt({
      "Ask the other": [send(`uds:${server.session.id}`, "Which port?"), resultsOf],
      "Port 8080": ["It is 8080."],
    });
    const client = await Story.run("Ask the other", script, { staysOpen: true, env: { SKEIN_HOME } });
    await client.event("session.ended", ({ result }) => result === "It is 8080.");

    const planning = await Story.run("Ask the other", script, {
      env: { SKEIN_HOME },
      settings: { permissionMode: "plan" },
    });
    assert.match(planning.end.result, /is in default mode, which allows more than your plan/);
  });

  it("wait for the user when another session's agent writes to one that was stopped", async () => {
    const stopped = await Story.open(byPrompt({ Serve: [hang] }), { staysOpen: true });
    await stopped.say("Serve");
    await until(() => existsSync(addressOf(stopped)));
    await stopped.finish(() => stopped.session.send({ type: "stop" }));
    const other = await Story.run(
      "Ask the other",
      byPrompt({ "Ask the other": [send(`uds:${stopped.session.id}`, "Go on"), resultsOf] }),
      { env: { SKEIN_HOME: stopped.options.env!.SKEIN_HOME } },
    );
    assert.match(other.end.result, /gets the message when the session is resumed/);
    const { end, inbox } = stopped.agent("coordinator");
    assert.deepEqual([end?.status, inbox.at(-1)?.text], ["killed", "Go on"]);
  });
});
