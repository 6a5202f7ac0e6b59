import { listModelChoices } from "../../../app/models.js";
import { formatTokens } from "../../../protocol/format.js";
import { formatRate, type ModelChoice, type ProviderChoice } from "../../../protocol/models.js";
import { EXIT, type ExitCode } from "../common/exit.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { printTable } from "../screen/layout.js";

/** Some providers list hundreds of models. The overview shows this many of each. */
const IN_OVERVIEW = 6;

export async function models({ args: [only], flags, out }: CommandContext): Promise<ExitCode> {
  const choices = await listModelChoices(projectOptions(flags), only);
  const { current, providers } = choices;
  const withStatus = (...statuses: ProviderChoice["status"][]): ProviderChoice[] =>
    providers.filter(({ status }) => statuses.includes(status));
  const ready = withStatus("ready");
  const code = only !== undefined && ready.length === 0 ? EXIT.failed : EXIT.completed;
  if (flags.json) {
    out.json(choices);
    return code;
  }

  const isShown = ({ name, aliases }: ModelChoice, index: number): boolean =>
    only !== undefined || index < IN_OVERVIEW || aliases.length > 0 || name === current;
  const shown = ready.flatMap((provider) => provider.models.filter(isShown));
  if (shown.length > 0) {
    const rows = shown.map((model) => rowOf(model, current));
    printTable(out, ["MODEL", "INPUT>", "OUTPUT>", "CONTEXT>", "ALIASES"], rows);
    out.say("\nPrices are per million tokens. Choose with --model, or the model setting.", "dim");
  } else if (only === undefined) out.say("No model is ready. Set a key, or start a local server.", "yellow");
  for (const { name, models } of ready) {
    const hidden = models.length - models.filter(isShown).length;
    if (hidden > 0) out.say(`"skein models ${name}" lists ${hidden} more.`, "dim");
  }
  for (const { name, advice } of withStatus("unreachable", "problem"))
    out.say(`${name}: ${advice}`, "yellow");

  const others = withStatus("no-key", "not-asked");
  if (others.length === 0) return code;
  if (only === undefined) out.say("");
  const needs = ({ status, localUrl, advice = "" }: ProviderChoice): string =>
    status === "no-key" ? advice : `${localUrl ? "Start it" : "Set its credentials"}. ${advice}`;
  printTable(
    out,
    ["PROVIDER", "NAME", "TO USE IT"],
    others.map((provider) => [provider.name, provider.title, needs(provider)]),
  );
  return code;
}

function rowOf({ name, price, free, contextTokens, aliases }: ModelChoice, current?: string): string[] {
  const rate = (usd: number | undefined): string =>
    free ? "free" : usd === undefined ? "?" : formatRate(usd);
  return [
    name,
    rate(price?.input),
    rate(price?.output),
    contextTokens ? formatTokens(contextTokens) : "?",
    [aliases.join(", "), name === current && "(in use)"].filter(Boolean).join(" "),
  ];
}
