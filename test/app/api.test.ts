import assert from "node:assert/strict";
import * as api from "../../src/app/index.js";

const RELEASED = `
  Git MissingKey SessionInUse UnreadableFile UsageError changesBetween checkPermission coldCacheCost
  compareBranches compareCheckpoint createAgentFile demoOptions emptyTree fileAt foldTree homesOf landBranches
  listDefinitions listSessions loadDemo openSetup openWorktreeStore probeEndpoint pruneSessions readEvents
  resumeSession settingsJsonSchema startSession suggestCheck trustFolder undoLanding`;

describe("the package's API", () => {
  it("still exports every name that has been released", () => {
    const names = RELEASED.trim().split(/\s+/);
    assert.deepEqual(
      names.filter((name) => !(name in api)),
      [],
    );
  });
});
