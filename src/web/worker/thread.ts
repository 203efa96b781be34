import { serveScripts } from "../../engine/wasm/worker.ts";

const serve = serveScripts(() => postMessage(null));
self.onmessage = ({ data }) => serve(data);
