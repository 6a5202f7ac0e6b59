/** Prompts are Markdown files, which the bundler turns into strings. */
declare module "*.md" {
  const text: string;
  export default text;
}
