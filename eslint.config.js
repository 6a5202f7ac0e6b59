import js from "@eslint/js";
import globals from "globals";
import ts from "typescript-eslint";

const HELD_FILES = "Use platform/storage/files.ts, which tries again while a virus scanner holds the file.";

export default ts.config(
  // A workflow is the body of a function, and neither a module nor a script.
  { ignores: ["dist", "out", ".vscode-test", "test/fixtures", "src/features/workflows/built-in"] },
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
      "no-restricted-imports": [
        "error",
        { name: "node:fs/promises", importNames: ["rename"], message: HELD_FILES },
        { name: "node:fs", importNames: ["rename", "renameSync"], message: HELD_FILES },
        { name: "write-file-atomic", message: HELD_FILES },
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
  { files: ["src/platform/storage/{files,lock}.ts"], rules: { "no-restricted-imports": "off" } },
  { files: ["test/**"], rules: { "@typescript-eslint/no-explicit-any": "off" } },
  { files: ["**/*.cjs"], rules: { "@typescript-eslint/no-require-imports": "off" } },
);
