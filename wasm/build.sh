#!/usr/bin/env bash
# Rebuilds the committed WebAssembly: wasm/build.sh [reference] [text]. `source .ci/tools` provides the toolchain.
set -euo pipefail
cd "$(dirname "$0")"
[ $# -gt 0 ] || set -- reference text

for crate in "$@"; do
  # Paths are remapped so that the bytes do not depend on the machine.
  flags="-Ctarget-feature=+simd128 --remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=/cargo"
  if [ "$crate" = reference ]; then
    # Threads share one imported memory, each with a stack of its own.
    flags+=" -Clink-arg=--import-memory -Clink-arg=--max-memory=4294967296 -Clink-arg=--export=__stack_pointer"
  fi
  RUSTFLAGS=$flags wasm-pack build --release --target web --mode no-install --no-pack --no-opt -d pkg "$crate" -- --locked
  rm "$crate/pkg/.gitignore"
done
