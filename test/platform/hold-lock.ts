// A process that takes the lock at the given path, and holds it until it is killed.
import { lock } from "../../src/platform/storage/lock.js";

await lock(process.argv[2]!);
console.log("held");
process.stdin.resume();
