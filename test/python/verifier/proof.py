"""Fault proofs: one step of a signed trace, computed again (section 16)."""

import io
import struct
from typing import Any

from . import attention, codec, operations, sampler, shapes, tensors
from .digests import PIECE, climb, digest, leaf_hash
from .envelope import Envelope, Kind, read_envelopes
from .manifest import MODEL_PIECE, Manifest, Step, tensor_name
from .outcome import Failure, Malformed, blame_file, require
from .shapes import binary, integer
from .statement import read_signed
from .trace import CLAIM, Layout, piece_hashes, read_work
from .trust import Trust
from .values import Value, is_value

Opening = dict[str, bytes]

OPENING = shapes.record({"data": binary(), "path": binary()})
PROOF = {
    "trace": binary(),
    "work": binary(),
    "position": integer(),
    "step": integer(),
    "piece": integer(),
    "manifest": OPENING,
    "output": OPENING,
    "inputs": shapes.list_of(OPENING),
    "tensor": shapes.nil_or(OPENING),
}


class _Proof:
    def __init__(self, fields: dict[str, Any], claim: dict[str, Any]) -> None:
        self.fields, self.claim = fields, claim
        self.position, self.index, self.piece = fields["position"], fields["step"], fields["piece"]
        require(digest("work", fields["work"]) == claim["work"], "the work is not the trace's")
        self.manifest = self._open_manifest(fields["manifest"])
        self.work = read_work(fields["work"], self.manifest)
        self.layout = Layout(self.manifest, len(self.work["tokens"]))
        require(claim["leaves"] == self.layout.leaves, "the trace has another number of leaves than its plan makes")
        require(self.position < len(self.work["tokens"]) and self.index < len(self.layout.pieces), "no such step")
        require(self.piece < self.layout.pieces[self.index], "no such piece")
        output = fields["output"]
        require(len(output["data"]) == 32, "the output is not a hash")
        self._fit_trace({self.layout.leaf(self.position, self.index, self.piece): output["data"]}, output)

    def _open_manifest(self, opening: Opening) -> Manifest:
        # Only the manifest tells the tree's size, but leaf 0 needs none: its whole path lies to its right.
        depth = len(opening["path"]) // 32
        require(depth < 64, "the manifest's path is too long")
        self._fit_model({0: leaf_hash(opening["data"])}, opening, 2**depth)
        return Manifest(opening["data"])

    def _fit_model(self, hashes: dict[int, bytes], opening: Opening, leaves: int) -> None:
        root, _ = climb(0, leaves, hashes, opening["path"])
        require(digest("model", root) == self.claim["model"], "an opening does not fit the model id")

    def _fit_trace(self, hashes: dict[int, bytes], opening: Opening) -> None:
        root, _ = climb(0, self.layout.leaves, hashes, opening["path"])
        require(root == self.claim["root"], "an opening does not fit the trace's root")

    def _open_input(self, name: str, positions: range, opening: Opening) -> list[Value]:
        form = struct.Struct(f"<{1 + self.manifest.widths[name]}i")
        require(len(opening["data"]) == form.size * len(positions), "an input has the wrong length")
        values = [Value(digits, exponent) for exponent, *digits in form.iter_unpack(opening["data"])]
        require(all(map(is_value, values)), "an input is not a value")
        hashes = {
            self.layout.leaf(position, self.layout.index[name], piece): piece_hash
            for position, value in zip(positions, values, strict=True)
            for piece, piece_hash in enumerate(piece_hashes(value))
        }
        self._fit_trace(hashes, opening)
        return values

    def _open_inputs(self, step: Step) -> list[list[Value]]:
        wanted = [(name, range(self.position, self.position + 1)) for name in step["inputs"]]
        if step["op"] == "attention":
            seen = attention.visible(self.position, step["window"])
            wanted += [(name, seen) for name in self.manifest.steps[step["cache"]]["inputs"]]
        require(len(wanted) == len(self.fields["inputs"]), "the step has another number of inputs")
        return [self._open_input(*each, opening) for each, opening in zip(wanted, self.fields["inputs"], strict=True)]

    def _open_tensor(self, step: Step) -> tensors.Tensor | None:
        name, opening = tensor_name(step), self.fields["tensor"]
        require((name is None) == (opening is None), "a tensor is missing, or is not needed")
        if name is None:
            return None
        description = self.manifest.tensors[name]
        size = tensors.byte_size(description)
        start, end = 0, size
        if description["type"] == "matrix":
            row, rows = (
                (self.work["tokens"][self.position], 1) if step["op"] == "embed" else (self.piece * PIECE, PIECE)
            )
            start = row * tensors.record_size(description)
            end = min(size, start + rows * tensors.record_size(description))
        first, skip = divmod(start, MODEL_PIECE)
        data = opening["data"]
        require(len(data) == min(size, end + -end % MODEL_PIECE) - (start - skip), "the tensor has the wrong length")
        pieces = (data[at : at + MODEL_PIECE] for at in range(0, len(data), MODEL_PIECE))
        hashes = dict(enumerate(map(leaf_hash, pieces), self.manifest.first_leaf[name] + first))
        self._fit_model(hashes, opening, self.manifest.leaves)
        return tensors.load(description, data[skip : skip + end - start])

    def _sample(self, logits: list[int]) -> Value:
        work, length = self.work, self.work["prompt"]
        if self.position < length - 1:
            return Value([0, 0], 0)
        prompt, output = work["tokens"][:length], work["tokens"][length : self.position + 1]
        token = sampler.pick(logits, work["sampler"], work["seed"], work["choice"], prompt, output)
        return Value([token, sampler.log_probability(logits, token)], 0)

    def right_hash(self) -> bytes:
        """The hash that the piece at the place must have, given what the step reads."""
        plan = self.manifest.plan
        step = plan[self.index] if self.index < len(plan) else {"op": "sample", "inputs": [plan[-1]["name"]]}
        opened, tensor = self._open_inputs(step), self._open_tensor(step)
        inputs = [values[0] for values in opened]
        match step["op"]:
            case "sample":
                output = self._sample(inputs[0].digits)
            case "store":
                heads = attention.store(*inputs, step["headWidth"])
                output = Value([a for head in heads for kept in head for a in (kept.exponent, *kept.digits)], 0)
            case "attention":
                width = self.manifest.steps[step["cache"]]["headWidth"]
                cache = [attention.store(keys, values, width) for keys, values in zip(*opened[1:], strict=True)]
                output = attention.attention(inputs[0], attention.visible(self.position, step["window"]), cache)
            case _:
                output = operations.apply(step, inputs, tensor, self.position, 0)
        # Of a linear's matrix, only the rows of this piece were opened.
        return piece_hashes(output)[0 if step["op"] == "linear" else self.piece]


def _read_claim(data: bytes) -> tuple[bytes, dict[str, Any]]:
    try:
        trace = next(read_envelopes(io.BytesIO(data)))
        require(trace.kind == Kind.TRACE and trace.signed_part() == data, "this is not the signed part of a trace")
        return trace.key, read_signed(trace, CLAIM, "the trace's claim")
    except Failure as failure:
        if failure.outcome.outcome == "undecided":
            raise
        raise Malformed(str(failure)) from failure


def check_proof(envelope: Envelope, trust: Trust) -> int:
    """The position at which the trace is shown to be wrong."""
    try:
        fields = shapes.check(codec.decode(envelope.attachment), PROOF, "the proof")
        key, claim = _read_claim(fields["trace"])
        right = _Proof(fields, claim).right_hash()
    except Malformed as error:
        raise blame_file("bad-proof", error) from error
    if right == fields["output"]["data"]:
        raise blame_file("no-fault", "the step gives what the trace says")
    if trust.roles:
        trust.check(key, "receipts")
    return fields["position"]
