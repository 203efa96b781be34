"""Requests, and the settings that follow from them (section 9)."""

import re
from dataclasses import dataclass
from fractions import Fraction
from math import floor
from typing import Any

from . import strict_json
from .outcome import require
from .shapes import BIAS, BOOLEAN, COUNT, KNOBS, MILLION, TOKEN, Shape, integer, matching, one_of
from .strict_json import Number

Message = dict[str, str]

KNOB_FIELDS = {
    "temperature": "temperature",
    "topK": "top_k",
    "topP": "top_p",
    "minP": "min_p",
    "repetitionPenalty": "repetition_penalty",
    "frequencyPenalty": "frequency_penalty",
    "presencePenalty": "presence_penalty",
}
# Each of these may only say what would be so without it.
FIXED = {
    "echo": [False],
    "best_of": [Number("1")],
    "suffix": [""],
    "tools": [[]],
    "tool_choice": ["none", "auto"],
    "functions": [[]],
    "function_call": ["none", "auto"],
    "response_format": [{"type": "text"}],
    "modalities": [["text"]],
}
IGNORED = {"model", "stream", "stream_options", "user", "metadata", "store", "service_tier", "safety_identifier"}
IGNORED |= {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "parallel_tool_calls"}
READ = {"messages", "prompt", "chat_template_kwargs", "max_completion_tokens", "max_tokens", "seed", "n", "logit_bias"}
READ |= {"stop", "ignore_eos", "nonce", "parent", "logprobs", "top_logprobs", *KNOB_FIELDS.values()}


@dataclass(frozen=True)
class Request:
    messages: list[Message] | None
    prompt: str | list[int] | None
    template_arguments: dict[str, Any]
    knobs: dict[str, int]
    logit_bias: list[list[int]]
    stop: list[bytes]
    ignore_eos: bool
    max_tokens: int | None
    seed: int | None
    choices: int
    parent: bytes | None

    def settings(self, declared: dict[str, Any], manifest: dict[str, Any]) -> dict[str, Any]:
        return {
            **manifest["defaults"],
            **{knob: declared[knob] for knob in KNOBS if declared[knob] is not None},
            **self.knobs,
            "logitBias": self.logit_bias,
            "stop": self.stop,
            "ignoreEos": self.ignore_eos,
            "maxTokens": self.max_tokens or declared["maxTokens"] or 2**20,
            "context": min(manifest["context"], declared["context"] or 2**20),
        }


def _members(value: Any, allowed: set[str]) -> dict[str, Any]:
    require(isinstance(value, dict), "an object is expected")
    present = {key: item for key, item in value.items() if item is not None}
    require(present.keys() <= allowed, f"unknown members: {sorted(present.keys() - allowed)}")
    return present


def _whole(value: Any, shape: Shape) -> int:
    require(isinstance(value, Number), "a number is expected")
    exact = value.exact()
    require(exact.denominator == 1 and shape(exact.numerator), f"{value.text} is not a whole number in range")
    return exact.numerator


def _decimal(value: Any, shape: Shape) -> int:
    require(isinstance(value, Number), "a number is expected")
    millionths = floor(value.exact() * MILLION + Fraction(1, 2))
    require(shape(millionths), f"{value.text} is out of range")
    return millionths


def _text(value: Any, low: int = 0, high: int = 2**32) -> str:
    require(isinstance(value, str) and low <= len(value.encode()) <= high, "a string of another length is expected")
    return value


def _list(value: Any, low: int, high: int) -> list[Any]:
    require(isinstance(value, list) and low <= len(value) <= high, "a list of another length is expected")
    return value


def _part(value: Any) -> str:
    require(isinstance(value, dict) and value.get("type") == "text", "a part is not text")
    return _text(value.get("text"))


def _message(value: Any) -> Message:
    fields = _members(value, {"role", "content", "name", "tool_calls", "annotations"})
    require(one_of("system", "developer", "user", "assistant")(fields.get("role")), "a role is unknown")
    require(fields.get("tool_calls", []) == fields.get("annotations", []) == [], "a message has more than text")
    content = fields.get("content")
    if not isinstance(content, str):
        content = "".join(map(_part, _list(content, 0, 65536)))
    return {"role": fields["role"], "content": content} | ({"name": _text(fields["name"])} if "name" in fields else {})


def _prompt(value: Any) -> str | list[int]:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str | list):
        value = value[0]
    return _text(value, 1) if isinstance(value, str) else [_whole(token, TOKEN) for token in _list(value, 1, 2**20)]


def _logit_bias(value: Any) -> list[list[int]]:
    require(isinstance(value, dict), "logit_bias is not an object")
    require(all(re.fullmatch("0|[1-9][0-9]{0,6}", key) and TOKEN(int(key)) for key in value), "a bias has no token id")
    return sorted([int(key), _decimal(bias, BIAS)] for key, bias in value.items())


def _check_unused(fields: dict[str, Any]) -> None:
    """These members change no token, but can still have a request refused."""
    require(all(one_of(*FIXED[key])(fields[key]) for key in FIXED.keys() & fields), "it asks for more than text")
    _text(fields.get("nonce", ""), 0, 256)
    if "messages" in fields:
        require(BOOLEAN(fields.get("logprobs", False)), "logprobs is not a boolean")
        require(fields.get("logprobs") or "top_logprobs" not in fields, "top_logprobs needs logprobs")
    else:
        require(not fields.keys() & {"top_logprobs", "chat_template_kwargs", "parent"}, "a member needs messages")
    _whole(fields.get("top_logprobs" if "messages" in fields else "logprobs", Number("0")), integer(0, 20))


def parse(data: bytes) -> Request:
    require(len(data) <= 32 << 20, "the request is too long")
    fields = _members(strict_json.parse(data), READ | IGNORED | FIXED.keys())
    require(("messages" in fields) != ("prompt" in fields), "a request has either messages or a prompt")
    _check_unused(fields)
    arguments, stop = fields.get("chat_template_kwargs", {}), fields.get("stop", [])
    require(isinstance(arguments, dict), "chat_template_kwargs is not an object")
    require(BOOLEAN(fields.get("ignore_eos", False)), "ignore_eos is not a boolean")
    require("parent" not in fields or matching("[0-9a-f]{64}")(fields["parent"]), "parent is not a receipt id")
    limits = [_whole(fields[key], COUNT) for key in ("max_completion_tokens", "max_tokens") if key in fields]
    return Request(
        messages=[_message(item) for item in _list(fields["messages"], 1, 65536)] if "messages" in fields else None,
        prompt=_prompt(fields["prompt"]) if "prompt" in fields else None,
        template_arguments=arguments,
        knobs={
            knob: (_whole if knob == "topK" else _decimal)(fields[key], KNOBS[knob])
            for knob, key in KNOB_FIELDS.items()
            if key in fields
        },
        logit_bias=_logit_bias(fields.get("logit_bias", {})),
        stop=[_text(item, 1, 1024).encode() for item in _list([stop] if isinstance(stop, str) else stop, 0, 64)],
        ignore_eos=fields.get("ignore_eos", False),
        max_tokens=limits[0] if limits else None,
        seed=_whole(fields["seed"], integer(-(2**63), 2**64 - 1)) % 2**64 if "seed" in fields else None,
        choices=_whole(fields.get("n", Number("1")), integer(1, 128)),
        parent=bytes.fromhex(fields["parent"]) if "parent" in fields else None,
    )
