import "@vscode/codicons/dist/codicon.css";
import "./styles/base.css";
import "./styles/overview.css";
import "./styles/tree.css";
import "./styles/team.css";
import "./styles/conversation.css";
import "./styles/composer.css";
import "./styles/timeline.css";
import { render } from "preact";
import { App } from "./components/app.js";
import { Timeline } from "./components/timeline.js";
import { connect, HostContext } from "./host.js";
import { reportKeyboardUse } from "./keyboard-use.js";

const host = connect();
const isTimeline = document.body.dataset.view === "timeline";
render(
  <HostContext.Provider value={host}>{isTimeline ? <Timeline /> : <App />}</HostContext.Provider>,
  document.body,
);
if (!isTimeline) reportKeyboardUse(host);
