"""Excerpts of a ledger: exports, and single receipts with their paths (section 14)."""

from dataclasses import dataclass
from functools import reduce

from . import checkpoint, codec, shapes
from .checkpoint import Checkpoint, TreeHead
from .digests import Subtree, climb, leaf_hash, node_hash, sha256
from .envelope import Envelope
from .outcome import Malformed, blame_file, blame_signer, require, undecided
from .statement import STATEMENT, split_transcript
from .trust import Trust

HEAD = {"checkpoint": shapes.binary(), "first": shapes.integer(), "single": shapes.BOOLEAN}


@dataclass(frozen=True)
class Held:
    """A checkpoint that the user demands, and may have audited up to."""

    checkpoint: Checkpoint
    audited: bool


class Excerpt:
    def __init__(self, head: Envelope) -> None:
        try:
            fields = shapes.check(codec.decode(head.attachment), HEAD, "the excerpt's head")
            self.checkpoint = checkpoint.parse(fields["checkpoint"])
            self.ledger, self.size, root = self.checkpoint.head
            self.first: int = fields["first"]
            self.single: bool = fields["single"]
            self.end = self.first + 1 if self.single else self.size
            require(self.first <= self.end <= self.size, "the excerpt begins past its checkpoint")
        except Malformed as error:
            raise blame_file("format", error) from error
        self.next = self.first
        self.path: bytes | None = None
        self.ahead = [Subtree(0, self.size, root)]
        # The full subtrees that make up all before the next receipt, largest first.
        self.behind: list[Subtree] = []
        self.roots = {self.size: root} | ({0: sha256(b"")} if self.first == 0 else {})

    def take_path(self, envelope: Envelope) -> None:
        if self.path is not None:
            raise blame_file("ledger", "two paths come together")
        self.path = envelope.attachment

    def take_receipt(self, envelope: Envelope) -> None:
        index, subtree, leaf = self.next, self.ahead.pop(), leaf_hash(envelope.signed_part())
        try:
            root, others = climb(subtree.start, subtree.end, {index: leaf}, self.path or b"")
            require(root == subtree.root, f"receipt {index} does not fit the checkpoint")
        except Malformed as error:
            raise blame_file("ledger", error) from error
        self.ahead += sorted((other for other in others if other.start > index), reverse=True)
        self.behind += sorted(other for other in others if other.start < index)
        self._note_root()
        self._append(Subtree(index, index + 1, leaf))
        self._note_root()
        self.next, self.path = index + 1, None
        self._check_entry(envelope, index)

    def _append(self, last: Subtree) -> None:
        while self.behind and self.behind[-1].end - self.behind[-1].start == last.end - last.start:
            left = self.behind.pop()
            last = Subtree(left.start, last.end, node_hash(left.root, last.root))
        self.behind.append(last)

    def _note_root(self) -> None:
        if self.behind:
            roots = (subtree.root for subtree in reversed(self.behind))
            self.roots[self.behind[-1].end] = reduce(lambda right, left: node_hash(left, right), roots)

    def _check_entry(self, envelope: Envelope, index: int) -> None:
        try:
            statement = shapes.check(codec.decode(envelope.payload), STATEMENT, "the statement")
        except Malformed:
            # The receipt's own checklist says what is wrong with it.
            return
        if (statement["ledger"], statement["index"]) != (self.ledger, index):
            raise blame_signer("ledger", f"receipt {index} claims another place")
        if envelope.attachment and split_transcript(statement, envelope.attachment) is None:
            raise blame_file("ledger", f"receipt {index} has another's transcript")

    def _contradicts(self, head: TreeHead) -> bool:
        return self.roots.get(head.size, head.root) != head.root

    def _exceeds(self, head: TreeHead) -> bool:
        return not self.single and head.size > self.size

    def finish(self, held: list[Held], trust: Trust) -> None:
        if self.next < self.end:
            raise blame_file("ledger", f"the excerpt ends before receipt {self.next}")
        ours = [each for each in held if each.checkpoint.head.ledger == self.ledger]
        heads = [each.checkpoint.head for each in ours]
        for each, head in zip(ours, heads, strict=True):
            if self._contradicts(head) or self._exceeds(head):
                # Anyone can write a checkpoint, so only a good one counts against the signer.
                trust.check_checkpoint(each.checkpoint)
        if any(map(self._contradicts, [self.checkpoint.head, *heads, *trust.revoked_after(self.ledger)])):
            raise blame_signer("ledger", "a checkpoint has another root than the tree at its size")
        if any(head.size not in self.roots for head in heads):
            raise undecided("ledger-gap", "a checkpoint that is demanded cannot be compared")
        audited = max((each.checkpoint.head.size for each in ours if each.audited), default=0)
        if not self.single and self.first > audited:
            raise undecided("ledger-gap", f"the receipts before {self.first} have not been audited")
