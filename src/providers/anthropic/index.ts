export { chooseCredentials, isSameOrigin, nonBlank } from "./credentials.js";
export { createClient, type Endpoint } from "./client.js";
export { listModels } from "./list-models.js";
export { connectModel } from "./provider.js";
export { faultOf } from "./faults.js";
