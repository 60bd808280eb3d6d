"""PTX's types in exact arithmetic, and values of each to try. It shares nothing with the code under test."""

import math
import struct
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple


class Format(NamedTuple):
    exponent: int
    mantissa: int
    largest: float

    @property
    def least_exponent(self):
        """That of the smallest normal number."""
        return 2 - 2 ** (self.exponent - 1)


FLOATS = {
    "f16": Format(5, 10, 65504.0),
    "bf16": Format(8, 7, math.ldexp(255, 120)),
    "f32": Format(8, 23, math.ldexp(2**24 - 1, 104)),
    "f64": Format(11, 52, math.ldexp(2**53 - 1, 971)),
    "e5m2": Format(5, 2, 57344.0),
    "e4m3": Format(4, 3, 448.0),
    "e2m1": Format(2, 1, 6.0),
}


@cache
def width(kind):
    if kind.endswith("x2"):
        return 2 * width(kind[:-2])
    if kind in FLOATS:
        return 1 + FLOATS[kind].exponent + FLOATS[kind].mantissa
    return {"pred": 1, "count": 32, "ue8m0": 8}.get(kind) or int(kind[1:])


def limits(kind):
    bits = width(kind)
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if kind[0] == "s" else (0, 2**bits - 1)


def wrapped(kind, number):
    bits = width(kind)
    number &= (1 << bits) - 1
    return number - (1 << bits) if kind[0] == "s" and number >> (bits - 1) else number


