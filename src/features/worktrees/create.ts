import type { WorktreeRecord } from "./records.js";
import { WorktreeStore } from "./store.js";

export const createWorktree = (store: WorktreeStore, record: WorktreeRecord, tip: string) =>
  store.workshop.make(record, tip);
export const markReady = (store: WorktreeStore, record: WorktreeRecord) => store.workshop.finish(record);
