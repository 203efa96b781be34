#!/usr/bin/env node
import("../dist/program/main.js").catch((error) => {
  console.error(`tallystick: cannot start: ${error.message}\nIn a checkout, run "npm ci" first.`);
  process.exitCode = 2;
});
