/** Tells the ignored files that an agent wrote from those that its tools generated. Paths use forward slashes. */

const TOOL_FOLDER =
  /(^|\/)(node_modules|__pycache__|[^/]*\.(egg|dist)-info|\.?venv|\.skein-\w+|\.[\w-]*cache|\.(next|nuxt|output|svelte-kit|astro|angular|turbo|vite|vercel|wrangler|docusaurus|gradle|tox|nox|hypothesis|nyc_output|yarn|husky|terraform|dart_tool)|htmlcov|test-results|playwright-report|storybook-static)(\/|$)/;
/** Projects also give these names to folders of source, which a broad ignore rule then catches. */
const OUTPUT_FOLDER = /(^|\/)(dist|_?build|out|target|obj|coverage|vendor|te?mp|logs?)(\/|$)/;
const SOURCE_FOLDER = /(^|\/)(src|app|scripts|tests?)(\/|$)/;
const TOOL_FILE =
  /(\.(py[cod]|o|a|so|dylib|dll|exe|class|log|tmp|swp|pid|map|tsbuildinfo|orig)|(^|\/)(\.coverage[^/]*|\.DS_Store|next-env\.d\.ts|\.pnp\.[\w.]+))$/;
const COMPILED_FILE = /\.([cm]?js|d\.[cm]?ts|css|html|json)$/;
const COMPILER_MARK = /\.(map|d\.[cm]?ts|tsbuildinfo)$/;
const LISTED_FILES = 5;

/** Whether a file, or a folder with all that it holds, is build output or a cache, judging by its path. */
export function isGenerated(path: string): boolean {
  const output = OUTPUT_FOLDER.exec(path);
  if (output && !SOURCE_FOLDER.test(path.slice(0, output.index))) return true;
  return TOOL_FOLDER.test(path) || TOOL_FILE.test(path);
}

/**
 * What to call the files of one ignored folder that may be an agent's work: each by its path, or the folder
 * if they are many. `isOutput` says that the folder is known to hold a compiler's output.
 */
export function namesOfWork(folder: string, files: string[], isOutput: boolean): string[] {
  const isCompiled = isOutput || files.some((path) => COMPILER_MARK.test(path));
  const work = files.filter((path) => !isGenerated(path) && !(isCompiled && COMPILED_FILE.test(path)));
  return work.length > LISTED_FILES ? [`${folder}/`] : work.sort();
}
