"""The operations `store` and `attention` (section 4)."""

from functools import reduce
from itertools import groupby
from operator import mul
from typing import NamedTuple

from .values import Value, cut, divide, limit, merge, narrow, rounded, saturate


class Head(NamedTuple):
    key: Value
    value: Value


class Term(NamedTuple):
    """One visible position, whose weight is m * 2^n."""

    position: int
    n: int
    m: int
    value: Value


def power(s: int) -> int:
    t = s % 4096 * 8
    p = 7412 + rounded(2567 * t, 15)
    p = 22789 + rounded(p * t, 15)
    return 32768 + rounded(p * t, 15)


def _fit(x: list[int], e: int) -> Value:
    c, g = narrow(x, e, 16)
    square = sum(a * a for a in c)
    t = next(t for t in range(6) if square <= (2**31 - 2**22) * 4**t)
    return Value([rounded(a, t) for a in c], limit(g + t))


def store(keys: Value, values: Value, head_width: int) -> list[Head]:
    heads = zip(cut(keys.digits, head_width), cut(values.digits, head_width), strict=True)
    return [Head(_fit(key, keys.exponent), narrow(value, values.exponent, 16)) for key, value in heads]


def visible(position: int, window: int) -> range:
    return range(max(0, position - window + 1), position + 1)


def _runs(terms: list[Term], size: int) -> list[list[Term]]:
    return [list(run) for _, run in groupby(terms, lambda term: term.position // size)]


def _denominator(chunk: list[Term]) -> Value:
    b = max(term.n for term in chunk)
    return Value([sum(rounded(term.m, b - term.n) for term in chunk)], b)


def _numerator(chunk: list[Term]) -> Value:
    a = max(term.n + term.value.exponent for term in chunk)
    total = [0] * len(chunk[0].value.digits)
    for block in _runs(chunk, 64):
        u = [rounded(term.m, a - term.n - term.value.exponent) for term in block]
        t = max(0, sum(u).bit_length() - 15)
        w = [min(rounded(weight, t), 32767) for weight in u]
        for i, column in enumerate(zip(*(term.value.digits for term in block), strict=True)):
            total[i] += sum(map(mul, w, column)) << t
    return Value(total, a)


def _fold(first: Value, second: Value) -> Value:
    (x, a), (y, b) = first, second
    c = max(a, b)
    return Value([rounded(p, c - a) + rounded(q, c - b) for p, q in zip(x, y, strict=True)], c)


def _attend(query: Value, positions: range, heads: list[Head]) -> Value:
    terms = []
    for j, (key, value) in zip(positions, heads, strict=True):
        dot = sum(map(mul, query.digits, key.digits))
        score = saturate(rounded(dot, -(query.exponent + key.exponent + 12)), 53)
        terms.append(Term(j, score // 4096, power(score) << 8, value))
    chunks = _runs(terms, 256)
    numerator, a = reduce(_fold, map(_numerator, chunks))
    (denominator,), b = reduce(_fold, map(_denominator, chunks))
    return divide(numerator, a - b, denominator, 0)


def attention(x: Value, positions: range, cache: list[list[Head]]) -> Value:
    """`cache` holds what was stored at each of the visible `positions`."""
    queries = cut(x.digits, len(cache[0][0].key.digits))
    share = len(queries) // len(cache[0])
    return merge(
        [_attend(_fit(q, x.exponent), positions, [heads[h // share] for heads in cache]) for h, q in enumerate(queries)]
    )
