// Appends for ever, and prints each receipt and checkpoint as it is handed out. `hold` takes the lock and keeps it.
import { writeSync } from "node:fs";
import { receiptIdOf } from "../../dist/evidence/statement.js";
import { Ledgers } from "../../dist/host/ledger/ledgers.js";
import { copier } from "../support/fill.js";

const [home, mode] = process.argv.slice(2);
const [ledgers, copy] = [new Ledgers(home), await copier(home)];
const hex = (bytes) => Buffer.from(bytes).toString("hex");

if (mode === "hold") {
  await ledgers.write(() => {
    writeSync(1, "held\n");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  });
}
for (let count = 0; ; count++) {
  const { payload } = await ledgers.append(copy);
  writeSync(1, `receipt ${hex(receiptIdOf(payload))}\n`);
  if (count % 4 > 0) continue;
  const { size, root } = await ledgers.head(ledgers.choose());
  writeSync(1, `checkpoint ${hex(root)} ${size}\n`);
}
