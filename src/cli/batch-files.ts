// The two files of `batch`: requests in, and results out, each a line of JSON.
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { utf8ToBytes } from "@noble/hashes/utils.js";
import { LINE_END, splitText } from "../contract/decode.ts";
import { messageOf, TallystickError } from "../contract/errors.ts";
import { parseJson, stringifyJson } from "../contract/json.ts";
import { Field } from "../evidence/fields.ts";
import { readRequest } from "../evidence/request.ts";
import { statOf } from "../host/files.ts";
import { OpenFile } from "../host/open-file.ts";
import { nameOfInput, readInput } from "./common.ts";

export interface Line {
  /** Counts requests from 1, so blank lines change nothing. */
  number: number;
  customId?: string;
  isChat: boolean;
  /** As compact JSON, so that a file which was saved again can still be resumed. */
  request: Uint8Array;
}

/** A completion follows these, unless there is an error. */
export interface Row {
  line: number;
  custom_id?: string;
  /** A digest of the model, the date and the request, by which a later run knows this result for its own. */
  source: string;
  resultDigest: string;
  error?: { message: string };
}

/** Each is a request, or OpenAI's batch line with one as its `body`. All are checked before any runs. */
export async function readLines(path: string): Promise<Line[]> {
  const lines: Line[] = [];
  let at = 0;
  for (const text of splitText(await readInput(path), LINE_END)) {
    at++;
    if (text.trim() === "") continue;
    try {
      if (/^\s*(\[|\{\s*$)/.test(text))
        throw new Error("give each request whole on one line, with no array around them");
      const line = new Field(parseJson(text, "its JSON"), "the line");
      const body = line.member("body").present;
      const customId = body && line.member("custom_id").present?.string();
      const isChat = readRequest((body ?? line).value).prompt.mode === "chat";
      lines.push({
        number: lines.length + 1,
        customId,
        isChat,
        request: utf8ToBytes(stringifyJson((body ?? line).value)),
      });
    } catch (error) {
      throw new TallystickError(
        "bad-input",
        `${nameOfInput(path)}, line ${at}: ${messageOf(error).replace("its JSON, line 1, ", "")}`,
      );
    }
  }
  if (lines.length === 0) throw new TallystickError("bad-input", `${nameOfInput(path)} is empty: it holds no request`);
  return lines;
}

/** Grows a whole line at a time, so a run that is killed keeps what it has done. */
export class Outputs {
  readonly kept = new Map<number, Row>();
  readonly #file: OpenFile;
  #end = 0;

  /** With `sources`, by request, it keeps the results that the file has. Otherwise it starts empty. */
  static async open(path: string, sources?: Map<number, string>): Promise<Outputs> {
    if ((await statOf(path))?.isFile() === false)
      throw new TallystickError("bad-input", `cannot write ${path}: it is not a plain file`);
    const outputs = new Outputs(new OpenFile(path, "write"));
    if (sources) await outputs.#takeOver(sources);
    outputs.#file.truncate(outputs.#end);
    return outputs;
  }

  private constructor(file: OpenFile) {
    this.#file = file;
  }

  add(row: Row): void {
    const bytes = utf8ToBytes(`${JSON.stringify(row)}\n`);
    this.#file.write(this.#end, bytes);
    this.#end += bytes.length;
    this.#keep(row);
  }

  close(): void {
    this.#file.sync();
    this.#file.close();
  }

  #keep({ line, source, resultDigest, error }: Row): void {
    this.kept.set(line, { line, source, resultDigest, error });
  }

  /** Only a last line with no end can be the work of a kill. Any other that is not ours stops the run. */
  async #takeOver(sources: Map<number, string>): Promise<void> {
    const { path, size } = this.#file;
    let [number, cut] = [0, 0];
    const foreign = (): Error =>
      new TallystickError(
        "bad-input",
        `cannot resume: line ${number} of ${path} is no result of these requests, this model and this --date`,
      );
    const isCut = size > 0 && this.#file.read(size - 1, 1)[0] !== 0x0a;
    // Latin-1 keeps a character for each byte, so lengths are exact even in half a character.
    for await (const text of createInterface({
      input: createReadStream(path, "latin1"),
      crlfDelay: Number.POSITIVE_INFINITY,
    })) {
      if (cut > 0) throw foreign();
      number++;
      const row = parseRow(Buffer.from(text, "latin1").toString());
      if (row && sources.get(row.line) === row.source) this.#keep(row);
      else if (!row && isCut && ROW_START.startsWith(text.slice(0, ROW_START.length))) cut = text.length;
      else if (text !== "") throw foreign();
    }
    this.#end = size - cut;
    if (isCut && cut === 0) this.#file.write(this.#end++, utf8ToBytes("\n"));
  }
}

const ROW_START = '{"line":';

function parseRow(text: string): Row | undefined {
  try {
    const row = JSON.parse(text);
    return typeof row.source === "string" && /^[0-9a-f]{64}$/.test(row.resultDigest) ? row : undefined;
  } catch {
    return undefined;
  }
}
