"""Tensors: their descriptions, and their bytes (section 3)."""

from itertools import pairwise
from typing import Any

import numpy as np

from .outcome import require
from .shapes import COUNT, NAME, check, integer, list_of, one_of
from .values import Value, clamp, is_value, rounded

Description = dict[str, Any]

MAX_WIDTH = 2**17
EXPONENT = integer(-1024, 1023)
FIELDS = {
    "matrix": {"rows": COUNT, "width": integer(1, MAX_WIDTH), "group": one_of(32, 64, 128), "exponent": EXPONENT},
    "vector": {"width": integer(1, MAX_WIDTH), "exponent": EXPONENT},
    "curve": {},
    "frequencies": {"count": integer(1, 512)},
    "bytes": {"length": integer(0, 2**28)},
}
# Weights are widened a few rows at a time, so that memory stays near the size of the file.
WEIGHTS_AT_ONCE = 2**20


def check_description(description: Any) -> None:
    known = one_of(*FIELDS)
    require(isinstance(description, dict) and known(description.get("type")), "a tensor has an unknown type")
    fields = {"name": NAME, "type": known, **FIELDS[description["type"]]}
    if description["type"] == "matrix" and "levels" in description:
        fields["levels"] = list_of(integer(-128, 127), 16, 16)
    check(description, fields, "a tensor")


def _record(matrix: Description) -> np.dtype:
    width = matrix["width"]
    codes = ("u1", ((width + 1) // 2,)) if "levels" in matrix else ("i1", (width,))
    return np.dtype([("exponent", "<i2"), ("scales", "<i2", (-(-width // matrix["group"]),)), ("codes", *codes)])


def record_size(matrix: Description) -> int:
    return _record(matrix).itemsize


def byte_size(description: Description) -> int:
    match description["type"]:
        case "matrix":
            return description["rows"] * record_size(description)
        case "vector":
            return 4 * description["width"]
        case "curve":
            return 4 * 2049
        case "frequencies":
            return 8 * description["count"]
    return description["length"]


class Matrix:
    """Any run of whole records, since a fault proof opens only some rows."""

    def __init__(self, description: Description, data: bytes | memoryview) -> None:
        self.description = description
        self.exponent: int = description["exponent"]
        self.records = np.frombuffer(data, _record(description))
        self.shifts: list[int] = np.clip(self.exponent - self.records["exponent"].astype(np.int64), 0, 62).tolist()

    def weights(self, start: int, end: int) -> np.ndarray:
        records, width = self.records[start:end], self.description["width"]
        codes = records["codes"]
        if "levels" in self.description:
            indices = np.stack([codes & 15, codes >> 4], axis=2).reshape(len(records), -1)
            codes = np.array(self.description["levels"])[indices[:, :width]]
        scales = np.repeat(records["scales"], self.description["group"], axis=1)[:, :width]
        return codes.astype(np.int64) * scales

    def totals(self, a: list[int]) -> list[int]:
        # A row's total is below 2^54, so 64 bits are exact.
        column, rows = np.array(a, np.int64), WEIGHTS_AT_ONCE // len(a)
        blocks = [self.weights(at, at + rows) @ column for at in range(0, len(self.records), rows)]
        return np.concatenate(blocks).tolist()


class Curve:
    def __init__(self, data: bytes | memoryview) -> None:
        self.points: list[int] = np.frombuffer(data, "<i4").tolist()
        require(all(abs(point) <= 2**24 for point in self.points), "a curve is too high")
        require(all(abs(b - a) < 2**19 for a, b in pairwise(self.points)), "a curve is too steep")

    def at(self, x: int, e: int) -> int:
        k, rest = divmod(clamp(rounded(x, -(e + 18)), -(2**22), 2**22 - 1) + 2**22, 2**12)
        return self.points[k] + rounded((self.points[k + 1] - self.points[k]) * rest, 12)


Tensor = Matrix | Curve | Value | list[int] | bytes


def load(description: Description, data: bytes | memoryview) -> Tensor:
    match description["type"]:
        case "matrix":
            return Matrix(description, data)
        case "curve":
            return Curve(data)
        case "frequencies":
            return np.frombuffer(data, "<u8").tolist()
        case "vector":
            vector = Value(np.frombuffer(data, "<i4").tolist(), description["exponent"])
            require(is_value(vector), "a vector has the digit -2^31")
            return vector
    return bytes(data)
