"""Digests and Merkle trees (section 6)."""

import hashlib
import struct
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from .outcome import require

PIECE = 1024


class Subtree(NamedTuple):
    start: int
    end: int
    root: bytes


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def tag(domain: str) -> bytes:
    return f"tallystick/{domain}\0".encode("ascii")


def digest(domain: str, data: bytes) -> bytes:
    return sha256(tag(domain) + data)


def pack_i32(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)


def position_digest(logits: list[int]) -> bytes:
    pieces = (sha256(pack_i32(logits[at : at + PIECE])) for at in range(0, len(logits), PIECE))
    return digest("position", b"".join(pieces))


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\0" + leaf)


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right)


def _left_size(size: int) -> int:
    return 1 << (size - 1).bit_length() - 1


def merkle_root(hashes: Sequence[bytes]) -> bytes:
    if len(hashes) <= 1:
        return hashes[0] if hashes else sha256(b"")
    half = _left_size(len(hashes))
    return node_hash(merkle_root(hashes[:half]), merkle_root(hashes[half:]))


def climb(start: int, end: int, hashes: dict[int, bytes], path: bytes) -> tuple[bytes, list[Subtree]]:
    """The root that some leaves and their path give, and the subtrees that the path stands for."""
    indices = sorted(hashes)
    require(indices and start <= indices[0] and indices[-1] < end, "a leaf is outside the tree")
    others: list[Subtree] = []

    def visit(low: int, high: int) -> bytes | None:
        if bisect_left(indices, low) == bisect_left(indices, high):
            return None
        if high - low == 1:
            return hashes[low]
        middle = low + _left_size(high - low)
        left, right = visit(low, middle), visit(middle, high)
        if left is not None and right is not None:
            return node_hash(left, right)
        other = path[32 * len(others) : 32 * len(others) + 32]
        others.append(Subtree(low, middle, other) if left is None else Subtree(middle, high, other))
        return node_hash(left or other, right or other)

    root = visit(start, end)
    require(len(path) == 32 * len(others), "a path has the wrong length")
    return root, others
