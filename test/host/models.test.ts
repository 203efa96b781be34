import { spawnSync } from "node:child_process";
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { basename, join } from "node:path";
import { bytesToHex, hexToBytes } from "@noble/hashes/utils.js";
import { describe, expect, test } from "vitest";
import type { ErrorCode } from "../../src/contract/errors.ts";
import { temporaryPath } from "../../src/host/files.ts";
import { ModelStore, type StoredModel, type StoreOptions } from "../../src/host/models.ts";
import type { Origin } from "../../src/model/manifest.ts";
import {
  checkpointFolder,
  edited,
  expectRejection,
  FILES,
  FIXTURE,
  FIXTURE_ID,
  float32,
  idOfFile,
  scratchFolder,
  sharded,
  withTensors,
} from "../model/support.ts";
import { COMMIT, MockHub, REPOSITORY } from "./mock-hub.ts";

const ORIGIN: Origin = { repository: REPOSITORY, commit: COMMIT, recipe: "q8/1", importer: "llama/1" };
const FOLDER_ORIGIN: Origin = { ...ORIGIN, repository: null, commit: null };
const LATER_COMMIT = "2".repeat(40);
const LATER_FILES = { ...FILES, ...edited("generation_config.json", { top_k: 5 }) };

const idOf = ({ id }: StoredModel): string => bytesToHex(id);

async function setUp(options: Partial<StoreOptions> = {}) {
  const hub = await MockHub.start();
  const home = join(scratchFolder(), "home");
  const ended: string[] = [];
  const open = (more: Partial<StoreOptions>): ModelStore =>
    new ModelStore({
      home,
      ...hub.options(),
      progress: (task, done, total) => done === total && ended.push(task),
      ...more,
    });
  return {
    hub,
    home,
    store: open(options),
    offline: open({ offline: true }),
    conversions: () => ended.filter((task) => task === "converting").length,
    stored: () => (existsSync(home) ? readdirSync(join(home, "models")) : []),
  };
}

function flipWeight(path: string): void {
  const bytes = readFileSync(path);
  bytes[20_000] ^= 1;
  writeFileSync(path, bytes);
}

describe("a folder", () => {
  test("is converted once, into a private store, under an origin without its path", async () => {
    const { store, home, conversions } = await setUp();
    const folder = checkpointFolder();
    const model = await store.resolve(folder, "q8");
    expect([idOf(model), model.origin, model.confirmed]).toEqual([FIXTURE_ID, FOLDER_ORIGIN, false]);
    expect(readFileSync(model.path).includes(folder)).toBe(false);
    expect(statSync(join(home, "models")).mode & 0o777).toBe(0o700);

    writeFileSync(join(folder, "README.md"), "# Tiny");
    symlinkSync(folder, `${folder} link`);
    expect(await store.resolve(`${folder} link/`, "q8")).toEqual(model);
    expect(await store.find(model.id)).toEqual(model);
    expect(conversions()).toBe(1);
  });

  test("is converted again when a file changes, even at the same size and time, or is added", async () => {
    const { store } = await setUp();
    const folder = checkpointFolder();
    const config = join(folder, "config.json");
    utimesSync(config, 1, 1);
    const ids = [idOf(await store.resolve(folder, "q8"))];
    writeFileSync(config, `${FILES["config.json"]}`.replace("1024", "1000"));
    utimesSync(config, 1, 1);
    ids.push(idOf(await store.resolve(folder, "q8")));
    writeFileSync(join(folder, "chat_template.jinja"), "{{ messages }}");
    ids.push(idOf(await store.resolve(folder, "q8")));
    expect(new Set(ids).size).toBe(3);
    expect(await store.find(hexToBytes(FIXTURE_ID))).toBeDefined();
  });

  test("of links has the same id, and a dangling link is no absent file", async () => {
    const { store } = await setUp();
    const folder = scratchFolder();
    for (const name of Object.keys(FILES)) symlinkSync(join(FIXTURE, name), join(folder, name));
    expect(idOf(await store.resolve(folder, "q8"))).toBe(FIXTURE_ID);
    symlinkSync(join(folder, "gone"), join(folder, "chat_template.jinja"));
    await expectRejection(store.resolve(folder, "q8"), "bad-input", "chat_template.jinja: no such file");
  });

  test("that changes during conversion, ends in NaN or has a broken tokenizer leaves nothing", async () => {
    const folder = checkpointFolder();
    const { store, offline, stored } = await setUp({
      progress: () => appendFileSync(join(folder, "config.json"), " "),
    });
    await expectRejection(store.resolve(folder, "q8"), "bad-input", "changed while it was being converted");
    const broken = withTensors({ "lm_head.weight": float32([288, 64], Array(288 * 64).fill(Number.NaN)) });
    await expectRejection(offline.resolve(checkpointFolder(broken), "q8"), "bad-model", "NaN");
    const unreadable = edited("tokenizer.json", { pre_tokenizer: { type: "Unheard" } });
    await expectRejection(offline.resolve(checkpointFolder(unreadable), "q8"), "bad-model", "tokenizer");
    expect(stored()).toEqual([]);
  });
});

