"""Keys, successions and revocations (section 13)."""

import re
from collections import defaultdict

from .checkpoint import Checkpoint, TreeHead
from .digests import sha256
from .envelope import Envelope
from .outcome import Failure, blame_file, require, undecided
from .shapes import DIGEST, ROLE, integer
from .statement import read_signed

ENTRY = re.compile(
    r"(?P<revoked>revoked:)?(?P<text>tallystick:(?P<role>receipts|verdicts):(?P<key>[0-9a-f]{64}))(?P<sum>[0-9a-f]{8})"
    r"(?(revoked)(?::after:(?P<ledger>[0-9a-f]{32}):(?P<size>0|[1-9][0-9]{0,15}):(?P<root>[0-9a-f]{64}))?)"
)
SUCCESSION = {"role": ROLE, "successor": DIGEST, "timeMs": integer()}


class Trust:
    def __init__(self) -> None:
        self.roles: dict[bytes, set[str]] = defaultdict(set)
        # None stands for a whole revocation.
        self.revocations: dict[bytes, list[TreeHead | None]] = {}

    def add(self, entry: str) -> None:
        """Takes the text of a key or a revocation."""
        found = ENTRY.fullmatch(entry)
        require(found and sha256(found["text"].encode())[:4].hex() == found["sum"], "not a key or a revocation")
        key = bytes.fromhex(found["key"])
        if not found["revoked"]:
            self.roles[key].add(found["role"])
            return
        after = None
        if found["ledger"]:
            after = TreeHead(bytes.fromhex(found["ledger"]), int(found["size"]), bytes.fromhex(found["root"]))
        self.revocations.setdefault(key, []).append(after)

    def _role_failure(self, key: bytes, role: str) -> Failure | None:
        if key not in self.roles:
            return undecided("untrusted-key", "the key is not trusted")
        return None if role in self.roles[key] else undecided("wrong-role", f"the key is not trusted for {role}")

    def failure(self, key: bytes, role: str) -> Failure | None:
        """Why a key is not good for what no ledger holds."""
        return (
            undecided("revoked-key", "the key is revoked") if key in self.revocations else self._role_failure(key, role)
        )

    def check(self, key: bytes, role: str) -> None:
        if failure := self.failure(key, role):
            raise failure

    def follow(self, envelope: Envelope) -> None:
        succession = read_signed(envelope, SUCCESSION, "the succession")
        if self.failure(envelope.key, succession["role"]) is None:
            self.roles[succession["successor"]].add(succession["role"])

    def check_receipt(self, key: bytes, ledger: bytes, index: int, vouched: bool) -> None:
        revocations = self.revocations.get(key, [])
        sizes = [after.size for after in revocations if after and after.ledger == ledger]
        if vouched and (not revocations or (None not in revocations and sizes and index < min(sizes))):
            return
        self.check(key, "receipts")

    def check_checkpoint(self, checkpoint: Checkpoint) -> None:
        failure = undecided("untrusted-key", "no trusted key signed the checkpoint")
        # A checkpoint names its key only by a short id, so each known key is tried.
        for key in filter(checkpoint.signatures_of, {**self.roles, **self.revocations}):
            if not checkpoint.is_signed_by(key):
                raise blame_file("signature", "the checkpoint's signature does not hold")
            ours = {
                after for after in self.revocations.get(key, []) if not after or after.ledger == checkpoint.head.ledger
            }
            failure = (
                self._role_failure(key, "receipts") if ours == {checkpoint.head} else self.failure(key, "receipts")
            )
            if failure is None:
                return
        raise failure

    def revoked_after(self, ledger: bytes) -> list[TreeHead]:
        return [after for each in self.revocations.values() for after in each if after and after.ledger == ledger]
