import type { VNode } from "preact";
import { spentOf, plural } from "../../src/protocol/format.js";
import type { PastSession, WindowState } from "../../src/protocol/sidebar.js";
import type { AgentStatus } from "../../src/protocol/status.js";
import { host } from "../host.js";
import { Button, Card, LinkButton, StatusIcon } from "./controls.js";

const RECENT = 8;

/** The page that starts a session. The introduction is only for a window that has no other open. */
export function Welcome({ windowState, isFirst }: { windowState: WindowState; isFirst: boolean }): VNode {
  const { hasFolder, hasKey, editorModels, trusted, lacksCheck, history } = windowState;
  return (
    <div class="welcome">
      <h1>{isFirst ? "One large task, many agents" : "New session"}</h1>
      <p class="muted">
        {isFirst
          ? "A coordinator splits your task among agents that work side by side, each in a git worktree. You review their changes and land one tested result."
          : "It runs beside the others, with its own agents, cap and rules."}
      </p>
      {!hasFolder && (
        <Card tone="info" icon="folder" title="Open a folder to work in" label="No folder">
          <div class="buttons">
            <Button primary onPress={() => host.run("openFolder")}>
              Open Folder
            </Button>
          </div>
        </Card>
      )}
      {!hasKey && (
        <Card tone="info" icon="key" title="Skein needs an API key or a model" label="No API key">
          <p>
            {editorModels
              ? `This editor has ${plural(editorModels, "language model")} that Skein can use with no key. A provider's key or a local server works too.`
              : "Use a key for Anthropic, OpenAI, Gemini or another provider, or a local server such as Ollama."}
          </p>
          <div class="buttons">
            <Button primary onPress={() => host.run("chooseModel")}>
              Choose Model…
            </Button>
            <Button onPress={() => host.run("setApiKey")}>Set API Key</Button>
          </div>
        </Card>
      )}
      {hasFolder && !trusted && (
        <Card tone="info" icon="workspace-untrusted" title="This folder is not trusted" label="Not trusted">
          <p>Its own allow rules, hooks and MCP servers are off.</p>
          <div class="buttons">
            <Button onPress={() => host.run("manageTrust")}>Manage Trust</Button>
          </div>
        </Card>
      )}
      {trusted && lacksCheck && (
        <Card tone="info" icon="checklist" title="Test the work before it lands" label="No check">
          <p>
            Skein can find this project's tests, try them in a worktree, and run them before each landing.
          </p>
          <div class="buttons">
            <Button onPress={() => host.run("init")}>Set Up This Project…</Button>
          </div>
        </Card>
      )}
      {isFirst && (
        <Card tone="info" icon="beaker" title="See it work first" label="Demo">
          <p>
            A sample project goes from task to landing. The replies are scripted, so it is free and needs no
            key.
          </p>
          <div class="buttons">
            <Button onPress={() => host.run("demo")}>Run the Demo</Button>
          </div>
        </Card>
      )}
      {history.length === 0 && (
        <dl class="tips muted">
          <dt>
            <code>@</code>
          </dt>
          <dd>names a file or an agent</dd>
          <dt>
            <code>/</code>
          </dt>
          <dd>runs one of your commands or skills</dd>
        </dl>
      )}
      {history.length > 0 && (
        <nav aria-label="Recent sessions">
          <h2 class="section-title">Recent sessions</h2>
          {history.slice(0, RECENT).map((session) => (
            <PastSessionRow key={session.id} session={session} />
          ))}
          {history.length > RECENT && (
            <LinkButton onPress={() => host.run("openSession")}>All {history.length} sessions…</LinkButton>
          )}
        </nav>
      )}
    </div>
  );
}

const pastStatuses: Record<PastSession["status"], AgentStatus> = {
  new: "queued",
  running: "running",
  suspended: "paused",
  paused: "paused",
  interrupted: "stopped",
  completed: "done",
  failed: "failed",
};

function PastSessionRow({ session }: { session: PastSession }): VNode {
  const when = new Date(session.updatedAt).toLocaleString(undefined, {
    dateStyle: "medium",
    timeStyle: "short",
  });
  return (
    <button type="button" class="row past" onClick={() => host.run("openSession", { sessionId: session.id })}>
      <StatusIcon status={pastStatuses[session.status]} />
      <span class="lines">
        <span class="line">
          <span class="grow">{session.title || "Untitled"}</span>
          <span class="figure">{spentOf(session)}</span>
        </span>
        <span class="line small muted">
          <span class="grow">
            {session.inUse ? "open elsewhere" : session.status} · {plural(session.agents, "agent")} · {when}
          </span>
        </span>
      </span>
    </button>
  );
}
