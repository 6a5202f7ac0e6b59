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
import { reportKeyboardUse } from "./keyboard-use.js";

const isTimeline = document.body.dataset.view === "timeline";
render(isTimeline ? <Timeline /> : <App />, document.body);
if (!isTimeline) reportKeyboardUse();
