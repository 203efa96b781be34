"""The bytes of each token, and the certified text (section 8)."""

import json
import re
from typing import Any

from .outcome import require

_PLAIN = [byte for byte in range(0x21, 0x100) if not 0x7F <= byte <= 0xA0 and byte != 0xAD]
_MOVED = [byte for byte in range(256) if byte not in _PLAIN]
BYTE_OF = {chr(byte): byte for byte in _PLAIN} | {chr(0x100 + i): byte for i, byte in enumerate(_MOVED)}
DECODERS = re.compile("ByteLevel |((Replace|Metaspace) )*(ByteFallback )?(Fuse )?(Strip )?")


def _decoder_steps(decoder: dict[str, Any] | None) -> list[dict[str, Any]]:
    require(decoder, "the tokenizer has no decoder")
    if decoder["type"] == "Sequence":
        return [step for inner in decoder["decoders"] for step in _decoder_steps(inner)]
    require(decoder["type"] != "Replace" or "String" in decoder["pattern"], "the decoder replaces by pattern")
    require(decoder["type"] != "Strip" or (decoder["content"], decoder["stop"]) == (" ", 0), "the decoder strips text")
    return [decoder]


class Vocabulary:
    def __init__(self, data: bytes) -> None:
        self.source: dict[str, Any] = json.loads(data)
        model, added = self.source["model"], self.source.get("added_tokens") or []
        require(model.get("type", "BPE") == "BPE" and "merges" in model, "the tokenizer is not BPE")
        self.entries: dict[int, str] = {token: entry for entry, token in model["vocab"].items()}
        require(len(self.entries) == len(model["vocab"]), "two tokens have one id")
        self.entries |= {token["id"]: token["content"] for token in added}
        require(all(token < 2**20 for token in self.entries), "a token's id is too large")
        self.controls: dict[int, str] = {token["id"]: token["content"] for token in added if token["special"]}
        self.decoder = _decoder_steps(self.source.get("decoder"))
        require(DECODERS.fullmatch("".join(step["type"] + " " for step in self.decoder)), "the decoder is not allowed")

    def bytes_of(self, token: int) -> bytes:
        if token in self.controls or token not in self.entries:
            return b""
        entry = self.entries[token]
        for step in self.decoder:
            match step["type"]:
                case "ByteLevel" if all(character in BYTE_OF for character in entry):
                    return bytes(BYTE_OF[character] for character in entry)
                case "Replace":
                    entry = entry.replace(step["pattern"]["String"], step["content"])
                case "Metaspace":
                    entry = entry.replace(step["replacement"], " ")
                case "ByteFallback" if re.fullmatch("<0x[0-9A-Fa-f]{2}>", entry):
                    return bytes.fromhex(entry[3:5])
        return entry.encode()


def certified_text(data: bytes, stops: list[bytes]) -> str:
    found = [(data.find(stop) + len(stop), data.find(stop)) for stop in stops if stop in data]
    # Python replaces each maximal bad subsequence and keeps a leading U+FEFF, just as the contract asks.
    return data[: min(found)[1] if found else None].decode(errors="replace")
