/** What the adapters share: HTTP, errors, rate limits, and the form of a history that most protocols want. */
export { connectWire, type Protocol, type ReplyReader } from "./connect.js";
export {
  classify,
  isWebPage,
  namedService,
  ServiceError,
  setupFault,
  webPageFault,
  type Service,
} from "./faults.js";
export {
  callBlock,
  historyFor,
  parametersOf,
  UNSIGNED_CALL,
  wireName,
  type Exchange,
  type Input,
  type ToolOutput,
} from "./history.js";
export { checkHeaders, fetchFor, getJson, keyOf, type WireEndpoint } from "./http.js";
export { rateLimitResetMs } from "./rate-limits.js";
