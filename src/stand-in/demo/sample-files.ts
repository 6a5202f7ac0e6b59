/** The text of the sample project: a shop whose folders have outgrown loose TypeScript. */

export interface SampleSize {
  /** Folders under `src`, which do not import each other. */
  groups: number;
  filesPerGroup: number;
  /** Adds ESLint to the check. The caller puts `eslint` and `typescript-eslint` in `node_modules`. */
  lint: boolean;
}

const GROUPS = "billing catalog shipping accounts coupons invoices orders returns reviews stock".split(" ");

const json = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;

const TYPES = `export interface Item {
  id: string;
  price: number;
  count?: number;
  note?: string;
}
`;

const ESLINT_CONFIG = `import ts from "typescript-eslint";

export default ts.config(ts.configs.recommended);
`;

function checkScript(lint: boolean): string {
  return `// node check.js [STEP [FOLDER]] runs one step, or all of them.
import { spawnSync } from "node:child_process";

const tsc = "node_modules/typescript/lib/tsc.js";
const node = (...args) => spawnSync(process.execPath, args, { stdio: "inherit" }).status === 0;
const [only, folder = "."] = process.argv.slice(2);
const steps = {
  types: () => node(tsc, "--strict", "--noEmit", "--project", folder),${
    lint ? '\n  lint: () => node("node_modules/eslint/bin/eslint.js", "src"),' : ""
  }
  tests: () => node(tsc, "--noCheck") && node("--test-reporter=dot", "test/shop.test.js"),
};

for (const name of only ? [only] : Object.keys(steps)) {
  const passed = steps[name]();
  console.log(name + (passed ? ": passed" : ": FAILED"));
  if (!passed) process.exitCode = 1;
}
`;
}

const TEST_HEAD = `import assert from "node:assert/strict";
import { test } from "node:test";

const items = [
  { id: "wool", price: 4, count: 2, note: " blue " },
  { id: "flax", price: 3 },
];
`;

export function sampleFiles({ groups, filesPerGroup, lint }: SampleSize): Record<string, string> {
  const files: Record<string, string> = {
    ".gitattributes": "* text=auto eol=lf\n",
    ".gitignore": "node_modules\nbuild\n",
    "README.md": "# Yarn shop\n\nA sample project for Skein's demo. `node check.js` checks it.\n",
    "check.js": checkScript(lint),
    "package.json": json({
      name: "yarn-shop",
      private: true,
      type: "module",
      scripts: { test: "node check.js" },
    }),
    "tsconfig.json": json({
      compilerOptions: {
        strict: true,
        target: "ES2020",
        lib: ["ES2020"],
        module: "NodeNext",
        types: [],
        skipLibCheck: true,
        rootDir: "src",
        outDir: "build",
      },
      include: ["src"],
    }),
    "src/item.ts": TYPES,
    ...(lint && { "eslint.config.js": ESLINT_CONFIG }),
  };
  const tests = [TEST_HEAD];
  for (let g = 0; g < groups; g++) {
    const group = GROUPS[g] ?? `department${g + 1}`;
    files[`src/${group}/tsconfig.json`] = json({ extends: "../../tsconfig.json", include: ["."] });
    for (let made = 0, round = 1; made < filesPerGroup; round++) {
      for (const { name, loose, cases } of FLAWS.slice(0, filesPerGroup - made)) {
        const module = `${group}/${name}${round > 1 ? round : ""}`;
        files[`src/${module}.ts`] =
          `// The ${name} in ${group}.\n\nimport type { Item } from "../item.js";\n\n${loose}\n`;
        const lines = cases.map(([call, expected]) => `  assert.equal(${call}, ${expected});\n`).join("");
        tests.push(
          `test("${module}", async () => {\n  const m = await import("../build/${module}.js");\n${lines}});\n`,
        );
        made++;
      }
    }
  }
  return { ...files, "test/shop.test.js": tests.join("\n") };
}

/** What the user has not committed: a new file, and a line in a file that an agent will change too. */
export function userEdits(files: Record<string, string>): Record<string, string> {
  return {
    "NOTES.md": "Ask the supplier about silk.\n",
    "src/billing/price.ts": `// TODO: prices should include tax.\n${files["src/billing/price.ts"]}`,
  };
}

/** A loosely typed function of the sample project. It fails the compiler, the linter and a test. */
export interface Flaw {
  name: string;
  loose: string;
  strict: string;
  /** The test's calls, on a module `m`, and what they should give. The second shows the bug. */
  cases: [call: string, expected: string][];
}

export const FLAWS: Flaw[] = [
  {
    name: "price",
    loose: `export function priceOf(items, id) {
  var found = items.find((item) => item.id === id);
  return found.price;
}`,
    strict: `export function priceOf(items: Item[], id: string): number {
  const found = items.find((item) => item.id === id);
  return found?.price ?? 0;
}`,
    cases: [
      ['m.priceOf(items, "wool")', "4"],
      ['m.priceOf(items, "silk")', "0"],
    ],
  },
  {
    name: "label",
    loose: `export function labelOf(item) {
  var note = item.note.trim();
  return note ? item.id + " (" + note + ")" : item.id;
}`,
    strict: `export function labelOf(item: Item): string {
  const note = item.note?.trim();
  return note ? item.id + " (" + note + ")" : item.id;
}`,
    cases: [
      ["m.labelOf(items[0])", '"wool (blue)"'],
      ["m.labelOf(items[1])", '"flax"'],
    ],
  },
  {
    name: "total",
    loose: `export function totalOf(items) {
  var total = 0;
  for (var item of items) total += item.price * item.count;
  return total;
}`,
    strict: `export function totalOf(items: Item[]): number {
  let total = 0;
  for (const item of items) total += item.price * (item.count ?? 1);
  return total;
}`,
    cases: [
      ["m.totalOf([items[0]])", "8"],
      ["m.totalOf(items)", "11"],
    ],
  },
];
