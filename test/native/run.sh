#!/usr/bin/env bash
# Builds the addon in another way, in a copy of the tree, and runs the kernels' tests on it: run.sh simde|address|thread
set -euo pipefail
cd "$(dirname "$0")/../.."
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
library() { g++ -print-file-name="$1"; }
tests=(operations/ engine/engine engine/self-test engine/speculation)

case $1 in
  simde)
    # No instruction past SSE2 is used, so this tests the VNNI kernels wherever it runs.
    flags="-O1 -Wno-psabi -I$PWD/test/native/simde -isystem ${SIMDE:?source .ci/tools and run need_simde} '-D__builtin_cpu_supports(x)=1'"
    export TEST_ONLY="cpu (.*vnni|direct avx512winograd)"
    tests=(operations/ engine/self-test)
    ;;
  address)
    flags="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all"
    # Node leaks by design, and WebAssembly needs its own handler of faults.
    export TEST_ONLY=cpu ASAN_OPTIONS=detect_leaks=0:handle_segv=0:detect_stack_use_after_return=0:malloc_context_size=0
    preload="$(library libasan.so) $(library libstdc++.so)"
    ;;
  thread)
    flags="-O1 -g1 -fsanitize=thread"
    # Node's own code is not instrumented, so its atomics cannot be seen.
    export TEST_ONLY="cpu direct avx2" TSAN_OPTIONS=halt_on_error=1:handle_segv=0:ignore_noninstrumented_modules=1:report_thread_leaks=0
    preload="$(library libtsan.so) $(library libstdc++.so)"
    ;;
  *) echo "no such build: $1" >&2 && exit 2 ;;
esac

git ls-files -co --exclude-standard -z | tar -c --null -T - | tar -x -C "$copy"
cp -r dist "$copy"
ln -s "$PWD/node_modules" "$copy"
cd "$copy"
npx --no -- cmake-js rebuild --log-level error --CDTALLYSTICK_CUDA=OFF "--CDCMAKE_CXX_FLAGS_RELEASE=$flags" > build.log 2>&1 || { cat build.log && exit 1; }
TEST_PRELOAD=${preload-} npx --no vitest run "${tests[@]}"
