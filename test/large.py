"""Receipts that pass WebAssembly's 4 GiB verify on wasm, in under 2 GiB: large.py SCRATCH_FOLDER"""
import json
import os
import subprocess
import sys
from pathlib import Path

GIB = 2**30
model, receipt, shape = (Path(sys.argv[1], f"large.{kind}") for kind in ("tlm", "receipt", "json"))


def peak_bytes(*arguments) -> int:
    _, status, usage = os.wait4(subprocess.Popen(["node", *arguments], stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0, arguments
    return usage.ru_maxrss * 1024


def run_and_verify(what: str, tokens: int) -> None:
    turn = ["Hello", f"--max-tokens={tokens}", "--ignore-eos", "--model", model, "--receipt", receipt]
    peak_bytes("bin/tallystick.js", "run", *turn, "--backend=cpu")
    peak = peak_bytes("bin/tallystick.js", "verify", receipt, model, "--backend=wasm")
    model.unlink()
    print(f"{what} verified in {peak / GIB:.2f} GiB")
    assert peak < 2 * GIB


peak_bytes("bench/synthetic.js", "bench/shapes/gemma-4-12b.json", model, "--recipe=q4", "--layers=35")
assert model.stat().st_size > 5 * GIB
run_and_verify("A model over 5 GiB", 8)

sizes = {"vocab_size": 2**18, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 8}
shape.write_text(json.dumps({"model_type": "mistral", "num_hidden_layers": 1} | sizes))
peak_bytes("bench/synthetic.js", shape, model)
run_and_verify("A turn with over 4 GiB of logits", 4200)
