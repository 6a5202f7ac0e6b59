export { MissingKey } from "./accounts.js";
export { findChoices, modelStatus } from "./choices.js";
export { connector, type Transport } from "./connect.js";
export { SessionModels, type ModelOptions } from "./session-models.js";
