"""The checks of one turn, from its request to its replay (section 12)."""

from dataclasses import dataclass
from typing import Any

from . import request as requests
from . import sampler, template
from .digests import digest, position_digest
from .model import Model, Models
from .outcome import Malformed, blame_signer
from .request import Message, Request
from .sequence import Sequence
from .statement import Transcript
from .vocabulary import certified_text


@dataclass(frozen=True)
class Turn:
    """What the check of a chain needs from a receipt that passed all others."""

    parent: bytes | None
    messages: list[Message] | None
    text: str

    def continues(self, parent: "Turn") -> bool:
        if parent.messages is None:
            return False
        history = [*parent.messages, {"role": "assistant", "content": parent.text}]
        return self.messages[: len(history)] == history


def _check_settings(request: Request, inputs: dict[str, Any], model: Model) -> None:
    settings = request.settings(inputs["declared"], model.manifest.fields)
    if settings != inputs["settings"]:
        raise blame_signer("settings", "the settings do not follow from the request")
    if request.seed not in (None, int.from_bytes(inputs["seed"], "little")) or inputs["choice"] >= request.choices:
        raise blame_signer("settings", "the seed or the choice does not follow from the request")
    if any(token >= model.manifest.vocabulary for token, _ in settings["logitBias"]):
        raise blame_signer("settings", "a token with a bias is past the vocabulary")


def _prompt(request: Request, system: bytes | None, model: Model, time_ms: int) -> list[int]:
    if request.messages is None:
        return model.tokenizer.encode_raw(request.prompt) if isinstance(request.prompt, str) else request.prompt
    messages = ([] if system is None else [{"role": "system", "content": system.decode()}]) + request.messages
    text, placed = template.render(
        model.manifest.fields, model.vocabulary.controls, messages, request.template_arguments, time_ms
    )
    return model.tokenizer.encode_placed(text, placed)


def _check_prompt(request: Request, inputs: dict[str, Any], model: Model, time_ms: int) -> None:
    try:
        prompt = _prompt(request, inputs["declared"]["system"], model, time_ms)
    except Malformed as error:
        raise blame_signer("prompt", error) from error
    if prompt != inputs["prompt"]:
        raise blame_signer("prompt", "the request gives other tokens")
    if len(prompt) > inputs["settings"]["context"] or max(prompt) >= model.manifest.vocabulary:
        raise blame_signer("prompt", "the model cannot take the prompt")


def _replay(statement: dict[str, Any], transcript: Transcript, model: Model) -> str:
    inputs, claimed = transcript.inputs, transcript.output
    settings, prompt = inputs["settings"], inputs["prompt"]
    sequence, output, digests, data = Sequence(model), [], [], bytearray()
    stop = "context" if len(prompt) == settings["context"] else None
    for i, token in enumerate(claimed["tokens"]):
        position = len(prompt) + i
        if stop:
            raise blame_signer("stop", f"the turn goes on after {stop}")
        for fed in output[-1:] or prompt:
            logits = sequence.feed(fed).digits
        digests.append(position_digest(logits))
        if digests[-1][:4] != claimed["marks"][4 * i : 4 * i + 4]:
            raise blame_signer("logits", "a mark is not that of the logits", position)
        if sampler.pick(logits, settings, inputs["seed"], inputs["choice"], prompt, output) != token:
            raise blame_signer("sampling", "the sampler picks another token", position)
        output.append(token)
        if token in model.manifest.fields["stopTokens"] and not settings["ignoreEos"]:
            stop = "eos"
            continue
        data += model.vocabulary.bytes_of(token)
        if any(text in data for text in settings["stop"]):
            stop = "stop"
        elif len(output) == settings["maxTokens"]:
            stop = "length"
        elif position + 1 == settings["context"]:
            stop = "context"
    if claimed["stop"] != (stop or "cancelled"):
        raise blame_signer("stop", f"the turn ends as {stop or 'cancelled'}")
    if digest("salted-logits", transcript.salt + digest("logits", b"".join(digests))) != statement["logits"]:
        raise blame_signer("logits", "the statement has another logits digest")
    return certified_text(bytes(data), settings["stop"])


def check_turn(statement: dict[str, Any], transcript: Transcript, models: Models) -> Turn:
    try:
        request = requests.parse(transcript.inputs["request"])
    except Malformed as error:
        raise blame_signer("settings", error) from error
    model = models.find(statement["model"])
    _check_settings(request, transcript.inputs, model)
    _check_prompt(request, transcript.inputs, model, statement["timeMs"])
    text = _replay(statement, transcript, model)
    if statement["parent"] != request.parent:
        raise blame_signer("chain", "the statement's parent is not the request's")
    return Turn(request.parent, request.messages, text)
