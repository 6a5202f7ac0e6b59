import type { OutgoingMessage } from "../../kernel/session/feature.js";
import { Messenger } from "../../kernel/session/messenger.js";
import type { HostContext } from "../../kernel/tools/tool.js";
import { element } from "../../platform/text.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { RemoteContext } from "./context.js";
import { isRemoteError } from "./requests.js";

const BRIDGE = "bridge:";
const SEND = "Send";

/** Delivers SendMessage to `bridge:` plus a remote agent's name or id, or the id of any session on the service. */
export async function sendToRemote(
  context: RemoteContext,
  outgoing: OutgoingMessage,
  caller: HostContext,
): Promise<string> {
  const { journal, inboxes, api, questions, allowUpload } = context;
  const name = outgoing.to.slice(BRIDGE.length).trim();
  const { agents, remote } = journal.tree;
  const remoteAgents = agents.filter(({ path }) => path === "remote");
  const own = remoteAgents.find(({ agentId, name: given }) =>
    [agentId, given, remote.postings[agentId]?.remoteId].some(
      (one) => one?.toLowerCase() === name.toLowerCase(),
    ),
  );
  if (own) return new Messenger(journal, inboxes, []).send({ ...outgoing, to: own.agentId }, caller);

  const known = remoteAgents.map(({ agentId, name: given }) => BRIDGE + (given ?? agentId));
  const unknown = new Error(
    `There is no remote session "${name}". ${known.length > 0 ? `This session's are: ${known.join(", ")}.` : "This session has none."}`,
  );
  if (!/^sesn_\w+$/.test(name)) throw unknown;
  const notFound = (error: unknown): never => {
    throw isRemoteError(error, "missing") ? unknown : error;
  };

  // A session that Skein did not start has its own rights and budget, so only the user may put it to work.
  const { agent, signal } = caller;
  const { agentId } = agent;
  if (agentId !== COORDINATOR || journal.tree.permissionMode === "plan")
    throw new Error(
      "Only the coordinator may write to a remote session that is not this session's, and not in plan mode.",
    );
  if (!questions.canAsk && !allowUpload)
    throw new Error(
      "That needs the user's consent, and this run has nobody to ask. The user can give it with --allow-upload.",
    );
  await api.status(name, { signal }).catch(notFound);
  const { message } = outgoing;
  const text = typeof message === "string" ? message : JSON.stringify(message);
  if (questions.canAsk) {
    const title = `Send this to the remote session ${name}? It is outside this session's rules and cost cap.`;
    const options = [{ label: SEND }, { label: "Do not send" }];
    const [answer] = await questions.ask(
      { agentId, title, detail: text.replace(/^/gm, "    "), options },
      signal,
    );
    if (answer !== SEND) throw new Error("The user did not agree, so the message was not sent.");
  }
  const wrapped = element("agent-message", text, { from: `Skein session ${journal.tree.sessionId}` });
  const content = [{ type: "text" as const, text: wrapped }];
  await api.send(name, [{ type: "user.message", content }], { signal }).catch(notFound);
  return `${name} has the message. It is not a task of this session, so no report will come.`;
}
