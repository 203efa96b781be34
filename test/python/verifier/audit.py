"""Reads evidence in order, and keeps what one envelope means for another: trust, chains, forks and excerpts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import BinaryIO

from .digests import digest
from .envelope import Envelope, Kind, read_envelopes
from .excerpt import Excerpt, Held
from .model import Models
from .outcome import VERIFIED, Failure, Outcome, blame_file, blame_signer, outcome_of, undecided
from .proof import check_proof
from .statement import STATEMENT, read_signed, read_transcript
from .trust import Trust
from .turn import Turn, check_turn
from .verdict import check_verdict


@dataclass
class Result:
    path: str
    subject: str
    outcome: Outcome = VERIFIED


class Audit:
    def __init__(self, trust: Trust, models: Models, held: list[Held], model_id: bytes | None = None) -> None:
        self.trust, self.models, self.held, self.model_id = trust, models, held, model_id
        self.results: list[Result] = []
        self.turns: list[tuple[bytes, Turn, Result]] = []
        self.places: dict[tuple[bytes, int], bytes] = {}
        self.ledgers: set[bytes] = set()
        self.path = ""
        self.excerpt: Excerpt | None = None
        self.broken = False

    @contextmanager
    def _judging(self, subject: str, silent: bool = False) -> Iterator[Result]:
        """Records how a block of checks ends. A silent block only records a failure."""
        result = Result(self.path, subject)
        try:
            yield result
        except Exception as error:  # noqa: BLE001 - section 12 turns every other failure into undecided.
            result.outcome = outcome_of(error)
        if not silent or result.outcome != VERIFIED:
            self.results.append(result)

    def read(self, path: str, stream: BinaryIO) -> None:
        self.path, self.broken = path, False
        with self._judging("file", silent=True):
            for envelope in read_envelopes(stream):
                self._take(envelope)
        self._close_excerpt()

    def _take(self, envelope: Envelope) -> None:
        match envelope.kind:
            case Kind.HEAD | Kind.PATH:
                self._extend_excerpt(envelope)
            case Kind.RECEIPT:
                vouched = self.excerpt is not None and self._extend_excerpt(envelope)
                self._receipt(envelope, vouched)
            case Kind.SUCCESSION:
                with self._judging("succession", silent=True):
                    self.trust.follow(envelope)
            case Kind.VERDICT:
                with self._judging("verdict"):
                    check_verdict(envelope, self.trust)
            case Kind.PROOF:
                with self._judging("proof") as result:
                    result.outcome = replace(VERIFIED, position=check_proof(envelope, self.trust))
        if self.excerpt and self.excerpt.next == self.excerpt.end:
            self._close_excerpt()

    def _extend_excerpt(self, envelope: Envelope) -> bool:
        """Whether an excerpt with a good checkpoint has taken the envelope."""
        try:
            if envelope.kind == Kind.HEAD:
                self._close_excerpt()
                self.excerpt, self.broken = Excerpt(envelope), False
                self.ledgers.add(self.excerpt.ledger)
                self.trust.check_checkpoint(self.excerpt.checkpoint)
            elif envelope.kind == Kind.RECEIPT:
                self.excerpt.take_receipt(envelope)
            elif self.excerpt:
                self.excerpt.take_path(envelope)
            # The remaining paths of an excerpt that failed would only repeat its failure.
            elif not self.broken:
                raise blame_file("ledger", "a path belongs to no excerpt")
        except Failure as failure:
            self.results.append(Result(self.path, "ledger", failure.outcome))
            self.broken |= self.excerpt is not None or envelope.kind == Kind.HEAD
            self.excerpt = None
        return self.excerpt is not None

    def _close_excerpt(self) -> None:
        excerpt, self.excerpt = self.excerpt, None
        if excerpt:
            with self._judging("ledger"):
                excerpt.finish(self.held, self.trust)

    def _receipt(self, envelope: Envelope, vouched: bool) -> None:
        receipt_id, forked = digest("receipt", envelope.payload), False
        with self._judging("receipt") as result:
            statement = read_signed(envelope, STATEMENT, "the statement")
            place = statement["ledger"], statement["index"]
            self.trust.check_receipt(envelope.key, *place, vouched)
            forked = self.places.setdefault(place, receipt_id) != receipt_id
            transcript = read_transcript(statement, envelope.attachment)
            if self.model_id not in (None, statement["model"]):
                raise blame_signer("wrong-model", "the receipt is of another model")
            self.turns.append((receipt_id, check_turn(statement, transcript, self.models), result))
        if forked:
            fork = blame_signer("ledger-fork", "two statements claim one place in a ledger")
            self.results.append(Result(self.path, "ledger", fork.outcome))

    def finish(self) -> list[Result]:
        """Chains are checked last, since a parent may be read after its child."""
        turns = {receipt_id: turn for receipt_id, turn, _ in self.turns}
        for _, turn, result in self.turns:
            if turn.parent in turns and not turn.continues(turns[turn.parent]):
                result.outcome = blame_signer("chain", "the messages do not continue the parent's").outcome
        for ledger in sorted({each.checkpoint.head.ledger for each in self.held} - self.ledgers):
            gap = undecided("ledger-gap", f"no excerpt is of ledger {ledger.hex()}")
            self.results.append(Result(self.path, "ledger", gap.outcome))
        return self.results
