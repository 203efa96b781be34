"""The frame around all evidence (section 11)."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO

from . import ed25519
from .digests import tag
from .outcome import blame_file, undecided

MAGIC = b"\x89TLY\r\n\x1a\n"
HEADER = struct.Struct("<8sHHII")
MAX_PAYLOAD = 16 << 10
MAX_ENVELOPE = 256 << 20


class Kind(IntEnum):
    RECEIPT = 1
    VERDICT = 2
    TRACE = 3
    SUCCESSION = 4
    PROOF = 5
    HEAD = 6
    PATH = 7


@dataclass(frozen=True)
class Envelope:
    kind: Kind
    payload: bytes
    key: bytes
    signature: bytes
    attachment: bytes

    def signed_part(self) -> bytes:
        return HEADER.pack(MAGIC, self.kind, 1, len(self.payload), 0) + self.payload + self.key + self.signature

    def check_signature(self) -> None:
        message = tag("signature") + struct.pack("<HH", self.kind, 1) + self.key + self.payload
        if not ed25519.holds(self.key, message, self.signature):
            raise blame_file("signature", "the signature does not hold")


def _take(stream: BinaryIO, count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise blame_file("format", "the file ends early")
    return data


def _read_one(stream: BinaryIO, first_byte: bytes) -> Envelope:
    magic, kind, version, payload, attachment = HEADER.unpack(first_byte + _take(stream, HEADER.size - 1))
    if magic != MAGIC or kind == 0 or version == 0:
        raise blame_file("format", "this is not an envelope")
    if kind > max(Kind) or version > 1:
        raise undecided("newer-format", "the envelope is of a later kind or version")
    signed = kind < Kind.PROOF
    size = HEADER.size + payload + 96 * signed + attachment
    if payload > MAX_PAYLOAD * signed or (size > MAX_ENVELOPE and kind not in (Kind.TRACE, Kind.PROOF)):
        raise blame_file("format", "a length is past its limit")
    return Envelope(Kind(kind), *(_take(stream, count) for count in (payload, 32 * signed, 64 * signed, attachment)))


def read_envelopes(stream: BinaryIO) -> Iterator[Envelope]:
    """A bad frame ends the file, since nothing says where the next envelope begins."""
    yield _read_one(stream, _take(stream, 1))
    while first_byte := stream.read(1):
        yield _read_one(stream, first_byte)
