"""Checkpoints of a ledger (section 14)."""

import base64
import re
from dataclasses import dataclass
from typing import NamedTuple

from . import ed25519
from .digests import sha256
from .outcome import Malformed, require

FORM = re.compile(
    r"(?P<body>(?P<name>tallystick/(?P<ledger>[0-9a-f]{32}))\n(?P<size>0|[1-9][0-9]{0,15})\n(?P<root>.{44})\n(?:.+\n)*)"
    r"\n(?P<signatures>(?:\u2014 \S+ \S+\n)+)"
)


class TreeHead(NamedTuple):
    ledger: bytes
    size: int
    root: bytes


@dataclass(frozen=True)
class Checkpoint:
    head: TreeHead
    name: bytes
    body: bytes
    signatures: list[bytes]

    def signatures_of(self, key: bytes) -> list[bytes]:
        key_id = sha256(self.name + b"\n\1" + key)[:4]
        return [line[4:] for line in self.signatures if line[:4] == key_id]

    def is_signed_by(self, key: bytes) -> bool:
        return any(ed25519.holds(key, self.body, signature) for signature in self.signatures_of(key))


def _base64(text: str) -> bytes:
    data = base64.b64decode(text, validate=True)
    require(base64.b64encode(data).decode() == text, "the base64 is not canonical")
    return data


def parse(data: bytes) -> Checkpoint:
    try:
        text = data.decode()
        found = FORM.fullmatch(text) if len(text) <= 65536 else None
        require(found, "this is not a checkpoint")
        head = TreeHead(bytes.fromhex(found["ledger"]), int(found["size"]), _base64(found["root"]))
        lines = [line.split(" ") for line in found["signatures"].split("\n")[:-1]]
        signatures = [_base64(signature) for _, name, signature in lines if name == found["name"]]
    except ValueError as error:
        raise Malformed(f"this is not a checkpoint: {error}") from error
    require(len(head.root) == 32 and head.size < 2**53, "the checkpoint has a bad root or size")
    return Checkpoint(head, found["name"].encode(), found["body"].encode(), signatures)
