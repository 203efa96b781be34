"""Renders a chat template, and tells which control tokens it placed (section 8)."""

import json
import math
import re
from datetime import UTC, datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import ext, nodes, sandbox
from jinja2.parser import Parser

from .digests import sha256
from .outcome import Malformed, require, undecided
from .request import Message
from .strict_json import compact
from .tokenizer import Span

ROLE_MARK = 9999999
ROLE_OPENER = r"<\|(?=\{\{|['\"] *[+~])"
ROLE_TOKEN = re.compile(r"<\|(?:system|developer|user|assistant|tool)\|>")
MAX_OUTPUT = 64 << 20


class _Generation(ext.Extension):
    tags = frozenset({"generation"})

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def _raise_exception(message: object) -> NoReturn:
    raise Malformed(f"the template refuses the request: {message}")


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _double(text: str) -> float:
    require(math.isfinite(float(text)), "a number is past the largest double")
    return float(text)


def _integer(text: str) -> int | float:
    fits = len(text) <= 20 and text != "-0" and -(2**63) <= int(text) < 2**64
    return int(text) if fits else _double(text)


def _render(source: str, variables: dict[str, Any], time_ms: int) -> str:
    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[ext.loopcontrols, _Generation]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _raise_exception
    environment.globals["strftime_now"] = lambda form: datetime.fromtimestamp(time_ms // 1000, UTC).strftime(form)
    parts, size = [], 0
    try:
        for part in environment.from_string(source).generate(variables):
            parts.append(part)
            size += len(part)
            if size > MAX_OUTPUT:
                raise undecided("local-limit", "the template's output is too long")
    except jinja2.TemplateError as error:
        # The contract is minijinja's behaviour, so an error of Jinja2's proves nothing against the signer.
        raise undecided("verifier-fault", f"Jinja2 cannot render the template: {error}") from error
    return "".join(parts)


def _mark(text: str, controls: dict[int, str], secret: str) -> str:
    ids = {content: token for token, content in controls.items()}
    pattern = "|".join([*map(re.escape, sorted(ids, key=len, reverse=True)), ROLE_OPENER])
    return re.sub(pattern, lambda found: f"{secret}{ids.get(found[0], ROLE_MARK):07}", text)


def _unmark(marked: str, controls: dict[int, str], secret: str) -> tuple[str, list[Span]]:
    texts = controls | {ROLE_MARK: "<|"}
    parts, spans, at = [], [], 0
    for i, part in enumerate(re.split(secret + "([0-9]{7})", marked)):
        if i % 2:
            require(int(part) in texts, "the template made a mark of its own")
            spans.append(Span(int(part), at, at + len(texts[int(part)])))
            part = texts[int(part)]
        parts.append(part)
        at += len(part)
    text, ids = "".join(parts), {content: token for token, content in controls.items()}
    placed = [span for span in spans if span.token != ROLE_MARK]
    roles = [ROLE_TOKEN.match(text, span.start) for span in spans if span.token == ROLE_MARK]
    return text, placed + [Span(ids[role[0]], *role.span()) for role in roles if role and role[0] in ids]


def render(
    manifest: dict[str, Any], controls: dict[int, str], messages: list[Message], arguments: dict[str, Any], time_ms: int
) -> tuple[str, list[Span]]:
    require(manifest["template"] is not None, "the model has no chat template")
    require(not arguments.keys() & {"messages", "add_generation_prompt"}, "chat_template_kwargs names a fixed variable")
    secret = f"{int.from_bytes(sha256(compact([messages, arguments]).encode())[:16], 'big'):039}"
    variables = {
        "tools": None,
        "documents": None,
        **{name: _mark(text.decode(), controls, secret) for name, text in manifest["specialTokens"].items()},
        **json.loads(compact(arguments), parse_int=_integer, parse_float=_double),
        "messages": messages,
        "add_generation_prompt": True,
    }
    marked = _render(_mark(manifest["template"].decode(), controls, secret), variables, time_ms)
    return _unmark(marked, controls, secret)
