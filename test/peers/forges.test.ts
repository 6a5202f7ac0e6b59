// `skein pr` with the real gh and glab. All their traffic goes through a proxy that leads only to a loopback server.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { user } from "../support/cli.js";
import { landingProject } from "../support/landing.js";
import { commit, withRemote } from "../support/pull-requests.js";
import { git, writeFiles } from "../support/scratch.js";
import { HOSTS, startForge, TOKEN } from "./forge-server.js";

const VERSIONS = { gh: "2.102.0", glab: "1.91.0" };
const PREFIX = join(homedir(), ".cache", "skein", "peers", `forges-gh${VERSIONS.gh}-glab${VERSIONS.glab}`);
const QUIET = {
  ...{ GH_NO_UPDATE_NOTIFIER: "1", GH_TELEMETRY: "false", DO_NOT_TRACK: "1" },
  ...{ GLAB_CHECK_UPDATE: "false", GLAB_SEND_TELEMETRY: "false" },
};
const TITLE = '--web "$(touch x)" ünï';

describe("skein pr, with the forges' own programs", () => {
  before(function () {
    this.timeout(600_000);
    if (existsSync(join(PREFIX, "bin", "glab"))) return;
    const packages = Object.entries(VERSIONS).map((pin) => pin.join("="));
    execFileSync("micromamba", ["create", "-q", "-y", "-p", PREFIX, "-c", "conda-forge", ...packages]);
  });

  /** A user whose `origin` is team/app on a host, and who has one agent's work to offer. */
  async function project(host: string, login: Record<string, string>) {
    const [forge, me] = [await startForge(), user()];
    const remote = withRemote(me.cwd, join(forge.root, "team", "app.git"));
    git(me.cwd, "remote", "set-url", "origin", `https://${host}/team/app.git`);
    Object.assign(me.env, forge.env, QUIET, login, { PATH: join(PREFIX, "bin") + delimiter + me.env.PATH });
    const { branch } = await landingProject(me.cwd, me.home);
    const work = await branch("work", (path) => commit(path, "Add a greeting", { "hello.txt": "hello\n" }));
    async function pr(...flags: string[]) {
      const { code, json, stderr } = await me.skein(
        "pr",
        work,
        "--json",
        "--check",
        "grep hello hello.txt",
        ...flags,
      );
      assert.equal(code, 0, stderr + JSON.stringify(json));
      return json[0].pullRequest;
    }
    return { forge, me, remote, pr };
  }

  const forges = [
    {
      program: "gh",
      host: HOSTS.github,
      login: (host: string, token = TOKEN) => ({ GH_HOST: host, GH_ENTERPRISE_TOKEN: token }),
      saved: { ".config/gh/hosts.yml": `${HOSTS.unnamed}:\n  user: ada\n  oauth_token: ${TOKEN}\n` },
      first: "pull/1",
      page: "compare/main...add-a-greeting?expand=1",
    },
    {
      program: "glab",
      host: HOSTS.gitlab,
      login: (host: string, token = TOKEN) => ({ GITLAB_HOST: host, GITLAB_TOKEN: token }),
      saved: { ".config/glab-cli/config.yml": `hosts:\n  ${HOSTS.unnamed}:\n    token: ${TOKEN}\n` },
      first: "-/merge_requests/1",
      page: "-/merge_requests/new?merge_request%5Bsource_branch%5D=add-a-greeting&merge_request%5Btarget_branch%5D=main",
    },
  ];
  for (const { program, host, login, saved, first, page } of forges) {
    it(`${program} opens a draft whose text has the summary and the check, exactly as written`, async () => {
      const { forge, remote, pr } = await project(host, login(host));
      const result = await pr(
        `--title=${TITLE}`,
        "--body=Says `hello`.\n\n- $HOME",
        "--to-branch=ada/hello",
        "--draft",
      );
      assert.deepEqual([result.problem, result.url], [undefined, `https://${host}/team/app/${first}`]);
      const [{ title, body, ...where }] = forge.opened as [any];
      assert.deepEqual(where, { repository: "team/app", base: "main", head: "ada/hello", draft: true });
      assert.deepEqual([title.replace("Draft: ", ""), body.trim()], [TITLE, result.body.trim()]);
      assert.match(body, /Says `hello`\.\n\n- \$HOME[^]*passed[^]*grep hello hello\.txt/);
      assert.equal(git(remote, "show", "ada/hello:hello.txt"), "hello");
    });

    it(`${program} opens one from the user's fork`, async () => {
      const { forge, me, remote, pr } = await project(host, login(host));
      const fork = join(forge.root, "ada", "app.git");
      git(me.cwd, "clone", "-q", "--bare", remote, fork);
      git(me.cwd, "remote", "add", "mine", `https://${host}/ada/app.git`);
      git(me.cwd, "config", "remote.pushDefault", "mine");
      const result = await pr();
      assert.deepEqual([result.problem, result.url], [undefined, `https://${host}/team/app/${first}`]);
      assert.deepEqual(
        [fork, remote].map((dir) => git(dir, "branch", "--list", "add-a-greeting").trim()),
        ["add-a-greeting", ""],
      );
    });

    for (const by of ["the environment", "its saved login"])
      it(`${program} is found by ${by}, on a host whose name does not say which forge it is`, async () => {
        const { me, pr } = await project(HOSTS.unnamed, by === "the environment" ? login(HOSTS.unnamed) : {});
        if (by === "its saved login") {
          writeFiles(me.home, saved);
          for (const path of Object.keys(saved)) chmodSync(join(me.home, path), 0o600);
        }
        const result = await pr();
        assert.deepEqual(
          [result.problem, result.url],
          [undefined, `https://${HOSTS.unnamed}/team/app/${first}`],
        );
      });

    it(`${program} sends its token to no host that it is not signed in to`, async () => {
      const { forge, pr } = await project(HOSTS.unnamed, login(host));
      assert.match((await pr()).problem, /gh is not signed in to code\.test\. glab is not signed in/);
      assert.deepEqual(
        forge.signed.filter((line) => line.startsWith(HOSTS.unnamed)),
        [],
      );
    });

    it(`${program} with an expired login leaves the branch pushed, and Skein gives the page`, async () => {
      const { remote, pr } = await project(host, login(host, "expired"));
      const { isOpen, problem, url } = await pr();
      assert.deepEqual([isOpen, url], [false, `https://${host}/team/app/${page}`]);
      assert.match(problem, new RegExp(`^${program} failed: .*401`));
      assert.equal(git(remote, "log", "-1", "--format=%s", "add-a-greeting"), "Add a greeting");
    });
  }
});
