// A loopback server with git's smart HTTP, and the parts of GitHub's and GitLab's APIs that open a pull request.
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { folder } from "../support/scratch.js";
import { listen, proxyTo } from "../support/servers.js";

export const TOKEN = "the-forge-token";
/** Reserved names, which only this test's proxy leads anywhere. The last does not say which forge it is. */
export const HOSTS = { github: "github.test", gitlab: "gitlab.test", unnamed: "code.test" };

interface Opened {
  repository: string;
  base: string;
  head: string;
  title: string;
  body: string;
  draft: boolean;
}

type Answer = [status: number, body: unknown];

export async function startForge() {
  const root = folder();
  const [key, cert] = [join(root, "key.pem"), join(root, "cert.pem")];
  const names = Object.values(HOSTS).map((host) => `DNS:${host}`);
  const flags = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=forge";
  const files = ["-keyout", key, "-out", cert, "-addext", `subjectAltName=${names.join()}`];
  execFileSync("openssl", [...flags.split(" "), ...files], { stdio: "ignore" });
  const opened: Opened[] = [];
  /** The API requests that carried a token, as `HOST METHOD PATH`. */
  const signed: string[] = [];

  const hasBranch = (repository: string, branch: string) =>
    spawnSync("git", ["-C", join(root, `${repository}.git`), "rev-parse", "--verify", `refs/heads/${branch}`])
      .status === 0;

  function github(host: string, { query, variables = {} }: any): Answer {
    if (query.includes("createPullRequest")) {
      const {
        repositoryId: repository,
        baseRefName: base,
        headRefName: head,
        title,
        body,
        draft,
      } = variables.input;
      const [branch, owner] = head.split(":").reverse();
      if (
        !hasBranch(repository, base) ||
        !hasBranch(owner ? repository.replace(/^\w+/, owner) : repository, branch)
      )
        return [200, { errors: [{ type: "UNPROCESSABLE", message: "Head ref must be a branch" }] }];
      const url = `https://${host}/${repository}/pull/${opened.push({ repository, base, head, title, body, draft: !!draft })}`;
      return [200, { data: { createPullRequest: { pullRequest: { id: "pr", url } } } }];
    }
    if (query.includes("viewer{") || query.includes("viewer {"))
      return [200, { data: { viewer: { login: "ada" } } }];
    // gh asks which fields this version of the server has.
    const types = [...query.matchAll(/(\w+): __type/g)].map(([, type]) => [type, { fields: [] }]);
    if (types.length > 0) return [200, { data: Object.fromEntries(types) }];
    const { owner, name = variables.repo } = variables;
    const repository = {
      ...{ id: `${owner}/${name}`, name, owner: { login: owner }, viewerPermission: "WRITE" },
      defaultBranchRef: { name: "main" },
    };
    if (query.includes("pullRequests("))
      return [200, { data: { repository: { pullRequests: { nodes: [] } } } }];
    return [200, { data: { repository } }];
  }

  const projects = ["team/app", "ada/app"];
  function gitlab(host: string, method: string, path: string, input: any): Answer {
    if (path === "/user") return [200, { id: 1, username: "ada" }];
    const [, named = "", rest] = /^\/projects\/([^/]+)(.*)$/.exec(path) ?? [];
    const source = projects[Number(named) - 1] ?? decodeURIComponent(named);
    const web_url = `https://${host}/${source}`;
    if (rest === "" && projects.includes(source)) {
      const [namespace, name] = source.split("/");
      const project = {
        id: projects.indexOf(source) + 1,
        name,
        path: name,
        path_with_namespace: source,
        web_url,
      };
      const settings = {
        default_branch: "main",
        merge_requests_enabled: true,
        http_url_to_repo: `${web_url}.git`,
      };
      return [200, { ...project, ...settings, namespace: { path: namespace, full_path: namespace } }];
    }
    if (rest !== "/merge_requests" || method !== "POST") return [404, { message: "404 Not Found" }];
    const { source_branch: head, target_branch: base, title, description: body } = input;
    const repository = projects[input.target_project_id - 1] ?? source;
    if (!hasBranch(source, head) || !hasBranch(repository, base)) return [400, { message: "No such branch" }];
    const iid = opened.push({ repository, base, head, title, body, draft: title.startsWith("Draft: ") });
    const url = `https://${host}/${repository}/-/merge_requests/${iid}`;
    return [201, { id: iid, iid, title, state: "opened", source_branch: head, web_url: url }];
  }

  function serveGit(request: IncomingMessage, response: ServerResponse, url: URL, input: Buffer) {
    const env = {
      ...{ PATH: process.env.PATH, GIT_PROJECT_ROOT: root, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "ada" },
      ...{ REQUEST_METHOD: request.method, PATH_INFO: url.pathname, QUERY_STRING: url.search.slice(1) },
      CONTENT_TYPE: request.headers["content-type"],
    };
    const { stdout } = spawnSync("git", ["http-backend"], { env, input });
    const end = stdout.indexOf("\r\n\r\n");
    const headers = stdout.toString("utf8", 0, end).split("\r\n");
    response
      .writeHead(200, Object.fromEntries(headers.map((line) => line.split(": "))))
      .end(stdout.subarray(end + 4));
  }

  const server = createServer(
    { key: readFileSync(key), cert: readFileSync(cert) },
    async (request, response) => {
      const { method = "", headers } = request;
      const url = new URL(request.url!, `https://${headers.host}`);
      const input = await buffer(request);
      if (url.pathname.includes(".git/")) return serveGit(request, response, url, input);
      const token = String(headers["private-token"] ?? headers.authorization ?? "");
      if (token) signed.push(`${url.host} ${method} ${url.pathname}`);
      const json = input.length > 0 ? JSON.parse(input.toString()) : {};
      let answer: Answer = [200, {}];
      if (!token.endsWith(TOKEN)) answer = [401, { message: "Bad credentials" }];
      else if (url.pathname === "/api/graphql") answer = github(url.host, json);
      else if (url.pathname.startsWith("/api/v4/"))
        answer = gitlab(url.host, method, url.pathname.slice(7), json);
      response.writeHead(answer[0], { "content-type": "application/json" }).end(JSON.stringify(answer[1]));
    },
  );
  const proxy = await proxyTo(`https://127.0.0.1:${await listen(server)}`);
  const env = {
    ...{ HTTPS_PROXY: proxy.url, https_proxy: proxy.url, HTTP_PROXY: proxy.url, http_proxy: proxy.url },
    ...{ SSL_CERT_FILE: cert, GIT_SSL_CAINFO: cert },
  };
  return { root, opened, signed, env, proxy };
}
