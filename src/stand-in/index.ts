export { Conversation, type Call } from "./messages/conversation.js";
export {
  closeEarly,
  drop,
  errorEvent,
  httpError,
  rateLimit,
  reset,
  spendLimit,
  stall,
  webPage,
  type RandomFaults,
} from "./messages/replies.js";
export type { Request, Script } from "./messages/route.js";
export {
  blocks,
  call,
  calls,
  delay,
  holdAfterStart,
  pace,
  recorded,
  say,
  stopWith,
  think,
  thinkRedacted,
  withHeaders,
  type Reply,
} from "./messages/replies.js";
export { startStandIn, type Rejection, type StandIn, type StandInOptions } from "./messages/server.js";
export type { Block, MessagesRequest, Usage } from "./messages/api-types.js";
export { DEMO_RULES, DEMO_TASK, startDemo, type Demo, type DemoOptions } from "./demo/demo.js";
export { createSampleProject } from "./demo/sample-project.js";
export { demoScript } from "./demo/script.js";
