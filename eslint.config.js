import js from "@eslint/js";
import globals from "globals";
import ts from "typescript-eslint";

const layers = ["protocol", "core", "tools", "node", "engine", "vscode", "cli", "stand-in"];
const worldly = "^(node:)?(fs|child_process|worker_threads|net|https?|os)(/|$)";

/** Imports go one way: a layer's files may import only the layers named here. */
function layer(files, may, { pure = false, editor = false } = {}) {
  const others = layers.filter((name) => !may.includes(name)).join("|");
  const patterns = [
    { regex: `^(\\.\\./)+(src/)?(${others})/`, message: `It may import only: ${may.join(", ")}.` },
  ];
  if (!editor) patterns.push({ regex: "^vscode$", message: "Only src/vscode imports vscode." });
  if (pure) patterns.push({ regex: worldly, message: "Take a port; src/node touches the world." });
  return { files: [files], rules: { "no-restricted-imports": ["error", { patterns }] } };
}

export default ts.config(
  { ignores: ["dist", "out", ".vscode-test", "test/fixtures"] },
  js.configs.recommended,
  ts.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { eqeqeq: "error", "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true }] },
  },
  {
    files: ["src/**/*.ts", "webview-ui/**/*.{ts,tsx}"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "max-lines": ["error", 400],
      "no-restricted-syntax": [
        "error",
        {
          selector: "ImportDeclaration[source.value='zod'] > ImportSpecifier[imported.name='z']",
          message: "Use `import * as z`, which lets the bundler drop the rest of zod.",
        },
      ],
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-non-null-assertion": "error",
      "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true }],
      "@typescript-eslint/switch-exhaustiveness-check": [
        "error",
        { considerDefaultExhaustiveForUnions: true },
      ],
    },
  },
  { files: ["test/**"], rules: { "@typescript-eslint/no-explicit-any": "off" } },
  { files: ["**/*.cjs"], rules: { "@typescript-eslint/no-require-imports": "off" } },
  layer("src/protocol/**", ["protocol"], { pure: true }),
  layer("src/core/**", ["protocol", "core"], { pure: true }),
  layer("src/tools/**", ["protocol", "core", "tools"], { pure: true }),
  layer("src/node/**", ["protocol", "core", "node"]),
  layer("src/engine/**", ["protocol", "core", "tools", "node", "engine"]),
  layer("src/cli/**", ["protocol", "core", "node", "engine", "cli"]),
  layer("src/vscode/**", ["protocol", "core", "node", "engine", "vscode"], { editor: true }),
  layer("src/stand-in/**", ["stand-in"]),
  layer("webview-ui/**", ["protocol"], { pure: true }),
);
