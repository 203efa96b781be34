"""Runs a model's plan, one position after another (section 4)."""

from collections import defaultdict

from . import attention, operations
from .manifest import tensor_name
from .model import Model
from .values import Value


class Sequence:
    def __init__(self, model: Model) -> None:
        self.steps = [(step, model.tensors.get(tensor_name(step))) for step in model.manifest.plan]
        self.caches: dict[str, list[list[attention.Head]]] = defaultdict(list)
        self.length = 0

    def feed(self, token: int) -> Value:
        """Runs the next position, and gives its last step's output: a model's logits."""
        outputs: dict[str, Value] = {}
        for step, tensor in self.steps:
            name, inputs = step["name"], [outputs[source] for source in step["inputs"]]
            if step["op"] == "store":
                self.caches[name].append(attention.store(*inputs, step["headWidth"]))
            elif step["op"] == "attention":
                seen = attention.visible(self.length, step["window"])
                outputs[name] = attention.attention(*inputs, seen, self.caches[step["cache"]][seen.start :])
            else:
                outputs[name] = operations.apply(step, inputs, tensor, self.length, token)
        self.length += 1
        return outputs[name]
