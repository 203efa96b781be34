"""Predicates from which the specification's tables of fields are built."""

import re
from collections.abc import Callable
from typing import Any

from .outcome import require, undecided

Shape = Callable[[Any], bool]


def integer(low: int = 0, high: int = 2**53 - 1) -> Shape:
    # Python's booleans are integers too, so isinstance would let them in.
    return lambda value: type(value) is int and low <= value <= high


def binary(low: int = 0, high: int = 2**32) -> Shape:
    return lambda value: isinstance(value, bytes) and low <= len(value) <= high


def text(high: int) -> Shape:
    return lambda value: binary(0, high)(value) and value.decode(errors="ignore").encode() == value


def matching(pattern: str) -> Shape:
    return lambda value: isinstance(value, str) and re.fullmatch(pattern, value) is not None


def one_of(*choices: object) -> Shape:
    return lambda value: any(type(value) is type(choice) and value == choice for choice in choices)


def nil_or(shape: Shape) -> Shape:
    return lambda value: value is None or shape(value)


def list_of(shape: Shape, low: int = 0, high: int = 2**32) -> Shape:
    return lambda value: isinstance(value, list) and low <= len(value) <= high and all(map(shape, value))


def pair(first: Shape, second: Shape) -> Shape:
    return lambda value: isinstance(value, list) and len(value) == 2 and first(value[0]) and second(value[1])


def map_of(key: Shape, item: Shape) -> Shape:
    return lambda value: isinstance(value, dict) and all(key(k) and item(v) for k, v in value.items())


def record(fields: dict[str, Shape]) -> Shape:
    return lambda value: (
        isinstance(value, dict) and value.keys() == fields.keys() and all(fields[k](v) for k, v in value.items())
    )


def check(value: Any, fields: dict[str, Shape], what: str) -> dict[str, Any]:
    """Like `record`, but says which field is wrong."""
    require(isinstance(value, dict) and value.keys() == fields.keys(), f"{what} has other fields than it must")
    for key, shape in fields.items():
        require(shape(value[key]), f"{what} has a bad {key}")
    return value


def check_versions(value: Any, *keys: str) -> None:
    """Comes before `check`, since a later version may have other fields."""
    if isinstance(value, dict) and any(integer(2)(value.get(key)) for key in keys):
        raise undecided("newer-format", "it is of a later version")


def check_extensions(value: dict[str, Any]) -> None:
    if any(extension["critical"] for extension in value["extensions"].values()):
        raise undecided("newer-format", "it has a critical extension")


BOOLEAN = one_of(False, True)
NAME = matching(r"[!-~]{1,1024}")
DIGEST = binary(32, 32)
TOKEN = integer(0, 2**20 - 1)
COUNT = integer(1, 2**20)
ROLE = one_of("receipts", "verdicts")
ORIGIN = record({"repository": nil_or(NAME), "commit": nil_or(NAME), "recipe": NAME, "importer": NAME})
EXTENSIONS = map_of(lambda key: NAME(key) and "." in key, record({"critical": BOOLEAN, "data": binary()}))

MILLION = 10**6
KNOBS = {
    "temperature": integer(0, 100 * MILLION),
    "topK": integer(0, 2**20),
    "topP": integer(0, MILLION),
    "minP": integer(0, MILLION),
    "repetitionPenalty": integer(1, 10 * MILLION),
    "frequencyPenalty": integer(-2 * MILLION, 2 * MILLION),
    "presencePenalty": integer(-2 * MILLION, 2 * MILLION),
}
BIAS = integer(-100 * MILLION, 100 * MILLION)
SAMPLER = {**KNOBS, "logitBias": list_of(pair(TOKEN, BIAS))}


def is_rising(numbers: list[int]) -> bool:
    return numbers == sorted(set(numbers))
