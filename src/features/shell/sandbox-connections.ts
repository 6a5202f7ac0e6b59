import type { Gate } from "../../kernel/permissions/gate.js";
import { addressOf } from "../../kernel/permissions/rule-matching.js";
import { sharedController } from "../../platform/async.js";
import type { Address } from "../../platform/sandbox/confinement.js";

/** One command's network connections. A decision on an address covers all of the command's connections to it. */
export interface CommandConnections {
  /** Whether one of its connections waits for the user. */
  isWaiting: () => boolean;
  /** A message for each address that the gate refused, with its reason. */
  refusals: string[];
  /** Withdraws the command's requests. Call it when its last process has ended. */
  end(): void;
}

interface RunningCommand {
  command: string;
  answers: Map<string, Promise<boolean>>;
  refusals: string[];
  stop: AbortController;
  onWait?: () => void;
}

/**
 * Asks the gate about the connections of one agent's sandboxed commands. The commands share a proxy, so each connection
 * is attributed to the newest running command, and all of them count as waiting while the user is asked.
 */
export class ConnectionRequests {
  /** The hosts that the user accepted with an external agent. */
  programHosts: string[] = [];
  private readonly commands: RunningCommand[] = [];
  private waiting = 0;

  constructor(
    private readonly agentId: string,
    private readonly gate: Pick<Gate, "authorize">,
  ) {
    this.begin("(a process that an earlier command left running)");
  }

  begin(command: string, onWait?: () => void): CommandConnections {
    const running: RunningCommand = {
      command,
      onWait,
      answers: new Map(),
      refusals: [],
      stop: sharedController(),
    };
    this.commands.push(running);
    return {
      isWaiting: () => this.waiting > 0,
      refusals: running.refusals,
      end: () => {
        running.stop.abort();
        if (this.commands.includes(running)) this.commands.splice(this.commands.indexOf(running), 1);
      },
    };
  }

  /** `isListed` means that sandboxDomains has the address, so it needs no prompt. Deny and ask rules still apply. */
  allows({ host, port }: Address, isListed: boolean, tool = "Bash"): Promise<boolean> {
    const running = this.commands.at(-1);
    if (!running) return Promise.resolve(false);
    const key = `${host}:${port}`;
    const answer = running.answers.get(key) ?? this.ask(running, { host, port }, isListed, tool);
    running.answers.set(key, answer);
    return answer;
  }

  close(): void {
    for (const { stop } of this.commands.splice(0)) stop.abort();
  }

  private async ask(
    running: RunningCommand,
    { host, port }: Address,
    isListed: boolean,
    tool: string,
  ): Promise<boolean> {
    let isAsked = false;
    const onAsk = (): void => {
      isAsked = true;
      this.waiting++;
      for (const { onWait } of this.commands) onWait?.();
    };
    const address = addressOf(host, port);
    const request: Parameters<Gate["authorize"]>[0] = {
      agentId: this.agentId,
      tool,
      accesses: [{ kind: "connect", host, port }],
      preview: `${address}, for the command:\n${running.command}`,
      advice: isListed ? { decision: "allow", reason: "The sandboxDomains setting names it." } : undefined,
    };
    const permission = await this.gate.authorize(request, running.stop.signal, onAsk).catch(() => undefined);
    if (isAsked) this.waiting--;
    // Rules can change, so what they allowed is decided again for the next connection.
    else if (permission?.allowed) running.answers.delete(`${host}:${port}`);
    if (permission?.allowed === false)
      running.refusals.push(`The sandbox blocked a connection to ${address}. ${permission.reason}`);
    return permission?.allowed === true;
  }
}
