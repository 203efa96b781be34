"""What a check can conclude (section 12)."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    outcome: str
    code: str
    blame: str | None = None
    position: int | None = None
    reason: str = ""


VERIFIED = Outcome("verified", "ok")


class Failure(Exception):
    """Ends a checklist, since the first check that fails decides."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


class Malformed(Exception):
    """Bytes break a rule. Only the caller knows whose fault that is."""


def blame_signer(code: str, reason: object, position: int | None = None) -> Failure:
    return Failure(Outcome("refuted", code, "signer", position, str(reason)))


def blame_file(code: str, reason: object) -> Failure:
    return Failure(Outcome("refuted", code, "file", None, str(reason)))


def undecided(code: str, reason: object) -> Failure:
    return Failure(Outcome("undecided", code, None, None, str(reason)))


def require(holds: object, reason: str) -> None:
    if not holds:
        raise Malformed(reason)


def outcome_of(error: Exception) -> Outcome:
    """A fault of the verifier's own must never count against the evidence."""
    if isinstance(error, Failure):
        return error.outcome
    code = "local-limit" if isinstance(error, MemoryError | RecursionError) else "verifier-fault"
    return undecided(code, repr(error)).outcome
