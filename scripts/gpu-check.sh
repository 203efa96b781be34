#!/usr/bin/env bash
# Builds, tests, sanitises and times the cuda back end on a GPU machine, with no network. See docs/gpu.md.
#
#   gpu-check.sh [STAGE...]             every stage, or those named; results go to $OUT, by default build-gpu-check
#   gpu-check.sh --pack                 packs Node and the dependencies, for a machine that lacks them
#   gpu-check.sh --rehearse [STAGE...]  the same on the cpu back end, with small shapes
set -euo pipefail
cd "$(dirname "$0")/.."
KIT=build-gpu-kit/kit.tar.xz

if [ "${1-}" = --pack ]; then
  mkdir -p "$(dirname $KIT)"
  node=$(node -p process.execPath)
  tar --exclude=@biomejs --exclude=openai --exclude=playwright-core --exclude='lightningcss-*' \
    --exclude='*-musl' --exclude='*.musl.node' --exclude='*.map' --exclude=.vite \
    -c node_modules -C "$(dirname "$node")" --transform='s|^node$|node_modules/.bin/node|' node |
    xz -T2 --x86 --lzma2=preset=6,dict=32MiB > $KIT
  du -h $KIT
  exit
fi

backend=cuda device=cuda prompt=1024 output=256 layers=
if [ "${1-}" = --rehearse ]; then
  backend=cpu device=cpu prompt=8 output=2 layers=1
  shift
fi

[ -d node_modules ] || tar xf $KIT
export PATH=$PWD/node_modules/.bin:$PATH:/usr/local/cuda/bin
out=${OUT:-build-gpu-check}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$out"
export TALLYSTICK_HOME=$scratch/home NO_COLOR=1
TINY=gemma4-e2b-q4

tallystick() { node bin/tallystick.js "$@"; }

build() {
  if [ $backend = cuda ]; then
    nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv,noheader
    CUDAARCHS=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | tr -d . | sort -u | paste -sd ';')
    export CUDAARCHS
  fi
  node scripts/build.js typescript
  CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) node scripts/build.js addon
  tallystick doctor --backend $backend
}

tests() {
  if [ $backend = cpu ]; then vitest run test/engine/self-test; else TEST_CUDA=1 vitest run; fi
}

# The self-test comes with every start, so one short turn reaches every kernel.
sanitizer() {
  for check in memcheck:direct memcheck:ring racecheck:direct synccheck:direct initcheck:direct; do
    tool=(timeout 90 compute-sanitizer --tool "${check%:*}" --error-exitcode 1)
    [ $backend = cuda ] || tool=()
    "${tool[@]}" node bin/tallystick.js run Hello --model receipts/models/$TINY.tlm --max-tokens 2 --json \
      --backend $backend --arithmetic "${check#*:}"
  done
}

# A turn of each frozen tiny model in each arithmetic, laid out as in receipts/tiny.
evidence() {
  tallystick keys show > "$out/$backend.pub"
  for arithmetic in direct ring; do
    mkdir -p "$out/$backend-$arithmetic"
    basename -s .tlm receipts/models/*.tlm | xargs -P "$(nproc)" -I NAME node bin/tallystick.js run "$(seq 80)" \
      --model receipts/models/NAME.tlm --max-tokens 80 --ignore-eos --temperature 1 --seed 1 --json \
      --backend $backend --arithmetic $arithmetic --receipt "$out/$backend-$arithmetic/NAME.receipt" > /dev/null
  done
  for other in cpu wasm; do
    tallystick verify "$out/$backend"-{direct,ring} receipts/models --trust "$out/$backend.pub" --backend $other > /dev/null
  done
  tallystick verify receipts/tiny receipts/models --trust keys --backend $backend > /dev/null
  tallystick trace --backend $backend --out "$out/$backend.trace"
  tallystick cross-check "$out/$backend.trace" wasm:ring --proof "$out/$backend-suite.proof"
  tallystick cross-check $backend:ring cpu --receipt "$out/$backend-direct/$TINY.receipt" \
    --model receipts/models/$TINY.tlm --proof "$out/$backend-turn.proof"
}

bench() {
  nvcc -O2 -arch=sm_75 bench/gpu/bandwidth.cu -o "$scratch/bandwidth"
  bandwidth=
  if [ $backend = cuda ]; then
    bandwidth=$("$scratch/bandwidth")
    echo "Copy bandwidth: $bandwidth GB/s"
  fi
  for job in qwen3-0.6b:q8 gemma-4-12b:q8 gemma-4-12b:q4; do
    echo "$job"
    node bench/synthetic.js "bench/shapes/${job%:*}.json" "$scratch/model" --recipe "${job#*:}" ${layers:+--layers $layers}
    node bench/warm.js "$scratch/model" --backend $backend --prompt $prompt --output $output ${bandwidth:+--bandwidth "$bandwidth"}
  done
}

peer() {
  python3 -c 'import torch, transformers' 2> /dev/null || { echo "Left out: PyTorch or transformers is not installed."; return; }
  for shape in bench/shapes/*.json; do
    echo "$shape"
    timeout 90 python3 bench/gpu/peer.py "$shape" $device $prompt $((output / 4 + 1)) $layers ||
      echo "Left out: this version of transformers could not run that shape in time."
  done
}

# A failed stage does not stop the others, since a GPU's time is short.
[ $# -gt 0 ] || set -- build tests sanitizer evidence bench peer
failed=()
for stage in "$@"; do
  printf '\n== %s, on %s, at %d s\n' "$stage" $backend $SECONDS
  set +e
  (set -e; "$stage") 2>&1 | tee -a "$out/log"
  [ "${PIPESTATUS[0]}" = 0 ] || failed+=("$stage")
  set -e
done
printf '\n== Ended at %d s. Failed: %s\n' $SECONDS "${failed[*]:-none}"
[ ${#failed[@]} = 0 ]
