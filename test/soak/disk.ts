/** The state of the disk, which all of a host's threads share. */
import { getEnvironmentData, isMainThread, setEnvironmentData } from "node:worker_threads";

if (isMainThread && !getEnvironmentData("disk")) setEnvironmentData("disk", new SharedArrayBuffer(12));

export const disk = new Int32Array(getEnvironmentData("disk") as SharedArrayBuffer);
/** Writes that are still to be refused. */
export const TO_REFUSE = 0;
export const REFUSED = 1;
/** The process is killed at the write that brings this to zero. */
export const FUSE = 2;
