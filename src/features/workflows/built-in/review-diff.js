export const meta = {
  name: "review-diff",
  description: "Review a change for bugs, and have another agent try to disprove each finding",
  phases: [{ title: "Scope" }, { title: "Review" }, { title: "Verify" }],
};

const given = typeof args === "string" ? { base: args } : (args ?? {});
const { base, focus, filesPerAgent = 5 } = given;
if (!(Number.isInteger(filesPerAgent) && filesPerAgent > 0))
  throw new Error('"filesPerAgent" is a whole number above 0.');

const text = { type: "string" };
const object = (properties) => ({ type: "object", required: Object.keys(properties), properties });
const SEVERITIES = ["high", "medium", "low"];

phase("Scope");
const what = base
  ? `what has changed since this work left ${base}, committed or not`
  : "the uncommitted changes or, if there are none, this branch's commits since it left the main branch";
const scope = await agent(
  `Use git to list the files of ${what}. Include untracked files, but no generated ones.`,
  {
    label: "List the changes",
    agentType: "Explore",
    schema: object({
      commit: { ...text, description: "The commit to compare the files with." },
      files: { type: "array", items: text },
    }),
  },
);
if (!scope) throw new Error("The agent that lists the changes failed.");
const files = [...new Set(scope.files)].sort();
if (files.length === 0) return "There are no changes to review.";
const change = `The change is what \`git diff ${scope.commit}\` shows, and any untracked file.`;

const batches = [];
for (let start = 0; start < files.length; start += filesPerAgent)
  batches.push(files.slice(start, start + filesPerAgent));

const review = (batch) =>
  agent(
    `Review a change for bugs that it brings in. ${change} ${focus ? `Look most at: ${focus}. ` : ""}` +
      "Read the code around it, and its callers. Report only what you can show with an input and its wrong " +
      `result, and nothing about style. Your files:\n${batch.join("\n")}`,
    {
      label: `Review ${batch[0]}${batch.length > 1 ? ` and ${batch.length - 1} more` : ""}`,
      readOnly: true,
      schema: object({
        findings: {
          type: "array",
          items: object({
            file: text,
            line: { type: "integer" },
            severity: { enum: SEVERITIES },
            claim: text,
          }),
        },
      }),
    },
  );

// The verifier gets the claim alone, so that the reviewer's reasoning cannot sway it.
const verify = async (finding) => ({
  ...finding,
  verdict: await agent(
    `Try to disprove a claim about ${finding.file}, line ${finding.line}. ${change} Follow the code yourself. ` +
      `The claim holds only if the fault can really happen, and this change brought it in.\n\n${finding.claim}`,
    {
      label: `Verify ${finding.file}:${finding.line}`,
      phase: "Verify",
      readOnly: true,
      schema: object({ holds: { type: "boolean" }, evidence: text }),
    },
  ).catch(() => null),
});

phase("Review");
const reviews = await pipeline(batches, review, ({ findings }) => Promise.all(findings.map(verify)));

const rank = ({ severity }) => SEVERITIES.indexOf(severity);
const findings = reviews.flatMap((found) => found ?? []).sort((a, b) => rank(a) - rank(b));
const confirmed = findings.filter(({ verdict }) => verdict?.holds);
const unverified = findings.filter(({ verdict }) => !verdict);
const unreviewed = batches.filter((_, index) => reviews[index] === null).flat();
const item = ({ file, line, severity, claim, verdict }) =>
  `- ${file}:${line} (${severity}): ${claim}${verdict ? `\n  ${verdict.evidence}` : ""}`;
const section = (title, lines) => (lines.length > 0 ? [`${title}\n${lines.join("\n")}`] : []);
return [
  `Files reviewed: ${files.length - unreviewed.length} of ${files.length}. Findings confirmed: ${confirmed.length}. ` +
    `Disproved: ${findings.length - confirmed.length - unverified.length}.`,
  ...section("Confirmed:", confirmed.map(item)),
  ...section("Not verified, because the verifier failed:", unverified.map(item)),
  ...section(
    "Not reviewed, because the reviewer failed:",
    unreviewed.map((file) => `- ${file}`),
  ),
].join("\n\n");
