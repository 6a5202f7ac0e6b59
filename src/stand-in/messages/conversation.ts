/** A view of a request, for scripts to read. */
import { blocksOf, type Block, type Message, type MessagesRequest } from "./api-types.js";

export interface Call {
  id: string;
  name: string;
  input: Record<string, unknown>;
  /** The text of its result. */
  text: string;
  isError: boolean;
}

function textsOf(content: string | Block[] | undefined): string[] {
  return blocksOf(content).flatMap((block) => (block.type === "text" ? (block.text ?? []) : []));
}

function userTexts(messages: Message[]): string[] {
  return messages.flatMap(({ role, content }) => (role === "user" ? textsOf(content) : []));
}

function callsIn(messages: Message[]): Call[] {
  const all = messages.flatMap(({ content }) => blocksOf(content));
  const results = new Map(all.map((block) => [block.tool_use_id, block]));
  return all
    .filter(({ type }) => type === "tool_use")
    .map(({ id = "", name = "", input }) => ({
      id,
      name,
      input: input as Call["input"],
      text: textsOf(results.get(id)?.content as string | Block[] | undefined).join("\n"),
      isError: results.get(id)?.is_error ?? false,
    }));
}

export class Conversation {
  constructor(
    readonly body: MessagesRequest,
    readonly messages: Message[] = body.messages,
  ) {}

  get model(): string {
    return this.body.model;
  }

  get system(): string {
    return textsOf(this.body.system).join("\n");
  }

  /** The names of the tools on offer. */
  get tools(): string[] {
    return this.body.tools?.map(({ name }) => name) ?? [];
  }

  /** Every text block from the user's side, in order. Tool results are not among them. */
  get userTexts(): string[] {
    return userTexts(this.messages);
  }

  /** The user's text before the model first spoke. */
  get firstText(): string {
    const reply = this.messages.findIndex(({ role }) => role === "assistant");
    return userTexts(reply < 0 ? this.messages : this.messages.slice(0, reply)).join("\n");
  }

  /** The user's text since the model last spoke: empty if only tool results came. */
  get lastText(): string {
    return userTexts(this.messages.slice(this.lastReply + 1)).join("\n");
  }

  /** Every call so far, with its result. */
  get calls(): Call[] {
    return callsIn(this.messages);
  }

  /** The calls of the model's last turn, with their results. */
  get results(): Call[] {
    return callsIn(this.messages.slice(Math.max(0, this.lastReply)));
  }

  /** How many times the model has spoken. */
  get turns(): number {
    return this.messages.filter(({ role }) => role === "assistant").length;
  }

  /** The conversation from the last user text that holds `marker`: a fork's own part, say. */
  since(marker: string | RegExp): Conversation | undefined {
    const holds = (text: string): boolean =>
      typeof marker === "string" ? text.includes(marker) : marker.test(text);
    const start = this.messages.findLastIndex((message) => userTexts([message]).some(holds));
    return start < 0 ? undefined : new Conversation(this.body, this.messages.slice(start));
  }

  private get lastReply(): number {
    return this.messages.findLastIndex(({ role }) => role === "assistant");
  }
}
