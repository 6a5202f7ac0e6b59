/** The Messages API's shapes, as far as the stand-in looks into them. */

export interface CacheControl {
  type: "ephemeral";
  ttl?: "5m" | "1h";
}

export interface Block {
  type: string;
  cache_control?: CacheControl | null;
  text?: string;
  thinking?: string;
  signature?: string;
  data?: string;
  id?: string;
  name?: string;
  input?: unknown;
  tool_use_id?: string;
  content?: unknown;
  is_error?: boolean;
  [field: string]: unknown;
}

export interface Message {
  role: "user" | "assistant" | "system";
  content: string | Block[];
}

export interface Tool {
  name: string;
  type?: string | null;
  description?: string;
  input_schema?: Record<string, unknown>;
  cache_control?: CacheControl | null;
  [field: string]: unknown;
}

export interface MessagesRequest {
  model: string;
  max_tokens: number;
  messages: Message[];
  system?: string | Block[];
  tools?: Tool[];
  tool_choice?: { type: string };
  thinking?: { type: string; budget_tokens?: number };
  output_config?: { effort?: string | null; format?: unknown };
  cache_control?: CacheControl | null;
  diagnostics?: { previous_message_id?: string | null } | null;
  stream?: boolean;
  [field: string]: unknown;
}

export interface Usage {
  input_tokens: number;
  cache_read_input_tokens: number;
  cache_creation_input_tokens: number;
  cache_creation: { ephemeral_5m_input_tokens: number; ephemeral_1h_input_tokens: number };
  output_tokens: number;
  server_tool_use?: { web_search_requests: number; web_fetch_requests: number };
}

export function blocksOf(content: string | Block[] | undefined): Block[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
}

export function isThinking(block: Block): boolean {
  return block.type === "thinking" || block.type === "redacted_thinking";
}

/** The stand-in has no tokenizer: a token is four bytes. */
export const BYTES_PER_TOKEN = 4;

export function tokensIn(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}
