"""Picks a token from logits (section 10)."""

import struct
from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import accumulate
from typing import Any

from .attention import power
from .digests import digest
from .shapes import MILLION
from .values import rounded, saturate

LOG2_E = 1549082005
LN_2 = 744261118


def _ratio(a: int, b: int) -> int:
    return (2 * a + b) // (2 * b)


def _fixed(millionths: int) -> int:
    return _ratio(millionths << 16, MILLION)


def _adjust(logits: list[int], settings: dict[str, Any], prompt: list[int], output: list[int]) -> list[int]:
    logits = list(logits)
    for token, bias in settings["logitBias"]:
        logits[token] = saturate(logits[token] + _fixed(bias), 32)
    r = settings["repetitionPenalty"]
    for token in {*prompt, *output}:
        logit = logits[token]
        logits[token] = saturate(_ratio(logit * MILLION, r) if logit > 0 else _ratio(logit * r, MILLION), 32)
    for token, count in Counter(output).items():
        penalty = _fixed(count * settings["frequencyPenalty"] + settings["presencePenalty"])
        logits[token] = saturate(logits[token] - penalty, 32)
    return logits


def _weigh(logits: list[int], temperature: int) -> list[int]:
    rate, best = _ratio(LOG2_E * MILLION, 64 * temperature), max(logits)
    depths = (rounded((best - logit) * rate, 28) for logit in logits)
    return [rounded(power(-depth) << 17, -(-depth // 4096)) for depth in depths]


def _filter(logits: list[int], weights: list[int], settings: dict[str, Any]) -> list[int]:
    kept = sorted((token for token, weight in enumerate(weights) if weight), key=lambda token: (-logits[token], token))
    kept = kept[: settings["topK"] or None]
    sums = list(accumulate(weights[token] for token in kept))
    kept = kept[: bisect_left(sums, settings["topP"] * sums[-1], key=lambda total: total * MILLION) + 1]
    return [token for token in kept if weights[token] * MILLION >= settings["minP"] << 32]


def pick(
    logits: list[int], settings: dict[str, Any], seed: bytes, choice: int, prompt: list[int], output: list[int]
) -> int:
    """The token that follows the prompt and the output so far."""
    logits = _adjust(logits, settings, prompt, output)
    if settings["temperature"] == 0:
        return logits.index(max(logits))
    weights = _weigh(logits, settings["temperature"])
    kept = sorted(_filter(logits, weights, settings))
    sums = list(accumulate(weights[token] for token in kept))
    draw = digest("draw", seed + struct.pack("<II", choice, len(prompt) + len(output)))
    return kept[bisect_right(sums, int.from_bytes(draw[:8], "little") * sums[-1] >> 64)]


def log_probability(logits: list[int], token: int) -> int:
    total = sum(_weigh(logits, MILLION))
    y = total.bit_length() - 33
    m = total >> y
    for _ in range(24):
        m = m * m >> 32
        c = m >> 33
        m, y = m >> c, 2 * y + c
    return logits[token] - max(logits) - rounded(y * LN_2, 38)
