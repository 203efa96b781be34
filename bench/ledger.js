// Times the ledger's commands on a large ledger, and measures the memory that its export and check take.
import { readFileSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { decodeEnvelope } from "../dist/evidence/envelope.js";
import { receiptIdOf } from "../dist/evidence/statement.js";
import { Ledgers } from "../dist/host/ledger/ledgers.js";
import { copier, fill } from "../test/support/fill.js";
import { call, home, medians, path, peakOf, report, suite, timed } from "./support.js";

const { receipts, sample } = suite("ledger")
  .option("--receipts <n>", "how many the ledger gets, of a tiny model", Number, 1e6)
  .option("--sample <percent>", "how many of them verify replays", "100")
  .parse()
  .opts();

const MOST_MIB = 512;

/** The commands include their start-up, so what a size costs is the difference between two of these. */
async function latencies() {
  const [ledgers, copy] = [new Ledgers(home), await copier(home)];
  const size = ledgers.read(ledgers.choose(), (ledger) => ledger.size);
  const command = (...args) => call(["ledger", ...args]).ms;
  const times = await medians(9, async () => ({
    appendMs: await timed(() => ledgers.append(copy)),
    showMs: command("show", firstId, "--json"),
    checkpointMs: command("checkpoint"),
    listMs: command("list", "--limit", "10"),
  }));
  return { receipts: size, ...times };
}

const tiny = fileURLToPath(new URL("../test/fixtures/llama3", import.meta.url));
call(["run", "Hello", "--model", tiny, "--max-tokens", "2", "--receipt", path("first")]);
// The oldest receipt is the last that a search by id reaches.
const firstId = Buffer.from(receiptIdOf(decodeEnvelope(readFileSync(path("first"))).payload)).toString("hex");
report(await latencies());
await fill(home, receipts);
report(await latencies());

for (const args of [
  ["ledger", "export", "--out", path("export")],
  ["ledger", "check"],
  ["verify", path("export"), "--json", "--sample", sample],
]) {
  const { ms, peakBytes } = peakOf(args);
  const [command, peakMiB] = [args.slice(0, args[0] === "verify" ? 1 : 2).join(" "), peakBytes / 2 ** 20];
  report({ command, exportMB: statSync(path("export")).size / 1e6, seconds: ms / 1000, peakMiB });
  if (peakMiB > MOST_MIB) throw new Error(`${command} took more than ${MOST_MIB} MiB`);
}
