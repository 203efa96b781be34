#!/usr/bin/env bash
# Installs the package outside the checkout, in each way that a user might, and runs it there.
# It needs `source .ci/tools && need_node_lts && need_clang`.
set -Eeuo pipefail
cd "$(dirname "$0")/.."
: "${NODE_LTS:?source .ci/tools and run need_node_lts}" "${CLANG:?source .ci/tools and run need_clang}"
checkout=$PWD
scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$scratch"' EXIT
trap 'echo "Failed at lines $LINENO ${BASH_LINENO[*]}, after:" >&2; tail -n 40 "$scratch/log" >&2' ERR

# A user's shell has neither the checkout's programs nor the settings that `npm run` exports for it.
PATH=$(tr : '\n' <<< "$PATH" | grep -v node_modules/.bin | paste -sd :)
unset npm_config_local_prefix npm_config_prefix
export TALLYSTICK_HOME=$scratch/home NO_COLOR=1 npm_config_prefer_offline=true npm_config_audit=false npm_config_fund=false
model=$checkout/test/fixtures/llama3

stage() { printf '== %s, at %d s\n' "$1" $SECONDS; }
quietly() { "$@" > "$scratch/log" 2>&1; }
said() { grep -qE -- "$1" "$scratch/log"; }
tallystick() { node_modules/.bin/tallystick "$@"; }

# project NAME [FIELDS]: enters a new, empty project.
project() {
  mkdir "$scratch/$1"
  cd "$scratch/$1"
  echo "{ \"private\": true, \"type\": \"module\" ${2:+, $2} }" > package.json
}

# answers_on BACKEND: it is the default, and its turn replays on wasm.
answers_on() {
  quietly tallystick run Hello --model "$model" --max-tokens 8 --json
  said "\"backend\": ?\"$1\""
  [ "$1" != wasm ] || said "slower wasm back end.* run: npm run build:addon --prefix \"$(pwd -P)/node_modules/tallystick\"$"
  quietly tallystick verify last --backend wasm --threads 2
  said ^Verified
}

serves() {
  coproc SERVER { exec node_modules/.bin/tallystick serve --model "$model" --port 0 --json 2> "$scratch/server.log"; }
  server=$SERVER_PID
  read -r -t 60 started <&"${SERVER[0]}"
  quietly node --input-type=module - "$started" << 'END'
import assert from "node:assert/strict";
const { url, model } = JSON.parse(process.argv[2]);
async function get(path, type, options) {
  const response = await fetch(`${url}/${path}`, options);
  assert.deepEqual([path, response.status, response.headers.get("content-type").split(";")[0]], [path, 200, type]);
  return response.text();
}
await get("", "text/html");
const [, assets] = /src="(.*)\/verifier.js"/.exec(await get("verify", "text/html"));
await get(`${assets}/worker.js`, "text/javascript");
await get(`${assets}/text.wasm`, "application/wasm");
assert.match(await get(`${assets}/NOTICES.txt`, "text/plain"), /^preact .*^tokenizers /ms);
const body = JSON.stringify({ model, messages: [{ role: "user", content: "Hello" }], max_tokens: 4 });
await get("v1/chat/completions", "application/json", { method: "POST", headers: { "content-type": "application/json" }, body });
END
  kill "$server"
  wait "$server"
  server=
}

works_in_full() {
  quietly tallystick --version
  # Nothing else: V8 would complain here of a flag that it no longer knows.
  [ "$(cat "$scratch/log")" = "$version" ]
  answers_on cpu
  quietly tallystick verify last --backend cpu
  serves
  quietly tallystick ledger export --out all.export
  quietly tallystick verify all.export
  quietly node use.js "$model"
  said "^verified$"
}

stage "Packing a copy of the tree"
mkdir "$scratch/source"
git ls-files -co --exclude-standard -z | tar -c --null -T - | tar -x -C "$scratch/source"
cd "$scratch/source"
git init -q
git add -A
git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm copy
ln -s "$checkout/node_modules" .
quietly npm pack --pack-destination "$scratch"
version=$(node -p 'require("./package.json").version')
tarball=$scratch/tallystick-$version.tgz
tar tf "$tarball" | sed 's|^package/||' > "$scratch/files"
for file in LICENSE dist/{program,site}/NOTICES.txt scripts/crate-notices.txt; do grep -qx "$file" "$scratch/files"; done
grep -E '^(src|test|bench|build|docs|dist/cli|dist/server)/|\.(rs|map|node)$' "$scratch/files" > "$scratch/log" || true
[ ! -s "$scratch/log" ]
grep -q '^commander ' dist/program/NOTICES.txt

stage "From the tarball, it builds the addon"
project tarball
quietly npm install "$tarball" "@types/node@20"

stage "The library's types hold in a strict project"
cat > use.ts << 'END'
import { type Model, openModel, type Result, verify } from "tallystick";

const model: Model = await openModel(process.argv[2], { backend: "cpu" });
const turn = await model.run({ messages: [{ role: "user", content: "Hello" }], max_tokens: 4 });
await model.close();
const results: Result[] = await verify(turn.receipt, { trust: [model.key], backend: "wasm", threads: 2 });
console.log(results[0]?.outcome);
// @ts-expect-error: the types are not `any`
export const wrong = () => openModel("name", { backend: "abacus" });
END
quietly "$checkout/node_modules/.bin/tsc" use.ts --strict --exactOptionalPropertyTypes --noUncheckedIndexedAccess \
  --skipLibCheck false --module nodenext --target es2023 --types node

stage "It works on Node $(node --version)"
works_in_full
quietly tallystick page --out site
ls site/index.html site/assets/*/{verifier.js,reference.wasm,NOTICES.txt} > /dev/null

stage "It works on Node $("$NODE_LTS/node" --version)"
PATH=$NODE_LTS:$PATH works_in_full

stage "The remedy for a missing addon works as it is printed, also where scripts are off"
# The objects stay, so that it only links.
rm node_modules/tallystick/build/Release/tallystick.node
answers_on wasm
remedy=$(tallystick doctor | grep -oE 'npm run .*' | tail -n 1)
npm_config_ignore_scripts=true quietly sh -c "$remedy"
answers_on cpu

stage "From git, it builds the addon: with Clang and libc++, as on a Mac, and with no warning"
project git
CXX=$CLANG CXXFLAGS="-stdlib=libc++ -Werror" quietly npm install "git+file://$scratch/source"
grep -q 'libc++' node_modules/tallystick/build/Release/tallystick.node
answers_on cpu
quietly tallystick doctor --backend cpu

stage "Without a compiler"
project no-compiler
CXX=false quietly npm install --foreground-scripts "$tarball"
said "The wasm back end will serve"
answers_on wasm

stage "Without CMake"
project no-cmake
mkdir programs
ln -s "$(command -v node)" "$(command -v npm)" "$(command -v sh)" programs
quietly env PATH="$PWD/programs" npm install --foreground-scripts "$tarball"
said "The wasm back end will serve"
answers_on wasm

stage "With --ignore-scripts"
project no-scripts
quietly npm install --ignore-scripts "$tarball"
answers_on wasm

stage "Where locks have no build, as with musl, signing says so and verifying works"
tallystick keys show > provider.pub
rm -r node_modules/fs-native-extensions/prebuilds
export TALLYSTICK_HOME=$scratch/auditor
quietly tallystick run Hello --model "$model" || [ $? = 2 ]
said "no build for musl"
quietly tallystick verify "$scratch/tarball/all.export" --model "$model" --trust provider.pub

stage "Passed"
