// Times the ledger's commands on a large ledger, and measures the memory that its export and check take.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import { decodeEnvelope } from "../dist/evidence/envelope.js";
import { receiptIdOf } from "../dist/evidence/statement.js";
import { Ledgers } from "../dist/host/ledger/ledgers.js";
import { copier, fill } from "../test/support/fill.js";

const { receipts, sample } = new Command("node bench/ledger.js")
  .option("--receipts <n>", "how many the ledger gets", Number, 1e6)
  .option("--sample <percent>", "how many of them verify replays", "100")
  .parse()
  .opts();

const MOST_MIB = 512;
const home = mkdtempSync(join(tmpdir(), "tallystick-bench-"));
process.on("exit", () => rmSync(home, { recursive: true }));
const local = (path) => fileURLToPath(new URL(path, import.meta.url));
const REPORT_PEAK = `data:text/javascript,import {writeSync} from "node:fs"; process.on("exit", () => writeSync(3, String(process.resourceUsage().maxRSS)))`;

function call(...args) {
  const startedMs = performance.now();
  const { status, output } = spawnSync(
    process.execPath,
    ["--import", REPORT_PEAK, local("../bin/tallystick.js"), ...args],
    {
      env: { ...process.env, TALLYSTICK_HOME: home },
      stdio: ["ignore", "ignore", "pipe", "pipe"],
    },
  );
  if (status !== 0) throw new Error(`${args.join(" ")} gave ${status}: ${output[2]}`);
  return { ms: performance.now() - startedMs, mib: Number(output[3]) / 1024 };
}

async function median(measure, rounds) {
  const times = [];
  for (let round = 0; round < rounds; round++) times.push(await measure(round));
  return Number(times.sort((a, b) => a - b)[rounds >> 1].toFixed(1));
}

/** The commands include their start-up, so what a size costs is the difference between two of these. */
async function latencies() {
  const [ledgers, copy] = [new Ledgers(home), await copier(home)];
  const append = async () => {
    const startedMs = performance.now();
    await ledgers.append(copy);
    return performance.now() - startedMs;
  };
  const command = (...args) => median(() => call("ledger", ...args).ms, 9);
  return {
    receipts: ledgers.read(ledgers.choose(), ({ size }) => size),
    appendMs: await median(append, 9),
    showMs: await command("show", firstId, "--json"),
    checkpointMs: await command("checkpoint"),
    listMs: await command("list", "--limit", "10"),
  };
}

call(
  "run",
  "Hello",
  "--model",
  local("../test/fixtures/llama3"),
  "--max-tokens",
  "2",
  "--receipt",
  join(home, "first"),
);
// The oldest receipt is the last that a search by id reaches.
const firstId = Buffer.from(receiptIdOf(decodeEnvelope(readFileSync(join(home, "first"))).payload)).toString("hex");
console.log(JSON.stringify(await latencies()));
await fill(home, receipts);
console.log(JSON.stringify(await latencies()));

const exported = join(home, "export");
for (const args of [
  ["ledger", "export", "--out", exported],
  ["ledger", "check"],
  ["verify", exported, "--json", "--sample", sample],
]) {
  const { ms, mib } = call(...args);
  const command = args.slice(0, args[0] === "verify" ? 1 : 2).join(" ");
  console.log(
    JSON.stringify({
      command,
      exportMB: Math.round(statSync(exported).size / 1e6),
      seconds: Math.round(ms / 100) / 10,
      peakMiB: Math.round(mib),
    }),
  );
  if (mib > MOST_MIB) throw new Error(`${command} took more than ${MOST_MIB} MiB`);
}
