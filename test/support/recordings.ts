import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { publicData } from "./scratch.js";

export interface Exchange {
  name: string;
  request: any;
  status: number;
  /** A reply that came whole, or else the bytes of one that was streamed. */
  message?: any;
  stream?: string;
}

/** Real requests to the Messages API, with its replies. */
export function recordings(test: { skip(): never }): Exchange[] {
  const dir = publicData(test, "recorded-api");
  return readdirSync(dir)
    .filter((file) => file.endsWith(".yaml"))
    .flatMap((file) =>
      parse(readFileSync(join(dir, file), "utf8")).interactions.map(
        ({ request, response }: any, i: number) => ({
          name: `${file} #${i + 1}`,
          request: request.parsed_body,
          status: response.status.code,
          message: response.parsed_body,
          stream: response.body?.string,
        }),
      ),
    );
}

/** The signatures, and redacted thinking, in the service's replies. */
export function signaturesIn(exchanges: Exchange[]) {
  const replies = exchanges.map(({ stream, message }) => stream ?? JSON.stringify(message)).join("\n");
  return [...replies.matchAll(/"(?:signature|data)": ?"([^"]+)"/g)].map(([, signature]) => signature!);
}

/** A reply as one message. A stream is put together here, so that the SDK is not its own judge. */
export function messageIn({ message, stream }: Exchange) {
  if (stream === undefined) return message;
  const events = [...stream.matchAll(/^data: (.*)$/gm)].map(([, json]) => JSON.parse(json!));
  const whole = events[0].message;
  const inputs: string[] = [];
  for (const { type, index, content_block, delta, usage } of events) {
    const block = whole.content[index];
    if (type === "content_block_start") whole.content[index] = content_block;
    if (type === "content_block_stop" && inputs[index]) block.input = JSON.parse(inputs[index]);
    if (type === "message_delta") Object.assign(whole, delta, { usage: { ...whole.usage, ...usage } });
    if (type !== "content_block_delta") continue;
    if (delta.citation) (block.citations ??= []).push(delta.citation);
    inputs[index] = (inputs[index] ?? "") + (delta.partial_json ?? "");
    for (const field of ["text", "thinking", "signature"]) if (field in delta) block[field] += delta[field];
  }
  return whole;
}
