import assert from "node:assert/strict";
import { execFileSync, spawn as spawnProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { allow, answer, bash, requests, toldTo } from "../../support/asking.js";
import { spawn } from "../../support/dispatching.js";
import { afterCommands, isolated, job, needsSandbox } from "../../support/sandbox.js";
import { folder, git, projectRoot, repository, until, writeFiles } from "../../support/scratch.js";
import { proxyTo, serve } from "../../support/servers.js";
import { Story } from "../../support/session.js";
import { byPrompt, call, calls } from "../../support/stand-in.js";

/** A registry with one package. With a token, it serves only those who send it. */
async function registry(token?: string) {
  const source = folder({
    "package/package.json": JSON.stringify({ name: "left-pad", version: "1.3.0" }),
    "package/index.js": "module.exports = (text, width) => text.padStart(width, '.');",
  });
  const tarball = execFileSync("tar", ["-cz", "-C", source, "package"]);
  return serve(({ url, headers }, response) => {
    if (token && headers.authorization !== `Bearer ${token}`) return void response.writeHead(401).end("{}");
    if (url!.endsWith(".tgz")) return void response.end(tarball);
    const version = { name: "left-pad", version: "1.3.0", dist: { tarball: `http://${headers.host}/a.tgz` } };
    response.end(JSON.stringify({ "dist-tags": { latest: "1.3.0" }, versions: { "1.3.0": version } }));
  });
}

function npmUser(npmrc: string) {
  return { HOME: folder({ ".npmrc": `audit=false\nfund=false\n${npmrc}\n`, ".npm/kept": "" }) };
}
const project = () => repository({ "package.json": "{}", ".gitignore": "node_modules\n" });
const INSTALL = `npm install left-pad && node -p "require('left-pad')('x', 3)"`;

/** A server on port 3000 that logs each request, and answers with its first argument. */
const SERVER = `require("node:http").createServer((_, response) => {
  console.log("request"); response.end(process.argv[2]);
}).listen(3000);`;
const CALL = "curl -fsS --retry 40 --retry-connrefused --retry-delay 1 localhost:3000 2>/dev/null";
const isRunning = (mark: string) =>
  readdirSync("/proc").some((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(mark);
    } catch {
      return false;
    }
  });

