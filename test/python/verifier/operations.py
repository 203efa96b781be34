"""The operations that keep nothing between positions (section 4)."""

from functools import lru_cache
from math import isqrt
from typing import Any

from .tensors import Curve, Matrix
from .values import Value, cut, divide, limit, merge, narrow, rounded, saturate

SINE = [1686629713, -693598668, 85569306, -5026995, 172272, -3864, 61, -1]


def embed(matrix: Matrix, row: int) -> Value:
    return narrow(matrix.weights(row, row + 1)[0].tolist(), matrix.exponent - matrix.shifts[row], 32)


def linear(x: Value, matrix: Matrix) -> Value:
    a, g = narrow(*x, 16)
    digits = [saturate(rounded(total, s), 32) for total, s in zip(matrix.totals(a), matrix.shifts, strict=True)]
    return Value(digits, limit(g + matrix.exponent))


def add(first: Value, second: Value) -> Value:
    (x, e), (z, f) = first, second
    g = max(e, f) - 30
    return narrow([rounded(a, g - e) + rounded(b, g - f) for a, b in zip(x, z, strict=True)], g, 32)


def scale(x: Value, factor: dict[str, int]) -> Value:
    return narrow([a * factor["digits"] for a in x.digits], x.exponent + factor["exponent"], 32)


def norm(x: Value, part: int, epsilon: dict[str, int], gain: Value | None) -> Value:
    gains, gain_exponent = gain or Value([1] * part, 0)
    results = []
    for p in cut(x.digits, part):
        c, g = narrow(p, x.exponent, 24)
        mean = sum(a * a for a in c) // part
        (v,), h = add(narrow([mean], 2 * g, 32), Value([epsilon["digits"]], epsilon["exponent"]))
        k = 30 + h % 2
        products = [a * b for a, b in zip(p, gains, strict=True)]
        results.append(divide(products, x.exponent + gain_exponent, isqrt(v << k), (h - k) // 2))
    return merge(results)


def _sine(t: int) -> int:
    u, p = rounded(t * t, 30), SINE[7]
    for coefficient in reversed(SINE[:7]):
        p = coefficient + rounded(p * u, 30)
    return min(rounded(p * t, 30), 2**30)


@lru_cache(maxsize=4096)  # Every layer asks for the same angles.
def _cos_sin(angle: int) -> tuple[int, int]:
    quadrant, t = divmod(angle, 2**30)
    s, c = _sine(t), _sine(2**30 - t)
    return [(c, s), (-s, c), (-c, -s), (s, -c)][quadrant]


def rope(x: Value, frequencies: list[int], position: int) -> Value:
    n = len(frequencies)
    turns = [_cos_sin(position * frequency % 2**64 >> 32) for frequency in frequencies]
    y = []
    for head in cut(x.digits, 2 * n):
        y += [head[i] * cos - head[n + i] * sin for i, (cos, sin) in enumerate(turns)]
        y += [head[i] * sin + head[n + i] * cos for i, (cos, sin) in enumerate(turns)]
    return narrow(y, x.exponent - 30, 32)


def gate(first: Value, second: Value, curve: Curve) -> Value:
    (x, e), (z, f) = first, second
    return narrow([rounded(a * curve.at(a, e), 24) * b for a, b in zip(x, z, strict=True)], e + f, 16)


def logits(x: Value, cap: dict[str, Any] | None, curve: Curve | None) -> Value:
    if cap is None:
        return Value([saturate(rounded(a, -(x.exponent + 16)), 32) for a in x.digits], -16)
    return Value([rounded(curve.at(a, x.exponent) * cap["factor"], 24) for a in x.digits], -16)


def apply(step: dict[str, Any], inputs: list[Value], tensor: Any, position: int, row: int) -> Value:
    """`row` is the token's row among those that `tensor` holds."""
    match step["op"]:
        case "embed":
            return embed(tensor, row)
        case "constant":
            return tensor
        case "linear":
            return linear(*inputs, tensor)
        case "slice":
            return Value(inputs[0].digits[step["start"] : step["start"] + step["width"]], inputs[0].exponent)
        case "add":
            return add(*inputs)
        case "scale":
            return scale(*inputs, step["factor"])
        case "norm":
            return norm(*inputs, step["part"], step["epsilon"], tensor)
        case "rope":
            return rope(*inputs, tensor, position)
        case "gate":
            return gate(*inputs, tensor)
        case "logits":
            return logits(*inputs, step["cap"], tensor)
    raise ValueError(f"{step['op']} needs a cache")
