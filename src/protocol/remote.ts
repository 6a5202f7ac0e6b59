export type RemoteEvent = { type: "remote.attached"; agentId: string; remoteId: string };
