/** Puts what needs the user's answer into dialogs: permission requests, questions and trust. */
import { trustFolder } from "../../../features/config/index.js";
import type { ProjectOptions, Withheld } from "../../../kernel/setup/setup.js";
import type { Command } from "../../../protocol/commands.js";
import { hunksOf } from "../../../protocol/conversation-text.js";
import { requesterOf } from "../../../protocol/request-display.js";
import type { PermissionAnswer, PermissionRequest, Question } from "../../../protocol/requests.js";
import type { Session } from "../../../protocol/session.js";
import type { Tree } from "../../../protocol/tree.js";
import { exactLine } from "../screen/sanitize.js";
import { describePermission, permissionHeading } from "../session/permission-text.js";
import { describeWithheld } from "../session/trust-prompt.js";
import type { Dialogs, Prompt } from "./ui/dialogs.js";
import { breakLines, paragraph, type Look } from "./ui/text.js";
import { drawHunks } from "./views/diff.js";
import { drawMarkdown } from "./views/markdown.js";

/** Keeps a dialog open for the first request that waits, and withdraws it if it is settled in another way. */
export class Requests {
  private open: { requestId: string; withdraw: AbortController } | undefined;

  constructor(
    private readonly dialogs: Dialogs,
    private readonly onError: (error: unknown) => void,
  ) {}

  /** Call this when the session's requests may have changed. */
  update(session: Session | undefined): void {
    const { permissions = [], questions = [] } = session?.tree ?? {};
    const waiting = [...permissions, ...questions];
    if (waiting.some(({ requestId }) => requestId === this.open?.requestId)) return;
    this.open?.withdraw.abort();
    const [first] = waiting;
    const open = (this.open = first && { requestId: first.requestId, withdraw: new AbortController() });
    if (!first || !open || !session) return;
    const { signal } = open.withdraw;
    const answer = async (): Promise<void> => {
      // Leaving a second step, such as the reason for a denial, returns to the request. So does an error.
      while (!signal.aborted) {
        const command = await ("tool" in first
          ? askPermission(this.dialogs, session, first, signal)
          : askQuestion(this.dialogs, session.tree, first, signal));
        if (command) await session.send(command).catch(this.onError);
      }
    };
    answer().catch(this.onError);
  }
}

async function askPermission(
  dialogs: Dialogs,
  session: Session,
  request: PermissionRequest,
  signal: AbortSignal,
): Promise<Command | undefined> {
  const { detail, answers } = describePermission(session.tree, request);
  // The answer also settles identical requests that come while the dialog is open.
  const title = (): string => permissionHeading(session.tree, request);
  const drawDetail = ({ width, paint }: Look): string[] =>
    detail.flatMap(({ text, style }) =>
      breakLines(text, width - 2).map((line) => `${paint("dim", "│")} ${style ? paint(style, line) : line}`),
    );
  const body = (look: Look): string[] => [
    ...(request.diff === undefined ? drawDetail(look) : drawHunks(hunksOf(request.diff), look)),
    ...paragraph(exactLine(request.reason), look, "dim"),
  ];
  const reply = (answer: PermissionAnswer): Command => ({
    type: "answerPermission",
    requestId: request.requestId,
    answer,
  });
  const choices = answers.map(({ word, label }) => ({ key: word.charAt(0), label, value: word }));
  const word = await dialogs.choose({ title, body, isRequest: true, signal }, choices);
  switch (word) {
    case undefined:
      return undefined;
    case "yes":
      return reply({ decision: "allow", scope: "once" });
    case "session":
    case "always":
      return reply({ decision: "allow", scope: word });
    case "broader": {
      const question = `For how long: ${answers.find((answer) => answer.word === word)?.label}`;
      const scope = await dialogs.choose<"session" | "always">({ title: question, signal }, [
        { key: "s", label: "for this session", value: "session" },
        { key: "a", label: "always", value: "always" },
      ]);
      return scope && reply({ decision: "allow", scope, broader: true });
    }
    case "no":
      return reply({ decision: "deny" });
    case "reason": {
      const reason = await dialogs.ask({ title: "Why not? The agent is told.", signal });
      return reason === undefined ? undefined : reply({ decision: "deny", reason: reason || undefined });
    }
  }
}

async function askQuestion(
  dialogs: Dialogs,
  tree: Tree,
  { requestId, agentId, title, detail, options, multiSelect }: Question,
  signal: AbortSignal,
): Promise<Command | undefined> {
  const prompt: Prompt = {
    title: `${requesterOf(tree, agentId)} asks: ${title}`,
    body: (look) => drawMarkdown(detail ?? "", look),
    isRequest: true,
    signal,
  };
  const [OWN_WORDS, DECLINE] = [-1, -2];
  const choices = [
    ...options.map(({ label, description }, index) => {
      return { key: index < 9 ? String(index + 1) : "", label, detail: description, value: index };
    }),
    { key: "o", label: "answer in your own words", value: OWN_WORDS },
    { key: "d", label: "decline to answer", value: DECLINE },
  ];
  const picks = multiSelect
    ? await dialogs.chooseMany(prompt, choices)
    : await dialogs.choose(prompt, choices).then((pick) => (pick === undefined ? undefined : [pick]));
  if (!picks) return undefined;
  const answers = picks.flatMap((pick) => options[pick]?.label ?? []);
  if (picks.includes(OWN_WORDS)) {
    const words = await dialogs.ask({ title, signal });
    if (!words) return undefined;
    answers.push(words);
  }
  return { type: "answerQuestion", requestId, answers };
}

/** Asks whether the folder's own allow rules, hooks and MCP servers may take effect. */
export async function askForTrust(
  dialogs: Dialogs,
  project: ProjectOptions,
  withheld: readonly Withheld[],
): Promise<boolean> {
  const prompt: Prompt = {
    title: `Do you trust the authors of ${project.cwd}? Its files ask for:`,
    body: (look) => [
      ...withheld.flatMap((one) => breakLines(describeWithheld(one, project.cwd), look.width)),
      ...paragraph("Hooks and MCP servers run with your rights.", look, "dim"),
    ],
  };
  const word = await dialogs.choose(prompt, [
    { key: "y", label: "trust it until you quit", value: "yes" },
    { key: "a", label: "always trust it", value: "always" },
    { key: "n", label: "go on without these", value: "no" },
  ]);
  if (word === "always") await trustFolder(project);
  return word === "yes" || word === "always";
}
