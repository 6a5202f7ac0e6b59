/** Loaded with `--import` into every thread of the engine's process. It breaks Node's writes from below. */
import childProcess from "node:child_process";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { disk, FUSE, REFUSED, TO_REFUSE } from "./disk.js";

type Call = (...args: any[]) => any;

const noSpace = () => Object.assign(new Error("ENOSPC: no space left on device, write"), { code: "ENOSPC" });
const countDown = (counter: number) => (Atomics.load(disk, counter) > 0 ? Atomics.sub(disk, counter, 1) : 0);

function burnFuse() {
  if (countDown(FUSE) === 1) process.kill(process.pid, "SIGKILL");
}

function isRefused() {
  burnFuse();
  if (countDown(TO_REFUSE) <= 0) return false;
  Atomics.add(disk, REFUSED, 1);
  return true;
}

function wrap(owner: any, name: string, around: (real: Call, ...args: any[]) => unknown) {
  const real = owner[name];
  owner[name] = function (this: unknown, ...args: unknown[]) {
    return around(real.bind(this), ...args);
  };
}

const refuse = (real: Call, ...args: unknown[]) => (isRefused() ? Promise.reject(noSpace()) : real(...args));

const handle = await fs.promises.open(process.execPath);
const handles = Object.getPrototypeOf(handle);
await handle.close();

// As on a real disk, the first part of a refused write gets through.
wrap(handles, "write", async (write, bytes, offset, length, position) => {
  if (!isRefused()) return write(bytes, offset, length, position);
  if (typeof length === "number") await write(bytes, offset, length >> 1, position);
  throw noSpace();
});
wrap(fs.promises, "writeFile", async (writeFile, path, content, options) => {
  if (!isRefused()) return writeFile(path, content, options);
  await writeFile(path, "", options);
  throw noSpace();
});
for (const name of ["writeFile", "datasync"]) wrap(handles, name, refuse);
wrap(fs.promises, "copyFile", refuse);
wrap(fs.promises, "mkdir", (mkdir, path, options) =>
  fs.existsSync(path) ? mkdir(path, options) : refuse(mkdir, path, options),
);
wrap(fs, "write", (write, ...args) =>
  isRefused() ? process.nextTick(args.at(-1), noSpace()) : write(...args),
);
for (const name of ["rename", "rm"]) wrap(fs.promises, name, (real, ...args) => (burnFuse(), real(...args)));

// Git meets the full disk as a limit of no bytes on each file that it writes.
wrap(childProcess, "spawn", (spawn, file, args, options) =>
  file === "git" && isRefused()
    ? spawn("sh", ["-c", 'trap "" XFSZ; ulimit -f 0; exec git "$@"', "git", ...args], options)
    : spawn(file, args, options),
);
syncBuiltinESMExports();
