// Writes the API's declarations to dist/types.
import { cp } from "node:fs/promises";
import { join, relative } from "node:path";
import ts from "typescript";
import { PACKAGE_FOLDER } from "./notices.js";
import { readJson, root } from "./project.js";

export async function buildTypes() {
  const outDir = join(root, "dist", "types");
  const { options } = ts.convertCompilerOptionsFromJson(
    readJson(root, "tsconfig.json").compilerOptions,
    root,
  );
  const common = { ...options, preserveSymlinks: true, typeRoots: [join(root, "node_modules", "@types")] };
  const sources = ["src/app/index.ts", "src/text-files.d.ts"].map((file) => join(root, file));
  const emit = { noEmit: false, noCheck: true, declaration: true, emitDeclarationOnly: true };
  const { diagnostics } = ts
    .createProgram(sources, { ...common, ...emit, rootDir: join(root, "src"), outDir })
    .emit();
  if (diagnostics.length > 0)
    throw new Error(ts.formatDiagnostics(diagnostics, ts.createCompilerHost(common)));

  // The declarations name bundled libraries, which the package's users do not install. Theirs go along.
  const used = ts.createProgram([join(outDir, "app", "index.d.ts")], common).getSourceFiles();
  const files = used
    .map(({ fileName }) => relative(root, fileName).replaceAll("\\", "/"))
    .filter((file) => /^node_modules\/(?!typescript\/|@types\/|undici-types\/)/.test(file));
  const manifests = files.map((file) => `${PACKAGE_FOLDER.exec(file)[0]}/package.json`);
  for (const file of new Set([...files, ...manifests])) await cp(join(root, file), join(outDir, file));
}
