"""Model files, found by the id that their bytes have (section 7)."""

import mmap
import struct
from functools import cached_property
from pathlib import Path

from . import codec, shapes
from .digests import digest, leaf_hash, merkle_root, sha256
from .manifest import MODEL_PIECE, Manifest
from .outcome import Failure, Malformed, require, undecided
from .tensors import Tensor, byte_size, load
from .tokenizer import Tokenizer
from .vocabulary import Vocabulary

HEADER = b"\x89TLM\r\n\x1a\n" + struct.pack("<I", 1)
FOOTER = struct.Struct("<II32s")
LABEL = {"id": shapes.DIGEST, "origin": shapes.ORIGIN}


class Model:
    def __init__(self, data: memoryview) -> None:
        require(len(data) >= len(HEADER) + FOOTER.size and data[: len(HEADER)] == HEADER, "not a model file")
        manifest_size, label_size, label_hash = FOOTER.unpack(data[-FOOTER.size :])
        label_at = len(data) - FOOTER.size - label_size
        manifest_at = label_at - manifest_size
        require(label_size <= 16 << 10 and manifest_at >= len(HEADER), "a length is past its limit")
        label, encoded = bytes(data[label_at : -FOOTER.size]), bytes(data[manifest_at:label_at])
        require(sha256(label) == label_hash, "the label is damaged")
        shapes.check(codec.decode(label), LABEL, "the label")
        self.manifest = Manifest(encoded)
        descriptions = self.manifest.tensors
        at = len(HEADER)
        require(at + sum(map(byte_size, descriptions.values())) == manifest_at, "the tensors do not fill it")
        self.bodies: dict[str, memoryview] = {}
        hashes = [leaf_hash(encoded)]
        for name, description in descriptions.items():
            body = data[at : at + byte_size(description)]
            at += len(body)
            hashes += [leaf_hash(bytes(body[i : i + MODEL_PIECE])) for i in range(0, len(body), MODEL_PIECE)]
            self.bodies[name] = body
        # The label is only a claim, so its id is never used.
        self.id = digest("model", merkle_root(hashes))

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {name: load(self.manifest.tensors[name], body) for name, body in self.bodies.items()}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tensors[self.manifest.fields["tokenizer"]])

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.vocabulary)


class Models:
    """Hashes the files of a folder only until it meets the id that is wanted."""

    def __init__(self, folder: Path | None) -> None:
        self.unread = sorted(folder.glob("*.tlm")) if folder else []
        self.known: dict[bytes, Model] = {}
        self.refused: list[str] = []

    def find(self, model_id: bytes) -> Model:
        while model_id not in self.known and self.unread:
            path = self.unread.pop()
            try:
                with path.open("rb") as file:
                    model = Model(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))
                self.known[model.id] = model
            except (Malformed, Failure, OSError, ValueError) as error:
                self.refused.append(f"{path.name} is refused: {error}")
        if model_id not in self.known:
            raise undecided("model-unavailable", "; ".join([f"no model has the id {model_id.hex()}", *self.refused]))
        model = self.known[model_id]
        try:
            # Loaded here, so that a broken model is never taken for a fault of the signer's.
            _ = model.tensors, model.vocabulary
        except Malformed as error:
            raise undecided("verifier-fault", f"the model is refused: {error}") from error
        return model
