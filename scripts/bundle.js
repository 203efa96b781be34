// Bundles the command line into dist/program, and the web pages into dist/site.
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { packageNotices } from "./notices.js";

// Loading hundreds of small modules would take a quarter of the time to the first token.
// The folder is as deep as the source's, so paths from import.meta.url still hold.
rmSync("dist/program", { recursive: true, force: true });
const program = buildSync({
  entryPoints: ["src/cli/main.ts"],
  outdir: "dist/program",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  mainFields: ["module", "main"],
  // These have native code, or serve few commands.
  external: ["bullmq", "fs-native-extensions", "ioredis", "prom-client", "undici"],
  banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
  metafile: true,
  logLevel: "warning",
});
writeFileSync("dist/program/NOTICES.txt", packageNotices(program.metafile));

const outdir = "dist/site";

const site = buildSync({
  entryPoints: {
    verifier: "src/web/page/verifier.tsx",
    console: "src/web/page/console.tsx",
    worker: "src/web/worker/verifier.ts",
    thread: "src/web/worker/thread.ts",
    style: "src/web/page/style.css",
    icon: "src/web/page/icon.svg",
  },
  outdir,
  bundle: true,
  format: "esm",
  target: "es2023",
  loader: { ".svg": "copy" },
  // Not minified, so that a doubter can read what they were served.
  minify: false,
  metafile: true,
  logLevel: "warning",
});
copyFileSync("wasm/reference/pkg/reference_bg.wasm", `${outdir}/reference.wasm`);
copyFileSync("wasm/text/pkg/tallystick_text_bg.wasm", `${outdir}/text.wasm`);
// The pages travel without the package, so they carry its licence too.
writeFileSync(
  `${outdir}/NOTICES.txt`,
  [readFileSync("LICENSE"), packageNotices(site.metafile), readFileSync("scripts/crate-notices.txt")].join("\n"),
);
