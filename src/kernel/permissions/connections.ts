/** How `WebFetch(domain:HOST)` and `WebFetch(domain:HOST:PORT)` rules apply to a sandboxed command's connections. */

import type { ActiveRule } from "./rulebook.js";
import { grantsHost, matchesHost } from "./wildcards.js";

/** `host` is spelled as in a URL. */
export function isThisMachine(host: string): boolean {
  return /^((.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/.test(host);
}

/** The host, with its port unless that is the web's usual one. */
export function addressOf(host: string, port?: number): string {
  const isUsual = port === undefined || ((port === 80 || port === 443) && !isThisMachine(host));
  return isUsual ? host : `${host}:${port}`;
}

/** A bare `WebFetch` rule is about the tool. Each port of the user's own machine is allowed separately. */
export function coversConnection({ tool, pattern, effect }: ActiveRule, host: string, port: number): boolean {
  if (tool !== "WebFetch" || pattern === undefined) return false;
  const [, name = pattern, onlyPort] = /^(.+):(\d+)$/.exec(pattern) ?? [];
  const isNamed = (effect === "allow" ? grantsHost : matchesHost)(name, host);
  if (onlyPort !== undefined) return Number(onlyPort) === port && isNamed;
  return isNamed && (effect !== "allow" || !isThisMachine(host));
}
