"""A model over 5 GiB runs on cpu, and its receipt verifies on wasm in under 2 GiB: large.py SCRATCH_FOLDER"""
import os
import subprocess
import sys
from pathlib import Path

GIB = 2**30
model, receipt = Path(sys.argv[1], "large.tlm"), Path(sys.argv[1], "large.receipt")


def peak_bytes(*arguments) -> int:
    _, status, usage = os.wait4(subprocess.Popen(["node", *arguments]).pid, 0)
    assert status == 0, arguments
    return usage.ru_maxrss * 1024


peak_bytes("bench/synthetic.js", "bench/shapes/gemma-4-12b.json", model, "--recipe=q4", "--layers=35")
assert model.stat().st_size > 5 * GIB
peak_bytes("bin/tallystick.js", "run", "Hello", "--max-tokens=8", "--backend=cpu", "--model", model, "--receipt", receipt)
peak = peak_bytes("bin/tallystick.js", "verify", receipt, model, "--backend=wasm")
print(f"{model.stat().st_size / GIB:.2f} GiB verified in {peak / GIB:.2f} GiB")
model.unlink()
assert peak < 2 * GIB
