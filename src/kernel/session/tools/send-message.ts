import * as z from "zod";
import type { Messenger } from "../messenger.js";
import { defineHostTool, type HostTool } from "../../tools/tool.js";

export function sendMessageTool(messenger: Messenger): HostTool {
  return defineHostTool({
    name: "SendMessage",
    availability: { coordinator: "any-mode", teammates: "always" },
    description:
      "Send a message to an agent, by its name or id. A running agent gets it at its next step. One that has ended " +
      "is resumed with its history, and reports again in a notification.",
    input: z.object({
      to: z.string().describe("A name, an id, * for your team, or uds:ID for another Skein session."),
      message: z.union([z.string(), z.looseObject({ type: z.string() })]),
      summary: z.string().optional().describe("A few words, for the user."),
    }),
    access: () => [],
    subject: ({ to, summary, message }) =>
      `${to}: ${summary ?? (typeof message === "string" ? message : message.type)}`,
    ordered: true,
    run: async (input, context) => ({ text: await messenger.send(input, context) }),
  });
}
