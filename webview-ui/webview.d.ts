declare module "*.css";

/** The editor gives each webview this function, which may be called once. */
declare function acquireVsCodeApi<State>(): {
  postMessage(message: unknown): void;
  getState(): State | undefined;
  setState(state: State): void;
};
