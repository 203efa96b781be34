// Loaded before the program. It kills the process just before the nth call that changes a file or a folder.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

let left = Number(process.env.KILL_AT);

function count(holder, name, changes = () => true) {
  const original = holder[name];
  holder[name] = function (...parameters) {
    if (changes(...parameters) && left-- === 0) process.kill(process.pid, "SIGKILL");
    return original.apply(this, parameters);
  };
}

count(fs.promises, "rename");
count(fs.promises, "mkdir", (path) => !fs.existsSync(path));
count(fs, "openSync", (path, flags) => flags !== "r" && !fs.existsSync(path));
count(fs, "writeSync", (descriptor) => descriptor > 2);
syncBuiltinESMExports();
