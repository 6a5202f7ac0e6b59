import "@vscode/codicons/dist/codicon.css";
import "./styles/base.css";
import "./styles/overview.css";
import "./styles/tree.css";
import "./styles/team.css";
import "./styles/workflow.css";
import "./styles/conversation.css";
import "./styles/composer.css";
import "./styles/timeline.css";
import "./styles/wide.css";
import "./styles/attempts.css";
import { render } from "preact";
import { App } from "./components/app.js";
import { reportKeyboardUse } from "./keyboard-use.js";

render(<App isWide={document.body.dataset.view === "wide"} />, document.body);
reportKeyboardUse();
