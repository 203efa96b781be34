import { readFile } from "node:fs/promises";
import { Text, type TextAssets } from "../text/text.ts";

const MODULE = new URL("../../wasm/text/pkg/tallystick_text_bg.wasm", import.meta.url);

export async function openText(assets: TextAssets): Promise<Text> {
  return Text.open(() => readFile(MODULE), assets);
}
