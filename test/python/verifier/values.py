"""Values and their helpers (sections 1 and 2), in Python's integers, which cannot overflow."""

from collections.abc import Sequence
from typing import NamedTuple


class Value(NamedTuple):
    digits: list[int]
    exponent: int


def clamp(a: int, low: int, high: int) -> int:
    return min(max(a, low), high)


def saturate(a: int, bits: int) -> int:
    top = (1 << bits - 1) - 1
    return a if -top <= a <= top else clamp(a, -top, top)


def rounded(a: int, n: int) -> int:
    # Shifting first gives the same result without building 2^(n-1), and n reaches 2^42 in attention.
    return ((a >> n - 1) + 1) >> 1 if n > 0 else a << -n


def limit(exponent: int) -> int:
    return clamp(exponent, -1024, 1023)


def narrow(x: Sequence[int], e: int, bits: int) -> Value:
    peak = max(map(abs, x))
    if peak == 0:
        return Value(list(x), -1024)
    s = peak.bit_length() - (bits - 1)
    return Value([saturate(rounded(a, s), bits) for a in x], limit(e + s))


def divide(x: Sequence[int], e: int, d: int, f: int) -> Value:
    y, g = narrow(x, e, 32)
    (c,), h = narrow([d], f, 32)
    r = 2**60 // c
    return Value([rounded(a * r, 30) for a in y], limit(g - h - 30))


def merge(values: Sequence[Value]) -> Value:
    top = max(value.exponent for value in values)
    return Value([rounded(a, top - e) for x, e in values for a in x], top)


def cut(x: list[int], size: int) -> list[list[int]]:
    return [x[at : at + size] for at in range(0, len(x), size)]


def is_value(value: Value) -> bool:
    return value.exponent == limit(value.exponent) and all(abs(a) < 2**31 for a in value.digits)
