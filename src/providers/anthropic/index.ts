export { chooseCredentials, isSameOrigin, nonBlank, type CredentialSource } from "./credentials.js";
export { createClient, type Endpoint } from "./client.js";
export { listModels } from "./listing.js";
export { connectModel } from "./model.js";
export { faultOf } from "./faults.js";
