import { addressOf } from "../../kernel/permissions/rule-matching.js";
import type { Gate } from "../../kernel/permissions/gate.js";
import { sharedController } from "../../platform/async.js";

/** What one command has asked for. An answer holds for all its connections to that address. */
export interface CommandConnections {
  /** Whether one of its connections waits for the user. */
  isWaiting: () => boolean;
  /** What the gate said of each address that it refused. */
  refusals: string[];
  /** Nothing of the command is left, so its requests are withdrawn. */
  end(): void;
}

interface Asker {
  command: string;
  answers: Map<string, Promise<boolean>>;
  refusals: string[];
  stop: AbortController;
  onWait?: () => void;
}

/**
 * Takes the connections of one agent's sandboxed commands to the gate. The commands share a proxy, so a connection
 * is counted as that of the newest one still running, and all of them wait while the user is asked.
 */
export class ConnectionRequests {
  private readonly askers: Asker[] = [];
  private waiting = 0;

  constructor(
    private readonly agentId: string,
    private readonly gate: Pick<Gate, "authorize">,
  ) {
    this.begin("(a process that an earlier command left running)");
  }

  begin(command: string, onWait?: () => void): CommandConnections {
    const asker: Asker = { command, onWait, answers: new Map(), refusals: [], stop: sharedController() };
    this.askers.push(asker);
    return {
      isWaiting: () => this.waiting > 0,
      refusals: asker.refusals,
      end: () => {
        asker.stop.abort();
        if (this.askers.includes(asker)) this.askers.splice(this.askers.indexOf(asker), 1);
      },
    };
  }

  /** With `isListed` it needs no request, but deny and ask rules still hold. */
  allows(host: string, port: number, isListed: boolean): Promise<boolean> {
    const asker = this.askers.at(-1);
    if (!asker) return Promise.resolve(false);
    const key = `${host}:${port}`;
    const answer = asker.answers.get(key) ?? this.ask(asker, host, port, isListed);
    asker.answers.set(key, answer);
    return answer;
  }

  close(): void {
    for (const { stop } of this.askers.splice(0)) stop.abort();
  }

  private async ask(asker: Asker, host: string, port: number, isListed: boolean): Promise<boolean> {
    let isAsked = false;
    const onAsk = (): void => {
      isAsked = true;
      this.waiting++;
      for (const { onWait } of this.askers) onWait?.();
    };
    const address = addressOf(host, port);
    const permission = await this.gate
      .authorize(
        {
          agentId: this.agentId,
          tool: "Bash",
          accesses: [{ kind: "connect", host, port }],
          preview: `${address}, for the command:\n${asker.command}`,
          advice: isListed
            ? { decision: "allow", reason: "The sandboxDomains setting names it." }
            : undefined,
        },
        asker.stop.signal,
        onAsk,
      )
      .catch(() => undefined);
    if (isAsked) this.waiting--;
    // Rules can change, so what they allowed is decided again for the next connection.
    else if (permission?.allowed) asker.answers.delete(`${host}:${port}`);
    if (permission?.allowed === false)
      asker.refusals.push(`The sandbox blocked a connection to ${address}. ${permission.reason}`);
    return permission?.allowed === true;
  }
}
