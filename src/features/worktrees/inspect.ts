import type { WorktreeRecord } from "./records.js";
import { WorktreeStore } from "./store.js";

export const commitWork = (store: WorktreeStore, record: WorktreeRecord) => store.workshop.commit(record);
export const advanceBranch = (store: WorktreeStore, record: WorktreeRecord, next: string) =>
  store.workshop.advance(record, next);
