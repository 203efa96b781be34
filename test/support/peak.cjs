// Loaded into a command, to report its peak memory. The system call for that also counts the parent's.
const { readFileSync, writeSync } = require("node:fs");

if (require("node:worker_threads").isMainThread) {
  process.on("exit", () => writeSync(2, `${/^VmHWM:.*$/m.exec(readFileSync("/proc/self/status", "utf8"))}\n`));
}
