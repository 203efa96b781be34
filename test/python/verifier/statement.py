"""A receipt's statement and transcript (section 11)."""

from dataclasses import dataclass
from typing import Any

from . import codec, shapes
from .digests import digest
from .envelope import Envelope
from .outcome import Malformed, blame_file, blame_signer, undecided
from .shapes import COUNT, DIGEST, EXTENSIONS, NAME, TOKEN, Shape, binary, integer, list_of, nil_or, one_of, record

# What statements, traces and verdicts share.
SIGNED = {"contract": one_of(1), "timeMs": integer(), "extensions": EXTENSIONS}
COMPUTED = {**SIGNED, "model": DIGEST, "origin": shapes.ORIGIN, "backend": NAME, "arithmetic": NAME}
DRAWS = {"seed": binary(8, 8), "choice": integer(0, 2**32 - 1)}
STATEMENT = {
    **COMPUTED,
    "text": one_of(1),
    "inputs": DIGEST,
    "output": DIGEST,
    "logits": DIGEST,
    "promptTokens": COUNT,
    "outputTokens": integer(0, 2**20),
    "parent": nil_or(DIGEST),
    "ledger": binary(16, 16),
    "index": integer(),
}
DECLARED = {**shapes.KNOBS, "system": shapes.text(2**32), "maxTokens": COUNT, "context": COUNT}
SETTINGS = {
    **shapes.SAMPLER,
    "stop": list_of(binary()),
    "ignoreEos": shapes.BOOLEAN,
    "maxTokens": COUNT,
    "context": COUNT,
}
INPUTS = {
    **DRAWS,
    "request": binary(),
    "declared": record({key: nil_or(shape) for key, shape in DECLARED.items()}),
    "settings": record(SETTINGS),
    "prompt": list_of(TOKEN),
    "extensions": EXTENSIONS,
}
OUTPUT = {"tokens": list_of(TOKEN), "stop": one_of("eos", "stop", "length", "context", "cancelled"), "marks": binary()}


@dataclass(frozen=True)
class Transcript:
    salt: bytes
    inputs: dict[str, Any]
    output: dict[str, Any]


def read_signed(envelope: Envelope, fields: dict[str, Shape], what: str) -> dict[str, Any]:
    """The checks of signature and statement, which every signed map goes through."""
    envelope.check_signature()
    try:
        value = codec.decode(envelope.payload)
        shapes.check_versions(value, *fields.keys() & {"contract", "text"})
        shapes.check(value, fields, what)
    except Malformed as error:
        raise blame_signer("format", error) from error
    if "extensions" in fields:
        shapes.check_extensions(value)
    return value


def split_transcript(statement: dict[str, Any], data: bytes) -> tuple[bytes, bytes, bytes] | None:
    """The salt and the two parts, if they are the statement's own."""
    salt, end = data[:32], 36 + int.from_bytes(data[32:36], "little")
    inputs, output = data[36:end], data[end:]
    own = (
        digest("inputs", salt + inputs) == statement["inputs"]
        and digest("output", salt + output) == statement["output"]
    )
    return (salt, inputs, output) if own and end <= len(data) else None


def read_transcript(statement: dict[str, Any], data: bytes) -> Transcript:
    if not data:
        raise undecided("transcript-withheld", "the transcript is withheld")
    parts = split_transcript(statement, data)
    if parts is None:
        raise blame_file("transcript", "the transcript is not the statement's")
    try:
        inputs = shapes.check(codec.decode(parts[1]), INPUTS, "the map of inputs")
        output = shapes.check(codec.decode(parts[2]), OUTPUT, "the output")
    except Malformed as error:
        raise blame_signer("format", error) from error
    shapes.check_extensions(inputs)
    count = statement["outputTokens"]
    if (len(inputs["prompt"]), len(output["tokens"]), len(output["marks"])) != (
        statement["promptTokens"],
        count,
        4 * count,
    ):
        raise blame_signer("transcript", "the transcript's counts are not the statement's")
    return Transcript(parts[0], inputs, output)
