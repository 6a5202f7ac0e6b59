export { DEMO_RULES, DEMO_TASK, startDemo, type Demo, type DemoOptions } from "./demo/demo.js";
export { createSampleProject } from "./demo/sample-project.js";
export { demoScript } from "./demo/script.js";
export type { Block, MessagesRequest, Usage } from "./messages/api-types.js";
export { Conversation, type Call } from "./messages/conversation.js";
export * from "./messages/replies.js";
export {
  startStandIn,
  type Rejection,
  type Request,
  type Script,
  type StandIn,
  type StandInOptions,
} from "./server.js";
