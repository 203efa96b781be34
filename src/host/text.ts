import { readFile } from "node:fs/promises";
import { type TemplateLimits, Text, type TextAssets } from "../text/text.ts";

const MODULE = new URL("../../wasm/text/pkg/tallystick_text_bg.wasm", import.meta.url);

export async function openText(assets: TextAssets, limits?: Partial<TemplateLimits>): Promise<Text> {
  return Text.open(() => readFile(MODULE), assets, limits);
}
