"""The manifest, and the rules that a plan must keep (sections 4 and 7)."""

from typing import Any

from . import codec, shapes
from .outcome import require
from .shapes import COUNT, NAME, check, integer, list_of, nil_or, one_of, record, text
from .tensors import EXPONENT, MAX_WIDTH, Description, byte_size, check_description

Step = dict[str, Any]

MAX_MANIFEST = 64 << 20
MODEL_PIECE = 65536
DIGITS = integer(1, 2**31 - 1)
CONSTANT = record({"digits": DIGITS, "exponent": EXPONENT})
# For each operation: how many inputs it has, the type of the tensor that it may read, and its own fields.
OPERATIONS = {
    "embed": (0, "matrix", {"matrix": NAME}),
    "constant": (0, "vector", {"vector": NAME}),
    "linear": (1, "matrix", {"matrix": NAME}),
    "slice": (1, None, {"start": integer(), "width": integer(1)}),
    "add": (2, None, {}),
    "scale": (1, None, {"factor": CONSTANT}),
    "norm": (1, "vector", {"part": integer(1), "epsilon": CONSTANT, "gain": nil_or(NAME)}),
    "rope": (1, "frequencies", {"frequencies": NAME}),
    "gate": (2, "curve", {"curve": NAME}),
    "store": (2, None, {"headWidth": integer(1, 1024)}),
    "attention": (1, None, {"cache": NAME, "window": COUNT}),
    "logits": (1, "curve", {"cap": nil_or(record({"curve": NAME, "factor": DIGITS}))}),
}
FIELDS = {
    "contract": one_of(1),
    "plan": list_of(lambda step: isinstance(step, dict) and one_of(*OPERATIONS)(step.get("op")), 1, 65536),
    "tensors": list_of(lambda _: True),
    "context": COUNT,
    "tokenizer": NAME,
    "template": nil_or(text(1 << 20)),
    "specialTokens": shapes.map_of(lambda key: NAME(key) and shapes.matching("[a-z_]+_token")(key), text(1024)),
    "stopTokens": lambda value: list_of(shapes.TOKEN)(value) and shapes.is_rising(value),
    "defaults": record(shapes.KNOBS),
}


def tensor_name(step: Step) -> str | None:
    """No step reads more than one tensor."""
    fields = step.get("cap") or step
    return next((fields[key] for key in ("matrix", "vector", "gain", "frequencies", "curve") if key in fields), None)


class Manifest:
    def __init__(self, data: bytes) -> None:
        require(len(data) <= MAX_MANIFEST, "the manifest is too long")
        fields = codec.decode(data)
        shapes.check_versions(fields, "contract")
        self.fields = check(fields, FIELDS, "the manifest")
        self.plan: list[Step] = fields["plan"]
        self.tensors: dict[str, Description] = {}
        self.first_leaf: dict[str, int] = {}
        self.leaves = 1
        for description in fields["tensors"]:
            self._add_tensor(description)
        self._tensor(fields["tokenizer"], "bytes")
        self.steps: dict[str, Step] = {}
        self.widths: dict[str, int] = {}
        for step in self.plan:
            self._add_step(step)
        ends = [step for step in self.plan if step["op"] == "logits"]
        require(ends == self.plan[-1:], "the last step, and no other, must be logits")
        self.vocabulary = self.widths[self.plan[-1]["name"]]
        embeddings = [self.tensors[step["matrix"]] for step in self.plan if step["op"] == "embed"]
        require(all(matrix["rows"] >= self.vocabulary for matrix in embeddings), "an embedding has too few rows")
        require(all(token < self.vocabulary for token in fields["stopTokens"]), "a stop token is past the vocabulary")

    def _add_tensor(self, description: Any) -> None:
        check_description(description)
        name = description["name"]
        require(name not in self.tensors, f"two tensors are named {name}")
        self.tensors[name], self.first_leaf[name] = description, self.leaves
        self.leaves += -(-byte_size(description) // MODEL_PIECE)

    def _tensor(self, name: str, kind: str) -> Description:
        require(name in self.tensors and self.tensors[name]["type"] == kind, f"{name} is not a tensor of type {kind}")
        return self.tensors[name]

    def _add_step(self, step: Step) -> None:
        count, kind, own = OPERATIONS[step["op"]]
        common = {"op": NAME, "name": NAME, "layer": nil_or(integer(0, 1023)), "inputs": list_of(NAME, count, count)}
        name = check(step, common | own, "a step")["name"]
        require(name not in self.steps, f"two steps are named {name}")
        require(all(source in self.widths for source in step["inputs"]), f"an input of {name} is no earlier output")
        widths = [self.widths[source] for source in step["inputs"]]
        require(len(set(widths)) <= 1, f"the inputs of {name} differ in width")
        width = widths[0] if widths else 0
        require(width <= MAX_WIDTH or step["op"] in ("logits", "scale"), f"the input of {name} is too wide")
        tensor = self._tensor(tensor_name(step), kind) if tensor_name(step) else None
        fits, width = self._output(step, width, tensor)
        require(fits, f"the input of {name} has the wrong width")
        self.steps[name] = step
        if step["op"] != "store":
            self.widths[name] = width

    def _output(self, step: Step, width: int, tensor: Description | None) -> tuple[bool, int]:
        """Whether the step takes inputs of this width, and the width of its output."""
        match step["op"]:
            case "embed" | "constant":
                return True, tensor["width"]
            case "linear":
                return width == tensor["width"], tensor["rows"]
            case "slice":
                return step["start"] + step["width"] <= width, step["width"]
            case "norm":
                return width % step["part"] == 0 and (tensor is None or tensor["width"] == step["part"]), width
            case "rope":
                return width % (2 * tensor["count"]) == 0, width
            case "store":
                return width % step["headWidth"] == 0, 0
            case "attention":
                cache = self.steps.get(step["cache"])
                require(cache and cache["op"] == "store", f"{step['cache']} is not an earlier store")
                return width % self.widths[cache["inputs"][0]] == 0, width
        return True, width
