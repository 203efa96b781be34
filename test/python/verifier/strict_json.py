"""JSON under the rules of section 6."""

import json
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NoReturn

from .outcome import Malformed, require

MAX_DEPTH = 128
SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Number:
    """Keeps its text, since a double would round it."""

    text: str

    def exact(self) -> Fraction:
        require(len(self.text) <= 64, "a number is too long")
        digits, _, exponent = self.text.lower().partition("e")
        # With at most 64 digits, a number past these exponents is out of every range, or below every rounding.
        return Fraction(digits) * Fraction(10) ** max(-200, min(200, int(exponent or 0)))


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(members)
    require(len(result) == len(members), "a key is repeated")
    return result


def _refuse(word: str) -> NoReturn:
    raise Malformed(f"{word} is not JSON")


def _check(value: Any, depth: int) -> None:
    if isinstance(value, str):
        require(not SURROGATE.search(value), "a surrogate is unpaired")
    elif isinstance(value, list | dict):
        require(depth < MAX_DEPTH, "the JSON nests too deep")
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check(item, depth + 1)


def parse(data: bytes) -> Any:
    try:
        value = json.loads(
            data.decode(), object_pairs_hook=_object, parse_int=Number, parse_float=Number, parse_constant=_refuse
        )
    except (ValueError, RecursionError) as error:
        raise Malformed(f"not JSON: {error}") from error
    _check(value, 0)
    return value


def compact(value: Any) -> str:
    if isinstance(value, Number):
        return value.text
    if isinstance(value, list):
        return "[" + ",".join(map(compact, value)) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{compact(key)}:{compact(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