describe("a hub name", () => {
  test("gives the folder's id, confirmed, and then needs no network", async () => {
    const { hub, store, offline, stored } = await setUp();
    hub.commits.set(COMMIT, { ...FILES, ...sharded(2) });
    await store.resolve(FIXTURE, "q8");
    const model = await store.resolve(REPOSITORY, "q8");
    expect([idOf(model), model.origin, model.confirmed]).toEqual([FIXTURE_ID, ORIGIN, true]);
    expect(stored().map((name) => name.split("-")[0])).toEqual(["branch", "folder", "hub"]);
    expect(hub.count("logits.f32")).toBe(0);

    hub.requests.length = 0;
    for (const name of [REPOSITORY, `${REPOSITORY}@main`, `${REPOSITORY}@${COMMIT}`]) {
      expect([await store.resolve(name, "q8"), await offline.convert(name, "q8")]).toEqual([model, model]);
    }
    expect([await store.find(model.id), await store.converted(ORIGIN)]).toEqual([model, model]);
    expect(await store.converted({ ...ORIGIN, commit: LATER_COMMIT })).toBeUndefined();
    expect(await store.converted(FOLDER_ORIGIN)).toBeUndefined();
    expect(hub.requests).toEqual([]);
  });

  test("stays at one commit while its branch moves, and only convert follows the branch", async () => {
    const { hub, store } = await setUp();
    hub.commits.set(LATER_COMMIT, LATER_FILES);
    hub.intercept = (path) => path.includes("/tree/") && !hub.branches.set("main", LATER_COMMIT);
    expect(idOf(await store.resolve(REPOSITORY, "q8"))).toBe(FIXTURE_ID);
    expect(idOf(await store.resolve(REPOSITORY, "q8"))).toBe(FIXTURE_ID);
    const later = await store.convert(REPOSITORY, "q8");
    expect([later.origin.commit, idOf(later) === FIXTURE_ID]).toEqual([LATER_COMMIT, false]);
    expect(await store.resolve(REPOSITORY, "q8")).toEqual(later);
  });

  test("of an unsupported model costs no weights, and leaves nothing", async () => {
    const { hub, store, stored } = await setUp();
    hub.commits.set(COMMIT, { ...FILES, ...edited("config.json", { hidden_act: "relu" }) });
    await expectRejection(store.resolve(REPOSITORY, "q8"), "unsupported", `${REPOSITORY}@${COMMIT}/config.json`);
    expect([hub.count("safetensors"), stored()]).toEqual([0, []]);
  });

  test("may be a mistyped path, and the error says both", async () => {
    const { hub, store } = await setUp();
    await expectRejection(store.resolve("./models/tiny", "q8"), "bad-input", 'no file or folder "./models/tiny"');
    expect(hub.requests).toEqual([]);
    await expectRejection(store.resolve("models/tiny", "q8"), "model-unavailable", "HTTP 401", "no file or folder");
  });

  test("converted by many at once ends as one whole file", async () => {
    const { store, stored } = await setUp();
    const models = await Promise.all([1, 2, 3, 4].map(() => store.resolve(`${REPOSITORY}@${COMMIT}`, "q8")));
    expect(stored()).toEqual([...new Set(models.map(({ path }) => basename(path)))]);
    expect([stored().length, await idOfFile(readFileSync(models[0].path))]).toEqual([1, FIXTURE_ID]);
  });
});

