import assert from "node:assert/strict";
import { join, parse } from "node:path";
import { checkPermission } from "../../src/app/check-permission.js";
import { gateDisk } from "../../src/features/permissions/lookups.js";
import { compilePath, patternFor, reachesInto } from "../../src/kernel/permissions/path-pattern.js";
import { isInside } from "../../src/platform/paths.js";
import { folder } from "../support/scratch.js";

const cwd = folder({ ".env": "KEY=1", "src/a.ts": "", "secrets/key": "" });
const home = folder();
const env = { USERPROFILE: home, SKEIN_HOME: join(home, ".skein") };
const noLinks = { ...gateDisk, realPath: async (path: string) => path };
const inGitBash = (path: string) => `/${path[0]!.toLowerCase()}${path.slice(2).replaceAll("\\", "/")}`;
const decision = async (tool: string, input: string, rules: object) =>
  (await checkPermission({ cwd, env, ...rules }, tool, input)).decision;

describe("paths on Windows", () => {
  it("are really Windows paths", () => {
    assert.equal(process.platform, "win32");
    assert.match(cwd, /^[A-Z]:\\/);
  });

  it("are inside a folder whatever their case, and never from another drive", () => {
    const paths = ["c:\\PROJ\\a", "C:/proj/a", "C:\\project", "D:\\proj\\a", "\\\\host\\proj\\a"];
    assert.deepEqual(
      paths.map((path) => isInside("C:\\proj", path)),
      [true, true, false, false, false],
    );
  });

  it("become rules that match them again", async () => {
    for (const path of [join(cwd, "src", "[id].ts"), "D:\\other\\a b.txt"]) {
      const pattern = await compilePath(patternFor(path, cwd), { cwd, home, base: cwd }, false, noLinks);
      assert.ok(pattern.matches(path), path);
    }
  });
});

describe("rules on Windows", () => {
  const deny = { deny: ["Read(.env)", "Read(secrets/**)"] };
  const spellings = {
    "in upper case": ".ENV",
    "with backslashes": join(cwd, "secrets", "key"),
    "with a drive in lower case": join(cwd.toLowerCase(), ".env"),
    "with forward slashes": join(cwd, ".env").replaceAll("\\", "/"),
    "that does not exist yet, in another case": "src\\.Env",
  };
  for (const [how, path] of Object.entries(spellings))
    it(`deny a path ${how}`, async () => assert.equal(await decision("Read", path, deny), "deny"));

  it("deny a path as Git Bash writes it", async () => {
    for (const command of [
      `cat ${inGitBash(cwd)}/.env`,
      `cd ${inGitBash(cwd)}/secrets && cat key`,
      "cat .ENV",
    ])
      assert.equal(await decision("Bash", command, deny), "deny", command);
    assert.equal(await decision("Bash", `cat ${inGitBash(cwd)}/src/a.ts`, deny), "allow");
  });

  it("apply //**/.env to every drive and share, and //d/** to one", async () => {
    const anchors = { cwd, home, base: cwd };
    const everywhere = await compilePath("//**/.env", anchors, true, gateDisk);
    const onD = await compilePath("//d/**/.env", anchors, true, noLinks);
    const paths = ["C:\\a\\.env", "D:\\a\\.env", "\\\\host\\share\\a\\.env", "D:\\a\\env"];
    assert.deepEqual(paths.map(everywhere.matches), [true, true, true, false]);
    assert.deepEqual(paths.map(onD.matches), [false, true, false, false]);
    assert.ok(reachesInto(everywhere, "D:\\a"));
    // Under Wine, the working folder and the temporary one are on different drives.
    assert.equal(
      await decision("Read", join(cwd, ".env"), { deny: ["Read(//**/.env)"] }),
      "deny",
      parse(cwd).root,
    );
  });

  it("allow edits by a relative rule, and still ask about Skein's own files in any case", async () => {
    const allow = { allow: ["Edit(./**)"] };
    assert.equal(await decision("Edit", "src\\a.ts", allow), "allow");
    assert.equal(await decision("Edit", ".Claude\\settings.json", allow), "ask");
    assert.equal(await decision("Edit", join(home, "a.ts"), allow), "ask");
  });
});
