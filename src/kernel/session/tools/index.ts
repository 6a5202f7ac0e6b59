import type { Transcripts } from "../../loop/transcript.js";
import { Dispatcher } from "../dispatcher.js";
import type { Feature, SessionCore } from "../feature.js";
import { Messenger } from "../messenger.js";
import { Tasks } from "../tasks.js";
import { agentTool } from "./agent.js";
import { askUserQuestionTool } from "./ask-user-question.js";
import { enterPlanModeTool } from "./enter-plan-mode.js";
import { exitPlanModeTool } from "./exit-plan-mode.js";
import { sendMessageTool } from "./send-message.js";
import { demandOutput, structuredOutputTool } from "./structured-output.js";
import { taskOutputTool } from "./task-output.js";
import { taskStopTool } from "./task-stop.js";
import { todoWriteTool } from "./todo-write.js";
/** The tools that belong to the kernel: dispatch, messages, tasks, questions, plans and verdicts. */
export function sessionTools(
  core: SessionCore,
  dispatcher: Dispatcher,
  tasks: Tasks,
  transcripts: Transcripts,
): Feature {
  const messenger = new Messenger(core.journal, core.inboxes, core.features.routing);
  const tools = [
    agentTool(dispatcher),
    askUserQuestionTool(core.questions),
    enterPlanModeTool(core),
    exitPlanModeTool(core, messenger),
    sendMessageTool(messenger),
    structuredOutputTool(core.journal, transcripts),
    taskOutputTool(tasks),
    taskStopTool(tasks),
    todoWriteTool,
  ];
  return { ...demandOutput(), tools: () => tools };
}