describe("convert", () => {
  test.each([
    ["a folder", FIXTURE],
    ["a hub name", REPOSITORY],
  ])("of %s repairs a damaged file, and keeps a whole one", async (_, name) => {
    const { store, conversions } = await setUp();
    const { path } = await store.convert(name, "q8");
    await store.convert(name, "q8");
    expect(conversions()).toBe(1);
    flipWeight(path);
    await store.convert(name, "q8");
    expect(await idOfFile(readFileSync(path))).toBe(FIXTURE_ID);
    truncateSync(path, 1000);
    expect(await store.find(hexToBytes(FIXTURE_ID))).toBeUndefined();
    await store.resolve(name, "q8");
    expect(await idOfFile(readFileSync(path))).toBe(FIXTURE_ID);
  });

  test("to a file leaves no home, and that file's origin is only a claim", async () => {
    const { store, home } = await setUp();
    const folder = scratchFolder();
    const out = join(folder, "tiny.tlm");
    const model = await store.convert(REPOSITORY, "q8", out);
    expect(model).toMatchObject({ path: out, origin: ORIGIN, confirmed: false });
    expect(await store.resolve(out, "q8")).toEqual(model);
    expect([await store.find(model.id), await store.converted(ORIGIN)]).toEqual([undefined, undefined]);
    expect([existsSync(home), readdirSync(folder)]).toEqual([false, ["tiny.tlm"]]);

    await store.convert(out, "q8");
    expect(await store.find(model.id)).toMatchObject({ origin: ORIGIN, confirmed: false });
    expect(await store.converted(ORIGIN)).toBeUndefined();
    flipWeight(out);
    await expectRejection(store.convert(out, "q8"), "bad-model", "is damaged");
  });

  test("to a file copies what the store has", async () => {
    const { store, conversions } = await setUp();
    const { path } = await store.resolve(REPOSITORY, "q8");
    const copy = await store.convert(REPOSITORY, "q8", join(scratchFolder(), "copy"));
    expect([readFileSync(copy.path).equals(readFileSync(path)), conversions()]).toEqual([true, 1]);
  });

  test("of a stored file adds no copy", async () => {
    const { store, stored } = await setUp();
    const model = await store.resolve(FIXTURE, "q8");
    expect([await store.convert(model.path, "q8"), stored().length]).toEqual([model, 1]);
  });

  test("refuses a bad target or recipe before any work", async () => {
    const { hub, store, conversions } = await setUp();
    const folder = checkpointFolder();
    await expectRejection(store.convert(REPOSITORY, "q8", join(folder, "no", "a")), "bad-input", "there is no folder");
    await expectRejection(store.convert(folder, "q8", join(folder, "model.safetensors")), "bad-input", "is the input");
    spawnSync("mkfifo", [join(folder, "pipe")]);
    await expectRejection(store.convert(folder, "q8", join(folder, "pipe")), "bad-input", "not a plain file");
    for (const recipe of ["q3", "q8/1", ""]) {
      await expectRejection(store.convert(REPOSITORY, recipe), "bad-input", `no recipe "${recipe}"`, "has: q8, q4");
    }
    expect([hub.requests, conversions()]).toEqual([[], 0]);
  });

  test("clears what a dead process left", async () => {
    const { store, home, stored } = await setUp();
    const left = temporaryPath(join(home, "models")).replace(`-${process.pid}-`, `-${spawnSync("true").pid}-`);
    mkdirSync(left, { recursive: true });
    writeFileSync(join(left, "0"), "half a download");
    const { path } = await store.convert(FIXTURE, "q8");
    expect(stored()).toEqual([basename(path)]);
  });

  test("names a home that cannot be written, which lookups do not mind", async () => {
    const { store, home } = await setUp();
    writeFileSync(home, "");
    await expectRejection(store.convert(FIXTURE, "q8"), "storage", join(home, "models"));
    expect(await store.find(hexToBytes(FIXTURE_ID))).toBeUndefined();
    rmSync(home);
    expect(idOf(await store.convert(FIXTURE, "q8"))).toBe(FIXTURE_ID);
  });
});

describe("rebuild", () => {
  test("converts exactly the commit named", async () => {
    const { hub, store } = await setUp();
    hub.commits.set(LATER_COMMIT, LATER_FILES);
    hub.branches.set("main", LATER_COMMIT);
    const model = await store.rebuild(ORIGIN);
    expect([idOf(model), model.origin, model.confirmed]).toEqual([FIXTURE_ID, ORIGIN, true]);
    expect(await store.converted(ORIGIN)).toEqual(model);
    await expectRejection(store.rebuild({ ...ORIGIN, commit: "3".repeat(40) }), "model-unavailable", "HTTP 404");
  });

  test.each<[Partial<Origin>, ErrorCode, string]>([
    [{ recipe: "q8/2" }, "newer-format", "recipe q8/2 and importer llama/1"],
    [{ importer: "gemma/1" }, "newer-format", "recipe q8/1 and importer gemma/1"],
    [FOLDER_ORIGIN, "model-unavailable", "converted from a folder"],
    [{ commit: "main" }, "model-unavailable", "no commit on the hub"],
    [{ commit: null }, "model-unavailable", "no commit on the hub"],
    [{ commit: `${COMMIT}/..` }, "model-unavailable", "no commit on the hub"],
    [{ repository: "../datasets/x" }, "model-unavailable", "no commit on the hub"],
    [{ repository: `${REPOSITORY}?` }, "model-unavailable", "no commit on the hub"],
  ])("refuses %j without a request", async (changes, code, cause) => {
    const { hub, store } = await setUp();
    await expectRejection(store.rebuild({ ...ORIGIN, ...changes }), code, cause);
    expect(hub.requests).toEqual([]);
  });

  test("fetches no shard when all together pass the limit, and nothing when offline", async () => {
    const { hub, store, offline, stored } = await setUp({ maxDownloadBytes: 250_000 });
    hub.commits.set(COMMIT, { ...FILES, ...sharded(3) });
    await expectRejection(offline.rebuild(ORIGIN), "model-unavailable", "--offline");
    expect(hub.requests).toEqual([]);
    await expectRejection(store.rebuild(ORIGIN), "local-limit", "past the limit of 250000");
    expect([hub.count("-of-3"), stored()]).toEqual([0, []]);
  });
});
