"""Turns text into tokens (section 8)."""

import json
import re
from functools import cached_property
from typing import Any, NamedTuple

import tokenizers

from .outcome import undecided
from .vocabulary import Vocabulary

MAX_WHITE_SPACE = 2**19


class Span(NamedTuple):
    """A control token in a text, by characters."""

    token: int
    start: int
    end: int


def _build(source: dict[str, Any], honoured: bool) -> tokenizers.Tokenizer:
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(source))
    tokenizer.encode_special_tokens = not honoured
    return tokenizer


def _continuing(step: dict[str, Any] | None) -> dict[str, Any] | None:
    """The pre-tokenizer as it acts on a stretch that does not begin the text."""
    if step and step["type"] == "Sequence":
        return step | {"pretokenizers": [_continuing(inner) for inner in step["pretokenizers"]]}
    return step | {"prepend_scheme": "never"} if step and step.get("prepend_scheme") == "first" else step


class Tokenizer:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.controls = vocabulary.controls
        self.model = vocabulary.source["model"] | {"dropout": None}
        self.whole = vocabulary.source | {"truncation": None, "padding": None, "model": self.model}
        # A post-processor could trim the offsets that tell control tokens apart.
        self.bare = self.whole | {"post_processor": None}
        self.built: dict[tuple[bool, bool], tokenizers.Tokenizer] = {}

    @cached_property
    def opening(self) -> list[int]:
        encoding = _build(self.whole, True).encode("a")
        return encoding.ids[: encoding.sequence_ids.index(0)]

    @cached_property
    def _finder(self) -> tokenizers.Tokenizer:
        """With no vocabulary it yields only added tokens, so never a control token that merges reach."""
        return _build(self.bare | {"pre_tokenizer": None, "model": {"type": "BPE", "vocab": {}, "merges": []}}, True)

    def find_controls(self, text: str) -> list[Span]:
        ids = {self._finder.token_to_id(content): token for token, content in self.controls.items()}
        found = self._finder.encode(text)
        return [Span(ids[own], *where) for own, where in zip(found.ids, found.offsets, strict=True) if own in ids]

    def _variant(self, honoured: bool, continuation: bool) -> tokenizers.Tokenizer:
        if (honoured, continuation) not in self.built:
            change = {"pre_tokenizer": _continuing(self.bare.get("pre_tokenizer"))} if continuation else {}
            self.built[honoured, continuation] = _build(self.bare | change, honoured)
        return self.built[honoured, continuation]

    def encode(self, text: str, honoured: bool, continuation: bool = False) -> list[int]:
        if any(len(run) > MAX_WHITE_SPACE for run in re.findall(r"\s+", text)):
            raise undecided("local-limit", "the library cannot cut a run of white space between its own stages")
        tokenizer = self._variant(honoured, continuation)
        split_off = set(self.find_controls(text)) if honoured else set()
        encoding, tokens = tokenizer.encode(text), []
        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            content = self.controls.get(token)
            stands_for_other_text = (
                content and content == self.model.get("unk_token") and content not in text[start:end]
            )
            if content is None or Span(token, start, end) in split_off or stands_for_other_text:
                tokens.append(token)
            else:
                tokens += [piece.id for character in content for piece in tokenizer.model.tokenize(character)]
        return tokens

    def encode_raw(self, text: str) -> list[int]:
        tokens = self.encode(text, True)
        return tokens if tokens[: len(self.opening)] == self.opening else self.opening + tokens

    def encode_placed(self, text: str, placed: list[Span]) -> list[int]:
        found = self.find_controls(text)
        starts = {(span.token, span.start): span.end for span in placed}
        kept = [
            span
            for span in found
            if any(starts.get((span.token, at), span.end + 1) <= span.end for at in range(span.start, span.end))
        ]
        if kept == found:
            return self.encode(text, True)
        tokens, at = [], 0
        for span in kept:
            tokens += [*self.encode(text[at : span.start], False, at > 0), span.token]
            at = span.end
        return tokens + self.encode(text[at:], False, at > 0)
