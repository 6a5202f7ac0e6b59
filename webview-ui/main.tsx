import "@vscode/codicons/dist/codicon.css";
import "./styles/base.css";
import "./styles/overview.css";
import "./styles/tree.css";
import "./styles/conversation.css";
import "./styles/composer.css";
import { render } from "preact";
import { App } from "./components/app.js";
import { connect, HostContext } from "./host.js";

render(
  <HostContext.Provider value={connect()}>
    <App />
  </HostContext.Provider>,
  document.body,
);
