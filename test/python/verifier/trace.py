"""The work of a trace, and where each output lies in its tree (section 15)."""

from itertools import accumulate
from typing import Any

from . import codec, shapes
from .digests import PIECE, leaf_hash, pack_i32
from .manifest import Manifest, Step
from .outcome import require
from .statement import COMPUTED, DRAWS
from .values import Value, cut

CLAIM = {**COMPUTED, "work": shapes.DIGEST, "leaves": shapes.integer(1), "root": shapes.DIGEST}
WORK = {
    **DRAWS,
    "tokens": shapes.list_of(shapes.TOKEN, 1, 2**20),
    "prompt": shapes.COUNT,
    "sampler": shapes.record(shapes.SAMPLER),
}


def read_work(data: bytes, manifest: Manifest) -> dict[str, Any]:
    work = shapes.check(codec.decode(data), WORK, "the work")
    require(work["prompt"] <= len(work["tokens"]) <= manifest.fields["context"], "the work has a bad length")
    tokens = work["tokens"] + [token for token, _ in work["sampler"]["logitBias"]]
    require(max(tokens) < manifest.vocabulary, "a token of the work is past the vocabulary")
    return work


def piece_hashes(value: Value) -> list[bytes]:
    return [leaf_hash(pack_i32([value.exponent, *piece])) for piece in cut(value.digits, PIECE)]


def _width(step: Step, manifest: Manifest) -> int:
    if step["op"] != "store":
        return manifest.widths[step["name"]]
    digits = manifest.widths[step["inputs"][0]]
    return 2 * (digits + digits // step["headWidth"])


class Layout:
    def __init__(self, manifest: Manifest, positions: int) -> None:
        # The last is the step `sample`, whose two digits make one piece.
        self.pieces = [-(-_width(step, manifest) // PIECE) for step in manifest.plan] + [1]
        self.starts = [0, *accumulate(self.pieces)]
        self.index = {step["name"]: i for i, step in enumerate(manifest.plan)}
        self.leaves = positions * self.starts[-1]

    def leaf(self, position: int, step: int, piece: int) -> int:
        return position * self.starts[-1] + self.starts[step] + piece
