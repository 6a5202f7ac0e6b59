// The SDK's build for Node would look for keys and projects in the environment, and load Google's sign-in library.
import { ApiError, GoogleGenAI, type GenerateContentParameters } from "@google/genai/web";
import { ServiceError, type Protocol, type WireEndpoint } from "../wire/index.js";
import { GeminiReader } from "./reply.js";
import { ADJUSTMENTS, requestBody } from "./request.js";

export function protocolFor({ name: provider, baseUrl }: WireEndpoint): Protocol<GenerateContentParameters> {
  return {
    api: "the Gemini API",
    authHeaders: (key) => ({ "x-goog-api-key": key }),
    adjustments: ADJUSTMENTS,
    body: (request, maxTokens, adjusted) => requestBody(provider, request, maxTokens, adjusted),
    stream(body, fetch, abortSignal) {
      // The SDK insists on a key, but its headers are not sent.
      const { models } = new GoogleGenAI({
        apiKey: "unused",
        httpOptions: { baseUrl, apiVersion: "", fetch },
      });
      // By default the SDK continues a long reply with more requests, which the cap has not admitted.
      const config = { ...body.config, abortSignal, automaticContinuation: false };
      return models.generateContentStream({ ...body, config });
    },
    errorOf: (error) =>
      error instanceof ApiError ? new ServiceError(JSON.parse(error.message.replace(/^[^{]*/, ""))) : error,
    reader: ({ tools }, onText) => new GeminiReader({ provider, tools }, onText),
  };
}
