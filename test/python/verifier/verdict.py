"""Verdicts, of which a check shows only that their signer says so (section 17)."""

from . import codec, shapes
from .digests import digest
from .envelope import Envelope
from .outcome import Malformed, blame_file, blame_signer
from .shapes import DIGEST, NAME, binary, integer, nil_or, one_of
from .statement import SIGNED, read_signed
from .trust import Trust

VERDICT = {
    **SIGNED,
    "subject": one_of("receipt", "verdict", "proof", "ledger"),
    "sha256": nil_or(DIGEST),
    "receipt": nil_or(DIGEST),
    "entries": nil_or(shapes.pair(integer(), integer())),
    "outcome": one_of("verified", "refuted", "undecided"),
    "code": NAME,
    "blame": one_of(None, "signer", "file"),
    "position": nil_or(integer()),
    "origin": one_of(None, "confirmed", "claimed"),
    "backend": nil_or(NAME),
    "detail": DIGEST,
}
DETAIL = {"text": binary(), "logits": nil_or(DIGEST), "replayMs": integer()}


def check_verdict(envelope: Envelope, trust: Trust) -> None:
    verdict = read_signed(envelope, VERDICT, "the verdict")
    trust.check(envelope.key, "verdicts")
    if not envelope.attachment:
        return
    if digest("detail", envelope.attachment) != verdict["detail"]:
        raise blame_file("format", "the detail is not the verdict's")
    try:
        shapes.check(codec.decode(envelope.attachment[32:]), DETAIL, "the detail")
    except Malformed as error:
        raise blame_signer("format", error) from error
