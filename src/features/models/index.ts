export { MissingKey } from "./accounts.js";
export { findChoices } from "./choices.js";
export { connector, type Transport } from "./connect.js";
export { SessionModels, type EditorModels, type ModelOptions } from "./session-models.js";
