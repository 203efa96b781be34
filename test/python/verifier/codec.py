"""Canonical MessagePack (section 6)."""

import re
from typing import Any

from .outcome import Malformed, require

PRINTABLE = re.compile(rb"[\x20-\x7e]*")
MAX_DEPTH = 16
# Each long form's first byte, with the size of the number that follows it.
UNSIGNED = {0xCC: 1, 0xCD: 2, 0xCE: 4}
SIGNED = {0xD0: 1, 0xD1: 2, 0xD2: 4, 0xD3: 8}
BIN = {0xC4: 1, 0xC5: 2, 0xC6: 4}
STRING = {0xD9: 1, 0xDA: 2, 0xDB: 4}
ARRAY = {0xDC: 2, 0xDD: 4}
MAP = {0xDE: 2, 0xDF: 4}
CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}


def _shortest(forms: dict[int, int], number: int, signed: bool = False) -> bytes:
    for first, size in forms.items():
        span = 1 << 8 * size
        if -span // 2 <= number < span // 2 if signed else number < span:
            return bytes([first]) + number.to_bytes(size, "big", signed=signed)
    raise Malformed("a number is too large")


def _head(short: int, short_limit: int, forms: dict[int, int], length: int) -> bytes:
    return bytes([short + length]) if length < short_limit else _shortest(forms, length)


def encode(value: Any) -> bytes:
    if value is None:
        return b"\xc0"
    if isinstance(value, bool):
        return b"\xc3" if value else b"\xc2"
    if isinstance(value, int):
        require(abs(value) < 2**53, "an integer is too large")
        if -32 <= value < 128:
            return bytes([value & 0xFF])
        return _shortest(UNSIGNED, value) if 0 <= value < 2**32 else _shortest(SIGNED, value, signed=True)
    if isinstance(value, bytes):
        return _shortest(BIN, len(value)) + value
    if isinstance(value, str):
        return _head(0xA0, 32, STRING, len(value)) + value.encode("ascii")
    if isinstance(value, list):
        return _head(0x90, 16, ARRAY, len(value)) + b"".join(map(encode, value))
    return _head(0x80, 16, MAP, len(value)) + b"".join(encode(key) + encode(value[key]) for key in sorted(value))


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

    def take(self, count: int) -> bytes:
        require(self.at + count <= len(self.data), "the MessagePack ends early")
        self.at += count
        return self.data[self.at - count : self.at]

    def number(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "big", signed=signed)

    def value(self, depth: int) -> Any:
        first = self.number(1)
        if first < 0x80 or first >= 0xE0:
            return first if first < 0x80 else first - 256
        if first in CONSTANTS:
            return CONSTANTS[first]
        if first in UNSIGNED:
            return self.number(UNSIGNED[first])
        if first in SIGNED:
            return self.number(SIGNED[first], signed=True)
        if first in BIN:
            return self.take(self.number(BIN[first]))
        if 0xA0 <= first < 0xC0 or first in STRING:
            text = self.take(self.number(STRING[first]) if first in STRING else first - 0xA0)
            require(PRINTABLE.fullmatch(text), "a string is not printable ASCII")
            return text.decode("ascii")
        require(depth < MAX_DEPTH, "the MessagePack nests too deep")
        if 0x90 <= first < 0xA0 or first in ARRAY:
            length = self.number(ARRAY[first]) if first in ARRAY else first - 0x90
            return [self.value(depth + 1) for _ in range(length)]
        require(first < 0x90 or first in MAP, "a type is not allowed")
        fields = {}
        for _ in range(self.number(MAP[first]) if first in MAP else first - 0x80):
            key = self.value(depth + 1)
            require(isinstance(key, str), "a key is not a string")
            fields[key] = self.value(depth + 1)
        return fields


def decode(data: bytes) -> Any:
    value = _Reader(data).value(0)
    # One comparison refuses long forms, unsorted or repeated keys, and trailing bytes.
    require(encode(value) == data, "the MessagePack is not canonical")
    return value
