import fc from "fast-check";

// Seeded, so that a failure repeats. PROPERTY_SEED and PROPERTY_RUNS give a longer search by hand.
fc.configureGlobal({
  seed: Number(process.env.PROPERTY_SEED ?? 1),
  numRuns: Number(process.env.PROPERTY_RUNS ?? 40),
  endOnFailure: process.env.PROPERTY_SHRINK === "no",
});
