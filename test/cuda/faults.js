// Plants one fault at a time in a copy of the kernels, and demands that the emulated tests fail as they should.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildEmulator, OUT, ROOT } from "./emulator/build.js";
import { vitest } from "./vitest.js";

const DIFFERS = /cuda-emulator .*: (digits|exponents)\[\d+\] is/;

const FAULTS = [
  {
    name: "a wrong shuffle lane",
    edit: ["cuda/ops/team.cuh", "kAllLanes, value, distance)", "kAllLanes, value, distance % 16)"],
    tests: ["operations/vectors"],
    sign: DIFFERS,
  },
  {
    name: "a missing barrier in a reduction",
    edit: ["cuda/ops/team.cuh", "__syncthreads();\n    value = ofWarps[0];", "value = ofWarps[0];"],
    tests: ["operations/vectors"],
    sign: DIFFERS,
  },
  {
    name: "a missing barrier between fused steps",
    edit: ["cuda/ops/rowwise.cuh", "if (index > 0) __syncthreads();", ""],
    tests: ["plans"],
    sign: DIFFERS,
  },
  {
    name: "a wrong Barrett constant",
    edit: ["common/ring.h", "1073744895", "1073744859"],
    tests: ["matrices"],
    sign: /cuda-emulator ring.*: digits/,
  },
  {
    name: "a read past the end of a matrix",
    edit: ["cuda/ops/linear.cuh", "least(firstPanel + index, work.matrix.panels - 1)", "firstPanel + index"],
    tests: ["matrices"],
    sign: /AddressSanitizer/,
  },
  {
    name: "a wrong fragment on compute capability 7.5, which the ladder must route around",
    edit: ["cuda/ops/products.cuh", "panel.z, last", "panel.z, first"],
    tests: ["cuda.test", "-t", "has to give way"],
    sign: /in place of tensor-core linear.*in place of tensor-core attention/s,
  },
];

const copy = join(OUT, "kernels");
for (const { name, edit, tests, sign } of FAULTS) {
  const [file, right, wrong] = edit;
  rmSync(copy, { recursive: true, force: true });
  cpSync(join(ROOT, "kernels"), copy, { recursive: true });
  const source = readFileSync(join(copy, file), "utf8");
  if (!source.includes(right)) throw new Error(`${file} no longer has the place for ${name}`);
  writeFileSync(join(copy, file), source.replace(right, wrong));
  const environment = { ...(await buildEmulator(copy)), PROPERTY_SHRINK: "no", NO_COLOR: "1" };
  const { status, stdout, stderr } = vitest(environment, ["--bail=1", ...tests], "pipe");
  if (status === 0 || !sign.test(stdout + stderr)) throw new Error(`${name} was not caught:\n${stdout}${stderr}`);
  console.log(`Caught: ${name}`);
}
