// The peer in a browser: wllama, which is llama.cpp compiled to WebAssembly.
import { once } from "node:events";
import { createReadStream } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { launch } from "../test/browser/chromium.js";

const ISOLATED = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };

/** `wllama` is the folder of the package @wllama/wllama. Gives tokens a second. */
export async function timeWllama({ wllama, gguf, threads, prompt, output }) {
  const files = new Map([
    ["/peer.js", [join(wllama, "esm/index.js"), "text/javascript"]],
    ["/peer.wasm", [join(wllama, "esm/wasm/wllama.wasm"), "application/wasm"]],
    ["/weights", [gguf, "application/octet-stream"]],
  ]);
  const server = createServer(({ url }, response) => {
    const [file, type = "text/html"] = files.get(url) ?? [];
    response.writeHead(200, { ...ISOLATED, "content-type": type });
    return file ? createReadStream(file).pipe(response) : response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const browser = await launch();
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${server.address().port}`);
  const speeds = await page.evaluate(
    async ([n_threads, promptTokens, max_tokens]) => {
      const peer = new (await import("/peer.js")).Wllama({ default: new URL("/peer.wasm", location).href });
      const weights = await fetch("/weights").then((response) => response.blob());
      await peer.loadModel([weights], { n_threads, n_ctx: promptTokens + max_tokens + 8, n_gpu_layers: 0 });
      const time = async (text, most) =>
        (await peer.createCompletion({ prompt: text, max_tokens: most, ignore_eos: true })).timings;
      return {
        prefill: (await time(" the".repeat(promptTokens), 1)).prompt_per_second,
        decode: (await time("A", max_tokens)).predicted_per_second,
      };
    },
    [Number(threads), prompt, output],
  );
  await browser.close();
  server.close();
  return speeds;
}
