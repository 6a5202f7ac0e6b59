import type { Socket } from "node:net";
import type { Environment } from "../environment.js";

/** The entries are paths, not patterns. Where two overlap, the deeper path wins. */
export interface FilePolicy {
  allowWrite: string[];
  denyWrite: string[];
  denyRead: string[];
  /** What stays readable although it is inside a hidden folder, such as /tmp or Skein's home. */
  allowRead: string[];
}

/** Describes one command's view of the file system. */
export interface FileView extends FilePolicy {
  /** Files and folders that look empty. */
  hidden: string[];
  /** Files that are shown with other content: a registry's address without its token. */
  redacted: { path: string; text: string }[];
}

export interface ConfinementOptions {
  env: Environment;
  home: string;
  /** The path of the user's npm settings. */
  npmrc?: string;
  /** The agent's own folder on the host. Its commands can write only to the parts that are given to them. */
  folder: string;
  /** A command has connected to the proxy, and must send `token` if there is one. */
  onProxyConnection(socket: Socket, token?: string): void;
  /** A command has connected to one of the `forwarded` addresses. */
  onForwardedConnection(socket: Socket, address: Address): void;
  /** A command has begun to listen on `port`, which the user can open at `url`. */
  onServer(port: number, url: string): void;
}

export interface Address {
  host: string;
  port: number;
}

export interface ConfinedCommand {
  script: string;
  cwd: string;
  files: FileView;
  /** The servers on the user's own loopback that the command may ask to reach, such as a registry. */
  forwarded: Address[];
}

/** One agent's sandbox, from its first command until it ends. Linux and macOS each implement this. */
export interface Confinement {
  /** The variables that lead tools to the proxy, the temporary folder and the caches. */
  variables: Record<string, string>;
  /** A Bash command that runs the script in the sandbox. */
  wrap(command: ConfinedCommand): Promise<string>;
  isAlive(): boolean;
  close(): Promise<void>;
}
