"""Ed25519 verification under the strict rules of section 11. It handles no secret, so timing does not matter."""

import hashlib
from functools import lru_cache

P = 2**255 - 19
ORDER = 2**252 + 27742317777372353535851937790883648493
D = -121665 * pow(121666, -1, P) % P
ROOT_OF_MINUS_ONE = pow(2, (P - 1) // 4, P)

# Projective: (X, Y, Z) is the point (X/Z, Y/Z), which saves an inversion in every addition.
Point = tuple[int, int, int]
NEUTRAL: Point = (0, 1, 1)


def _add(first: Point, second: Point) -> Point:
    """The twisted Edwards law with denominators cleared. It is complete, so it doubles too."""
    (x1, y1, z1), (x2, y2, z2) = first, second
    xx, yy, zz = x1 * x2 % P, y1 * y2 % P, z1 * z2 % P
    twist = D * xx * yy % P
    under_x, under_y = (zz * zz + twist) % P, (zz * zz - twist) % P
    return (x1 * y2 + y1 * x2) * zz * under_y % P, (yy + xx) * zz * under_x % P, under_x * under_y % P


def _times(scalar: int, point: Point) -> Point:
    total = NEUTRAL
    for bit in bin(scalar)[2:]:
        total = _add(total, total)
        if bit == "1":
            total = _add(total, point)
    return total


def _same(first: Point, second: Point) -> bool:
    return all((first[i] * second[2] - second[i] * first[2]) % P == 0 for i in (0, 1))


@lru_cache(maxsize=256)
def _decode(data: bytes) -> Point | None:
    """The point, if this is the canonical encoding of one of prime order."""
    sign, y = divmod(int.from_bytes(data, "little"), 2**255)
    if y >= P:
        return None
    square = (y * y - 1) * pow(D * y * y + 1, -1, P) % P
    x = pow(square, (P + 3) // 8, P)
    if x * x % P != square:
        x = x * ROOT_OF_MINUS_ONE % P
    # Both points with x = 0 have small order.
    if x * x % P != square or x == 0:
        return None
    point = (x if x % 2 == sign else P - x, y, 1)
    return point if _same(_times(ORDER, point), NEUTRAL) else None


BASE = _decode((4 * pow(5, -1, P) % P).to_bytes(32, "little"))


def holds(key: bytes, message: bytes, signature: bytes) -> bool:
    if len(key) != 32 or len(signature) != 64:
        return False
    public, r, s = _decode(key), _decode(signature[:32]), int.from_bytes(signature[32:], "little")
    if public is None or r is None or s >= ORDER:
        return False
    challenge = int.from_bytes(hashlib.sha512(signature[:32] + key + message).digest(), "little") % ORDER
    return _same(_times(s, BASE), _add(r, _times(challenge, public)))