def decoded(kind, bits):
    """The value in the low bits: an int, a float, or for a pair a tuple with the lower half first."""
    if kind.endswith("x2"):
        return decoded(kind[:-2], bits), decoded(kind[:-2], bits >> width(kind) // 2)
    if kind == "ue8m0":
        return math.nan if bits & 255 == 255 else 2.0 ** ((bits & 255) - 127)
    if kind not in FLOATS:
        return wrapped(kind, bits)
    return _decoded_float(kind, bits & (1 << width(kind)) - 1)


@lru_cache(2**16)
def _decoded_float(kind, bits):
    own = FLOATS[kind]
    sign, rest = divmod(bits, 1 << own.exponent + own.mantissa)
    exponent, mantissa = divmod(rest, 1 << own.mantissa)
    if exponent == 2**own.exponent - 1 and kind not in ("e4m3", "e2m1"):
        magnitude = math.nan if mantissa else math.inf
    elif kind == "e4m3" and rest == 0x7F:
        magnitude = math.nan
    else:
        digits = mantissa + (bool(exponent) << own.mantissa)
        magnitude = math.ldexp(digits, own.least_exponent + max(exponent - 1, 0) - own.mantissa)
    return -magnitude if sign else magnitude


def rounded(kind, exact, mode="rn"):
    """The nearest value of a format in a direction. A float that is zero or not finite stays as it is."""
    if exact == 0 or (isinstance(exact, float) and not math.isfinite(exact)):
        return float(exact)
    own, (above, below) = FLOATS[kind], exact.as_integer_ratio()
    is_negative, above = above < 0, abs(above)
    exponent = above.bit_length() - below.bit_length()
    exponent -= (above << max(-exponent, 0)) < (below << max(exponent, 0))
    ulp = max(exponent, own.least_exponent) - own.mantissa
    above, below = above << max(-ulp, 0), below << max(ulp, 0)
    steps, rest = divmod(above, below)
    is_outward = mode == ("rm" if is_negative else "rp")
    steps += (2 * rest + steps % 2 > below) if mode == "rn" else is_outward and rest > 0
    magnitude = math.ldexp(steps, ulp) if steps.bit_length() + ulp <= 1024 else math.inf
    if magnitude > own.largest:
        magnitude = math.inf if mode == "rn" or is_outward else own.largest
    return -magnitude if is_negative else magnitude


def flushed(value, kind="f32"):
    return math.copysign(0, value) if abs(value) < 2.0 ** FLOATS[kind].least_exponent else value


def _encoded(kind, value):
    """The bits of the nearest value in one of the formats of 16 bits or more."""
    value = rounded(kind, value)
    packed = struct.pack({"f16": "<e", "f64": "<d"}.get(kind, "<f"), value)
    return int.from_bytes(packed[2:] if kind == "bf16" else packed, "little")


@cache
def edges(kind):
    """The bits of the values at which mistakes are likely, few enough to try each pair."""
    bits = width(kind)
    top = 1 << bits - 1
    if kind == "count":
        return (0, 1, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 260, 2**31, 2**32 - 1)
    if kind.endswith("x2") or bits < 8:
        return (0, 2**bits - 1)
    if kind not in FLOATS:
        half = 1 << bits // 2
        return (0, 1, 2, 3, 7, half - 1, half, top - 1, top, top + 1, *(2 * top - n for n in (1, 2, 7, half)))
    own = FLOATS[kind]
    one, normal, infinity = _encoded(kind, 1.0), 1 << own.mantissa, _encoded(kind, math.inf)
    signed = (0, 1, normal, one, infinity - 1, infinity)
    return (
        *signed,
        *(top | bits for bits in signed),
        normal - 1,
        one - 1,
        one + 1,
        one + normal,
        infinity + 1,
        top - 1,
    )


@cache
def landmarks(kind):
    """More edges, for an instruction with one operand: the ties and limits of each type that it may convert to."""
    if width(kind) <= 8:
        return tuple(range(2 ** width(kind)))
    if kind.endswith("x2"):
        each = kind[:-2]
        halves = (*(edges(each) if width(each) > 8 else ()), *landmarks(each))
        return tuple(low | high << width(each) for low, high in zip(halves, halves[::-1], strict=True))
    if kind not in FLOATS:
        ties = [(2**digits + odd) << shift for digits in (8, 11, 24, 53) for odd in (1, 3) for shift in (0, 9, 38)]
        near = {
            sign * (number + step) for number in (*ties, 128, 256, 65520) for step in (-1, 0, 1) for sign in (1, -1)
        }
        return tuple(sorted(number % 2 ** width(kind) for number in near if abs(number) < 2 ** width(kind)))
    marks = [
        0.5,
        1.5,
        2.5,
        126.0,
        127.5,
        149.0,
        255.5,
        *(2.0**power for power in (7, 15, 16, 31, 32, 63, 64, 126, -127)),
    ]
    for own in FLOATS.values():
        if own.mantissa < FLOATS[kind].mantissa:
            ulp, least = Fraction(1, 2**own.mantissa), Fraction(2) ** own.least_exponent
            overflow = Fraction(own.largest) + ulp * 2 ** (math.frexp(own.largest)[1] - 2)
            marks += [
                1 + ulp / 2,
                1 + 3 * ulp / 2,
                least * ulp / 2,
                least * 3 * ulp / 2,
                least * (1 - ulp / 2),
                overflow,
            ]
    near = {max(_encoded(kind, mark) + step, 0) for mark in marks for step in (-1, 0, 1)}
    return tuple(bits | sign << width(kind) - 1 for bits in sorted(near) for sign in (0, 1))


def drawn(kind, random):
    """Random bits. Half of the floats are of a common size and some have few digits, so that sums cancel and tie."""
    bits = width(kind)
    if kind == "count":
        return random.randrange(70)
    if kind.endswith("x2"):
        return drawn(kind[:-2], random) | drawn(kind[:-2], random) << bits // 2
    anything = random.getrandbits(bits)
    if bits <= 8 or random.random() < 0.4:
        return anything
    if kind not in FLOATS:
        return random.choice((1, -1)) * (anything >> random.randrange(bits)) % 2**bits
    digits = random.choice((FLOATS[kind].mantissa + 1, FLOATS[kind].mantissa // 2 + 2, 4))
    return _encoded(kind, math.ldexp(random.randrange(-(2**digits), 2**digits), random.randint(-6, 8) - digits))
