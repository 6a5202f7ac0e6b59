
export { webSearchTool } from "./web-search-tool.js";
export { type WebPorts, webFetchTool } from "./web-fetch-tool.js";