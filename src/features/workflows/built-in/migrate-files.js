export const meta = {
  name: "migrate-files",
  description: "Make one change in many files, side by side, and land it once the check passes",
  phases: [{ title: "Find" }, { title: "Migrate" }, { title: "Check" }, { title: "Land" }],
};

const given = typeof args === "string" ? { task: args } : (args ?? {});
const { task, filesPerAgent = 20, rounds = 3, toBranch } = given;
if (typeof task !== "string" || !task.trim())
  throw new Error("Say what to change, as in: /migrate-files Replace moment with date-fns");
if (!(Number.isInteger(filesPerAgent) && filesPerAgent > 0))
  throw new Error('"filesPerAgent" is a whole number above 0.');
if (given.files !== undefined && !Array.isArray(given.files)) throw new Error('"files" is a list of paths.');

phase("Find");
const found = given.files
  ? { files: given.files, notes: "" }
  : await agent(
      `List every file that this migration must change: ${task}\n\n` +
        "Other agents will each change some of them, without seeing the rest. In the notes, give the decisions " +
        "that they must all share, such as names and patterns to use. Leave out generated and vendored files.",
      {
        label: "Find the files",
        agentType: "Explore",
        schema: {
          type: "object",
          required: ["files", "notes"],
          properties: {
            files: {
              type: "array",
              items: { type: "string" },
              description: "Relative to the working directory.",
            },
            notes: { type: "string" },
          },
        },
      },
    );
if (!found) throw new Error("The agent that looks for the files failed.");
const files = [...new Set(found.files)].sort();
if (files.length === 0) return "No file needs the change.";

phase("Migrate");
const batches = [];
for (let start = 0; start < files.length; start += filesPerAgent)
  batches.push(files.slice(start, start + filesPerAgent));
log(`${files.length} files, in ${batches.length} batches.`);
const reports = await pipeline(batches, (batch) =>
  agent(
    `Make this change: ${task}\n\n${found.notes}\n\n` +
      "Change only the files below. Other agents have the rest, so the project's check may fail until all are done: " +
      `do not run it. Report in a line or two, naming any file that you left as it was.\n\n${batch.join("\n")}`,
    {
      label: batch.length > 1 ? `${batch[0]} and ${batch.length - 1} more` : batch[0],
      isolation: "worktree",
    },
  ),
);
const failed = batches.filter((_, index) => reports[index] === null);
if (failed.length > 0)
  throw new Error(
    `${failed.length} of ${batches.length} batches failed, so nothing has landed. Retry their agents.`,
  );
if (branches().length === 0) return `No file was changed.\n\n${reports.join("\n")}`;

const landed = await workflow("fix-until-pass", { check: given.check, task, rounds, toBranch });
return `${landed}\n\n${reports.map((report, index) => `- ${batches[index][0]}: ${report}`).join("\n")}`;
