"""Times transformers in bfloat16, with random weights: peer.py CONFIG DEVICE PROMPT_TOKENS OUTPUT_TOKENS [LAYERS]"""
import json
import sys
import time

import torch
from transformers import AutoConfig, AutoModelForCausalLM

path, device, prompt, output, *layers = sys.argv[1:]
with open(path) as file:
    settings = json.load(file)
if layers:
    settings["num_hidden_layers"] = int(layers[0])
with torch.device(device):
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**settings), dtype=torch.bfloat16).eval()


@torch.inference_mode()
def seconds(prompt_tokens: int, steps: int) -> float:
    tokens, cache = torch.arange(prompt_tokens, device=device)[None] % 256, None
    start = time.perf_counter()
    for _ in range(steps):
        result = model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
        tokens, cache = result.logits.argmax(-1), result.past_key_values
        tokens.item()  # waits for the device
    return time.perf_counter() - start


for _ in range(2):  # the first round warms up
    speeds = {"prefill": int(prompt) / seconds(int(prompt), 1), "decode": int(output) / seconds(1, int(output))}
print(json.dumps({"peer": f"transformers, bf16, {device}"} | {work: round(speed, 1) for work, speed in speeds.items()}))
