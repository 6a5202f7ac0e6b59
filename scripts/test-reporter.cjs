// Mocha's own report, and a tally in a file for scripts/test.js to add up.
const { writeFileSync } = require("node:fs");
const { reporters } = require("mocha");

module.exports = class extends reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    const skipped = [];
    runner.on("pending", (test) => skipped.push(test.fullTitle()));
    runner.once("end", () => {
      const { passes: passed, failures: failed } = runner.stats;
      writeFileSync(options.reporterOption.tally, JSON.stringify({ passed, failed, skipped }));
    });
  }
};
