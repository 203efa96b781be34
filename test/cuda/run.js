// `npm run test:cuda [-- flags for vitest]`: on the GPU if there is one, and otherwise on the emulator.
import { cudaBackend } from "../../dist/host/cuda.js";
import { buildEmulator } from "./emulator/build.js";
import { vitest } from "./vitest.js";

const environment = await cudaBackend({ arithmetic: "direct" }).then(
  ({ detail }) => {
    console.error(`Testing on ${detail}.`);
    return {};
  },
  (error) => {
    if (error.code !== "backend-unavailable") throw error;
    console.error(`Testing on the emulator, not on a GPU: ${error.message}.`);
    return buildEmulator();
  },
);
process.exitCode = vitest(environment, process.argv.slice(2), "inherit").status ?? 1;
