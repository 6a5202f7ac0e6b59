import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { user } from "../support/cli.js";
import { folder, writeFiles } from "../support/scratch.js";

const PARTS = ["agents", "commands", "skills", "hooks", "workflows", "servers"];
const checkouts = (process.env.SKEIN_MARKETPLACES ?? "").split(delimiter).filter(Boolean);

function filesIn(dir: string, pattern: RegExp) {
  const all = existsSync(dir) ? (readdirSync(dir, { recursive: true }) as string[]) : [];
  return all.filter((file) => pattern.test(file.replaceAll("\\", "/"))).length;
}

/** The plugins are only read. None of their hooks or servers is started. */
describe("public plugin marketplaces", () => {
  if (checkouts.length === 0)
    it.skip("need SKEIN_MARKETPLACES, a list of folders that each hold a checkout of one");

  for (const checkout of checkouts.map((path) => resolve(path))) {
    it(`load every plugin that is in ${checkout}, with all its agents, commands and skills`, async () => {
      const list = JSON.parse(readFileSync(join(checkout, ".claude-plugin", "marketplace.json"), "utf8"));
      const ids: string[] = list.plugins
        .filter(({ source }: any) => typeof source === "string")
        .map(({ name }: any) => `${name}@${list.name}`);
      const { skein, home } = user(undefined, folder());
      const known = { [list.name]: { source: { source: "directory" }, installLocation: checkout } };
      writeFiles(home, {
        ".claude/plugins/known_marketplaces.json": JSON.stringify(known),
        ".claude/settings.json": JSON.stringify({
          enabledPlugins: Object.fromEntries(ids.map((id) => [id, true])),
        }),
      });
      const [{ plugins, problems }] = (await skein("plugins", "--json")).json;

      const counts = PARTS.map((part) => `${plugins.flatMap((plugin: any) => plugin[part]).length} ${part}`);
      console.log(
        `\n${list.name}: ${plugins.length} of ${list.plugins.length} listed plugins, ${counts.join(", ")}`,
      );
      for (const { file, line = 1, severity, message } of problems)
        console.log(`  ${file.replace(checkout, ".")}:${line}: ${severity}: ${message}`);

      assert.deepEqual(plugins.map(({ id }: any) => id).sort(), ids.sort());
      for (const { id, root, agents, commands, skills } of plugins) {
        // A command that has a skill's name is replaced by the skill.
        const replaced = skills.filter((name: string) =>
          existsSync(join(root, "commands", `${name.split(":")[1]}.md`)),
        );
        assert.deepEqual(
          [agents.length, commands.length + replaced.length, skills.length],
          [
            filesIn(join(root, "agents"), /\.md$/),
            filesIn(join(root, "commands"), /\.md$/),
            filesIn(join(root, "skills"), /^[^/]+\/SKILL\.md$/),
          ],
          id,
        );
      }
    });
  }
});