describe("work in the sandbox", () => {
  before(function () {
    if (process.platform !== "linux") this.skip();
    needsSandbox(this);
  });

  describe("a new host", () => {
    it("is one request for all of `npm install left-pad`, in the agent's name", async () => {
      const url = await registry();
      const { host } = new URL(url);
      const env = npmUser(`registry=${url}`);
      const story = await Story.open(job(bash(INSTALL)), { cwd: project(), interactive: true, env });
      await story.finish(async () => {
        await story.say("Begin");
        await answer(story, (await requests(story, 1))[0]!, allow());
      });
      assert.deepEqual(
        story
          .all("permission.asked")
          .map(({ agentId, action, rules, detail }) => [agentId, action, rules, detail]),
        [
          [
            story.agent("The job").agentId,
            `connect to ${host}`,
            [`WebFetch(domain:${host})`],
            `${host}, for the command:\n${INSTALL}`,
          ],
        ],
      );
      assert.match(toldTo(story, "The job")[0]!, /added 1 package[^]*\.\.x$/);
      assert.deepEqual(readdirSync(join(env.HOME, ".npm")), ["kept"]);
    });

    it("ends `npm install left-pad` with the cause when there is nobody to ask", async () => {
      const env = npmUser(`registry=${await registry()}`);
      const story = await Story.run("Begin", job(bash(INSTALL)), { cwd: project(), env });
      assert.match(
        toldTo(story, "The job")[0]!,
        /E403[^]*blocked a connection to 127.0.0.1:\d+\. .*nobody to ask/,
      );
    });

    it("is reached through the user's proxy, for one command or the session, with the timeout on hold", async () => {
      const proxy = await proxyTo(await serve((_, response) => response.end("hello")));
      const get = "curl -fsS http://packages.test/";
      const work = job(bash(get, { timeout: 2500 }), bash(get), bash(get), bash(`${get} --proxytunnel`));
      const options = { cwd: repository(), env: { http_proxy: proxy.url, no_proxy: "127.0.0.1" } };
      const story = await Story.open(work, { ...options, interactive: true });
      await story.finish(async () => {
        await story.say("Begin");
        const [first] = await requests(story, 1);
        await delay(3000);
        await answer(story, first!, allow());
        await answer(story, (await requests(story, 2))[1]!, { decision: "deny", reason: "Not now." });
        await answer(story, (await requests(story, 3))[2]!, allow("session"));
      });
      const [once, denied, ...later] = toldTo(story, "The job");
      assert.deepEqual([once, ...later], ["hello", "hello", "hello"]);
      assert.match(denied!, /blocked a connection to packages.test\. The user denied .* Not now\./);
      assert.equal(story.all("permission.asked").length, 3);
      assert.equal(proxy.seen.length, 3);

      // Another session in the same process has not been given the host, and has nobody to ask.
      const other = await Story.run("Begin", job(bash(get)), options);
      assert.match(toldTo(other, "The job")[0]!, /nobody to ask.*--allow 'WebFetch\(domain:packages.test\)'/);
      assert.equal(proxy.seen.length, 3);
    });

    it("is refused by a deny rule even if a setting lists it, and in dontAsk mode", async () => {
      const proxy = await proxyTo(await serve((_, response) => response.end("hello")));
      const get = (name: string) => `curl -fsS http://${name}.test/`;
      const { told } = await afterCommands([get("a.listed"), get("b.listed"), get("other")], {
        cwd: repository(),
        env: { no_proxy: "127.0.0.1" },
        allow: ["Bash", "WebFetch"],
        deny: ["WebFetch(domain:b.listed.test)"],
        settings: { permissionMode: "dontAsk", sandboxDomains: ["*.listed.test"], proxy: proxy.url },
      });
      assert.equal(told[0], "hello");
      assert.match(told[1]!, /deny rule WebFetch\(domain:b.listed.test\)/);
      assert.match(told[2]!, /In dontAsk mode/);
      assert.equal(proxy.seen.length, 1);
    });

    it("gets a private registry's token only if a rule allows the file, behind the proxy in .npmrc", async () => {
      const proxy = await proxyTo(await registry("TOKEN"));
      const npmrc = `registry=http://npm.test/\nproxy=${proxy.url}\n//npm.test/:_authToken=TOKEN`;
      const options = { env: npmUser(npmrc), settings: { sandboxDomains: ["npm.test"] } };
      const hidden = await afterCommands(["cat $(echo ~)/.npmrc", INSTALL], { ...options, cwd: project() });
      assert.match(hidden.told[0]!, /registry=http:\/\/npm.test/);
      assert.doesNotMatch(hidden.told[0]!, /TOKEN/);
      assert.match(hidden.told[1]!, /E401[^]*a rule such as Read\(~\/.npmrc\)/);
      const shown = await afterCommands([INSTALL], { ...options, cwd: project(), allow: ["Read(~/.npmrc)"] });
      assert.match(shown.told[0]!, /\.\.x$/);
    });
  });

  describe("a dev server", () => {
    it("answers its agent's later commands and the user, beside another on its port, and ends with the agent", async () => {
      const [a, b, gate] = [randomUUID(), randomUUID(), folder()];
      const cwd = repository({ "server.js": SERVER });
      const rest = [bash(CALL), bash(`${CALL}; until [ -e ${gate}/go ]; do sleep 0.1; done`)];
      const roles = byPrompt({
        Begin: [calls("Agent", [isolated("Part a"), isolated("Part b")]), "Ready."],
        "Part a": [bash(`setsid node server.js ${a} &`), ...rest, "Done."],
        "Part b": [bash(`node server.js ${b}`, { run_in_background: true }), ...rest, "Done."],
      });
      const env = { PATH: `${process.env.PATH}:${gate}` };
      const story = await Story.open(roles, { cwd, env, settings: { maxCommands: 4 } });
      const urls: string[] = [];
      await story.finish(async () => {
        await story.say("Begin");
        const notices = () => story.all("notice").filter(({ text }) => text.includes("server on port 3000"));
        await until(() => notices().length === 2);
        for (const [name, mark] of Object.entries({ "Part a": a, "Part b": b })) {
          const { text } = notices().find(({ agentId }) => agentId === story.agent(name).agentId)!;
          urls.push(/http:\/\/127\.0\.0\.1:\d+$/.exec(text)![0]);
          assert.equal(await (await fetch(urls.at(-1)!)).text(), mark);
        }
        writeFiles(gate, { go: "" });
      });
      assert.deepEqual(toldTo(story, "Part a").slice(1), [a, a]);
      assert.deepEqual(toldTo(story, "Part b").slice(1), [b, b]);
      assert.deepEqual([a, b].map(isRunning), [false, false]);
      for (const url of urls) await assert.rejects(fetch(url));
    });

    it("can be stopped by a later command", async () => {
      const start = "node server.js up >/tmp/log 2>&1 & echo $! >/tmp/pid";
      const stop =
        "kill $(cat /tmp/pid); while curl -s localhost:3000 >/dev/null; do sleep 0.1; done; cat /tmp/log";
      const { told } = await afterCommands([start, CALL, stop], { cwd: repository({ "server.js": SERVER }) });
      assert.equal(told[1], "up");
      assert.match(told[2]!, /^(request\s*)+$/);
    });

    it("ends when Skein is killed, even if it left its process group", async () => {
      const mark = randomUUID();
      const script = `import { Namespaces } from "./src/platform/sandbox/namespaces.ts";
        const namespaces = await Namespaces.open(process.env);
        await namespaces.start("bash", ["-c", 'setsid bash -c "sleep 600; true" "$0" &', ${JSON.stringify(mark)}]);`;
      const host = spawnProcess(process.execPath, ["--import=tsx", "--input-type=module"], {
        cwd: projectRoot,
      });
      host.stdin.end(script);
      await until(() => isRunning(`true\0${mark}`)).finally(() => host.kill("SIGKILL"));
      await until(() => !isRunning(mark));
    });
  });

  it("gives each agent a /tmp of its own that lasts, in which Unix sockets work", async () => {
    const name = `/tmp/${randomUUID()}`;
    const socket = `socat UNIX-LISTEN:/tmp/s EXEC:"echo heard" & socat -u UNIX-CONNECT:/tmp/s,retry=200,interval=0.1 -`;
    const roles = byPrompt({
      Begin: [call("Agent", isolated("The job")), call("Agent", isolated("The other")), "Ready."],
      "The job": [bash(`echo kept > ${name}`), bash(`cat $(echo ${name})`), bash(socket), "Done."],
      "The other": [bash(`cat $(echo ${name})`), "Done."],
    });
    const story = await Story.run("Begin", roles, { cwd: repository() });
    assert.deepEqual(toldTo(story, "The job"), ["(no output)", "kept", "heard"]);
    assert.match(toldTo(story, "The other")[0]!, /No such file/);
    assert.equal(existsSync(name), false);
  });

  it("lets tools write their caches and settings, and keeps the user's as they were", async () => {
    const HOME = folder({ ".cargo/registry/crate": "warm ", ".config/tool/rc": "mine " });
    const places =
      "$CARGO_HOME/.package-cache $XDG_CONFIG_HOME/nextjs-nodejs/a $XDG_CACHE_HOME/pip/a $GOPATH/pkg/a";
    const fill = `for file in ${places}; do mkdir -p $(dirname $file) && echo -n "new " > $file; done`;
    const env = { HOME };
    const before = readdirSync(HOME, { recursive: true });
    const { told } = await afterCommands([fill, `cat $XDG_CONFIG_HOME/tool/rc ${places}`], {
      cwd: repository(),
      env,
    });
    assert.deepEqual(told, ["(no output)", "mine new new new new"]);
    assert.deepEqual(readdirSync(HOME, { recursive: true }), before);
  });

  it("hides credentials unless a rule allows them, Skein's home and process, and the user's sockets", async () => {
    const HOME = folder({
      ".ssh/id_ed25519": "SECRET",
      ".ssh/known_hosts": "HOSTS",
      ".aws/credentials": "SECRET",
      ".config/gh/hosts.yml": "SECRET",
      ".netrc": "SECRET",
      ".kube/config": "KUBE",
      ".skein/sessions/other/agent-1.jsonl": "SECRET",
      ".skein/worktrees/other/.env": "SECRET",
      ".skein/sockets/token": "SECRET",
    });
    let connections = 0;
    const server = createServer((socket) => (connections++, socket.destroy())).unref();
    await once(server.listen(join(HOME, "agent.sock")), "listening");
    const cwd = repository({
      "look.sh":
        "grep -rhs -e SECRET -e HOSTS -e KUBE ~/.ssh ~/.aws ~/.config ~/.netrc ~/.kube ~/.skein/{s*,*/other}",
      "processes.sh": "cat /proc/[0-9]*/cmdline | tr '\\0' ' '",
    });
    const { told } = await afterCommands(
      ["bash look.sh; true", "sh processes.sh", "socat -u UNIX-CONNECT:$HOME/agent.sock -"],
      {
        cwd,
        env: { HOME, SKEIN_HOME: join(HOME, ".skein") },
        allow: ["Read(~/.kube/**)", "Read(~/.ssh/known_hosts)"],
      },
    );
    server.close();
    assert.equal(told[0], "HOSTS\nKUBE");
    assert.match(told[1]!, /processes.sh/);
    assert.doesNotMatch(told[1]!, /mocha/);
    assert.match(told[2]!, /Exit code 1$/);
    assert.equal(connections, 0);
  });

  it("tells its rules in the first message, to a fork, and on entering a worktree", async () => {
    const roles = byPrompt({
      "The fork": ["Done."],
      "The job": ["Done."],
      Begin: [
        call("Agent", isolated("The job")),
        call("Agent", { ...spawn("The fork", { isolation: "worktree" }), subagent_type: undefined }),
        call("EnterWorktree", {}),
        "Ready.",
        "Ready.",
      ],
    });
    const story = await Story.run("Begin", roles, { cwd: repository() });
    const RULES =
      /Bash commands run in a sandbox.*private \/tmp.*read-only.*localhost.*hidden.*new host.*dangerouslyDisableSandbox/;
    const sent = story.api.requests.map(({ body }) => body);
    const newest = sent.map(({ messages }) => JSON.stringify(messages.at(-1)));
    assert.doesNotMatch(story.lastOf("Begin").firstText, RULES);
    assert.match(story.lastOf("The job").firstText, RULES);
    assert.ok(newest.some((text) => text.includes("The fork") && RULES.test(text)));
    assert.ok(story.api.requests.some((request) => request.calls.some(({ text }) => RULES.test(text ?? ""))));
    assert.doesNotMatch(JSON.stringify(sent.map(({ system, tools }) => [system, tools])), /run in a sandbox/);
  });

  it("with sandboxCheckout, runs commands in the checkout with no prompt, but writes no git or settings file", async () => {
    const cwd = repository({
      "build.sh": "echo built > out.txt",
      "meddle.sh":
        "git add -A; git branch other; mv .git old; mkdir -p .claude; echo {} > .claude/settings.json",
    });
    const state = () => [git(cwd, "branch"), readFileSync(join(cwd, ".git/index"))];
    const before = state();
    const work = byPrompt({ Begin: [bash("sh build.sh"), bash("sh meddle.sh"), "Done."] });
    const story = await Story.run("Begin", work, { cwd, settings: { sandboxCheckout: true } });
    assert.deepEqual(story.all("permission.asked"), []);
    assert.match(story.lastOf("Begin").firstText, /run in a sandbox.*not to \.git/);
    assert.match(toldTo(story, "Begin")[1]!, /The sandbox may have blocked this/);
    assert.deepEqual(state(), before);
    assert.equal(git(cwd, "status", "--porcelain"), "?? out.txt");
  });
});
