"""The forms of PTX's instructions that the CPU device takes, each with what NVIDIA's PTX ISA manual says it gives.

A form reads the registers a, b, c and e, and writes x and y. It may use the register t, the predicate p, and 32 bytes
of global memory at `far` and of shared memory at `near`, which are the thread's own.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from itertools import product
from typing import NamedTuple

from formats import FLOATS, decoded, flushed, limits, rounded, width, wrapped

INTEGERS = [f"{sign}{bits}" for sign in "us" for bits in (16, 32, 64)]
MODES = ("rn", "rz", "rm", "rp")
ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
TO_WHOLE = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}
ALL_LANES = 2**32 - 1


class Within(NamedTuple):
    """What an approximation must give."""

    value: float
    error: float


class Form(NamedTuple):
    text: str
    results: tuple[str, ...]
    operands: tuple[str, ...]
    meaning: Callable
    """Gives a value for each result: None where the manual leaves it open. An integer is wrapped afterwards."""
    sees_warp: bool = False
    """The meaning takes the thread's lane, and then a list with each lane's value for each operand."""


def plain(opcode, result, operands, meaning):
    return Form(f"{opcode} x, {', '.join('abce'[: len(operands)])};", (result,), tuple(operands), meaning)


def same(name, kind, count, meaning):
    return plain(f"{name}.{kind}", kind, [kind] * count, meaning)


def _quotient(a, b):
    return math.trunc(Fraction(a, b))


def _span(kind, start, length):
    """The manual takes the low byte of each. A GPU does that for 32 bits only."""
    return (start & 255, length & 255) if width(kind) == 32 else (min(start, 64), min(length, 64))


def _field(kind, a, *span):
    bits, (start, length) = width(kind), _span(kind, *span)
    sign = kind[0] == "s" and length > 0 and a >> min(start + length - 1, bits - 1) & 1
    return sum((a >> start + at & 1 if at < length and start + at < bits else sign) << at for at in range(bits))


def _inserted(kind, a, b, *span):
    start, length = _span(kind, *span)
    mask = (1 << length) - 1 << start
    return b & ~mask | a << start & mask


def _integer_forms(kind):
    bits = width(kind)
    for name, meaning in {"add": operator.add, "sub": operator.sub, "min": min, "max": max}.items():
        yield same(name, kind, 2, meaning)
    yield same("mul.lo", kind, 2, operator.mul)
    yield same("mul.hi", kind, 2, lambda a, b: a * b >> bits)
    yield same("mad.lo", kind, 3, lambda a, b, c: a * b + c)
    yield same("mad.hi", kind, 3, lambda a, b, c: (a * b >> bits) + c)
    yield same("div", kind, 2, lambda a, b: _quotient(a, b) if b else None)
    yield same("rem", kind, 2, lambda a, b: a - b * _quotient(a, b) if b else None)
    yield plain(f"shr.{kind}", kind, [kind, "count"], operator.rshift)
    if kind[0] == "s":
        yield same("neg", kind, 1, operator.neg)
        yield same("abs", kind, 1, abs)
    if bits < 64:
        double = f"{kind[0]}{2 * bits}"
        yield plain(f"mul.wide.{kind}", double, [kind, kind], operator.mul)
        yield plain(f"mad.wide.{kind}", double, [kind, kind, double], lambda a, b, c: a * b + c)
    if bits > 16:
        yield plain(f"bfe.{kind}", kind, [kind, "count", "count"], partial(_field, kind))
        yield plain(f"bfind.{kind}", "u32", [kind], lambda a: max(a, ~a).bit_length() - 1)
        shift = lambda a: bits - max(a, ~a).bit_length() if max(a, ~a) else -1  # noqa: E731
        yield plain(f"bfind.shiftamt.{kind}", "u32", [kind], shift)
        yield from _carry_forms(kind)


def _carry_forms(kind):
    """Each is followed by an instruction that shows the carry that it leaves."""
    bits = width(kind)
    verbs = {
        "add": lambda a, b, c, carry: a % 2**bits + b % 2**bits + carry,
        "sub": lambda a, b, c, carry: a % 2**bits - b % 2**bits - carry,
        "mad.lo": lambda a, b, c, carry: a * b % 2**bits + c % 2**bits + carry,
        "mad.hi": lambda a, b, c, carry: (a * b >> bits) % 2**bits + c % 2**bits + carry,
    }
    for (verb, total), (takes, leaves) in product(verbs.items(), ((False, True), (True, False), (True, True))):
        family = "sub" if verb == "sub" else "add"
        opcode = f"{verb[:3]}{'c' * takes}{verb[3:]}{'.cc' * leaves}.{kind}"
        before = f"selp.u32 t, 1, 0, e; {'sub.cc.u32 t, 0, t' if verb == 'sub' else 'add.cc.u32 t, t, -1'};"
        text = f"{before} {opcode} x, a, b{', c' * ('mad' in verb)}; {family}c.u32 y, 0, 0;"

        def meaning(a, b, c, e, total=total, takes=takes, leaves=leaves, family=family):
            exact = total(a, b, c, e * takes)
            return exact, exact >> bits if leaves else -e if family == "sub" else e

        yield Form(text, (kind, "u32"), (kind, kind, kind, "pred"), meaning)


def _bit_forms(kind):
    bits = width(kind)
    for name, meaning in LOGIC.items():
        yield same(name, kind, 2, meaning)
    yield same("not", kind, 1, operator.invert)
    yield same("mov", kind, 1, operator.pos)
    if kind == "pred":
        return
    yield same("cnot", kind, 1, operator.not_)
    yield plain(f"shl.{kind}", kind, [kind, "count"], lambda a, b: a << min(b, bits))
    yield plain(f"shr.{kind}", kind, [kind, "count"], operator.rshift)
    if bits > 16:
        yield plain(f"popc.{kind}", "u32", [kind], int.bit_count)
        yield plain(f"clz.{kind}", "u32", [kind], lambda a: bits - a.bit_length())
        yield same("brev", kind, 1, lambda a: int(f"{a:0{bits}b}"[::-1], 2))
        yield plain(f"bfi.{kind}", kind, [kind, kind, "count", "count"], partial(_inserted, kind))


def _permuted(a, b, c):
    choices = list((a | b << 32).to_bytes(8, "little"))
    choices += [255 * (byte > 127) for byte in choices]
    return int.from_bytes(bytes(choices[c >> 4 * at & 15] for at in range(4)), "little")


def integers():
    for kind in INTEGERS:
        yield from _integer_forms(kind)
    for kind in ("b16", "b32", "b64", "pred"):
        yield from _bit_forms(kind)
    for mode, count in (("wrap", lambda c: c % 32), ("clamp", partial(min, 32))):
        shifts = {
            "l": lambda a, b, c, count=count: b << count(c) | a >> 32 - count(c),
            "r": lambda a, b, c, count=count: b << 32 - count(c) | a >> count(c),
        }
        for side, meaning in shifts.items():
            yield plain(f"shf.{side}.{mode}.b32", "b32", ["b32", "b32", "count"], meaning)
    # The manual does not say that the flag is set by a subtraction without a borrow, as a GPU's is.
    text = "sub.cc.u32 t, a, b; addc.u32 x, 0, 0; add.cc.u32 t, a, b; subc.u32 y, 0, 0;"
    yield Form(text, ("u32", "u32"), ("u32", "u32"), lambda a, b: (a >= b, (a + b >> 32) - 1))
    yield same("prmt", "b32", 3, _permuted)
    yield from _parts_of_words()
    for function in (lambda a, b, c: a & b & ~c, lambda a, b, c: (a & b | c) ^ a, lambda a, b, c: ~(a | b) ^ c):
        yield Form(f"lop3.b32 x, a, b, c, {function(0xF0, 0xCC, 0xAA) & 255};", ("b32",), ("b32",) * 3, function)


def _piece(kind, value, start, bits):
    piece = (value >> start) % 2**bits
    return piece - 2**bits if bits and kind[0] == "s" and piece >> bits - 1 else piece


def _dot(left, right, bits, first, a, b, c):
    return c + sum(_piece(left, a, bits * at, bits) * _piece(right, b, 8 * (first + at), 8) for at in range(32 // bits))


def _short_product(kind, shift, a, b, c=0):
    return (_piece(kind, a, 0, 24) * _piece(kind, b, 0, 24) >> shift) + c


def _parts_of_words():
    for kind in INTEGERS:
        yield same("sad", kind, 3, lambda a, b, c: c + abs(a - b))
    for left, right in product(("u32", "s32"), repeat=2):
        for name, *layout in (("dp4a", 8, 0), ("dp2a.lo", 16, 0), ("dp2a.hi", 16, 2)):
            yield same(f"{name}.{left}", right, 3, partial(_dot, left, right, *layout))
    for kind, (half, shift) in product(("u32", "s32"), (("lo", 0), ("hi", 16))):
        yield same(f"mul24.{half}", kind, 2, partial(_short_product, kind, shift))
        yield same(f"mad24.{half}", kind, 3, partial(_short_product, kind, shift))
    for mode, count in (("wrap", lambda c: c % 32), ("clamp", partial(min, 32))):
        yield plain(f"bmsk.{mode}.b32", "b32", ["count"] * 2, lambda a, b, count=count: 2 ** count(b) - 1 << count(a))
        for kind in ("u32", "s32"):
            meaning = partial(lambda kind, count, a, b: _piece(kind, a, 0, count(b)), kind, count)
            yield plain(f"szext.{mode}.{kind}", kind, [kind, "count"], meaning)


def _sum(mode, a, b):
    """Of two exact numbers. A zero is a float, so that it has a sign."""
    if any(isinstance(one, float) and not math.isfinite(one) for one in (a, b)):
        return sum(one for one in (a, b) if isinstance(one, float))
    if exact := Fraction(a) + Fraction(b):
        return exact
    are_alike = a == 0 and math.copysign(1, a) == math.copysign(1, b)
    return a if are_alike else -0.0 if mode == "rm" else 0.0


def _is_ordinary(*values):
    return all(value and math.isfinite(value) for value in values)


def _product(a, b):
    return Fraction(a) * Fraction(b) if _is_ordinary(a, b) else a * b


def _ratio(a, b):
    if b == 0:
        return a * math.copysign(math.inf, b)
    return Fraction(a) / Fraction(b) if _is_ordinary(a, b) else a / b


def _root(a):
    """Exact, or else between the same two floats as the root is."""
    if not _is_ordinary(a) or a < 0:
        return math.nan if a < 0 else a
    scaled = int(Fraction(a) * 4**700)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2**701)


def _chosen(choose, passes_nan, mode, a, b):
    numbers = [one for one in (a, b) if not math.isnan(one)]
    if len(numbers) < 1 + passes_nan:
        return math.nan
    return choose(numbers, key=lambda one: (one, math.copysign(1, one)))


def _saturated(value):
    return min(value, 1.0) if value > 0 else 0.0


_ROUNDED = {
    "add": (2, _sum),
    "sub": (2, lambda mode, a, b: _sum(mode, a, -b)),
    "mul": (2, lambda mode, a, b: _product(a, b)),
    "fma": (3, lambda mode, a, b, c: _sum(mode, _product(a, b), c)),
    "div": (2, lambda mode, a, b: _ratio(a, b)),
    "rcp": (1, lambda mode, a: _ratio(1.0, a)),
    "sqrt": (1, lambda mode, a: _root(a)),
}
_EXACT = {
    "neg": (1, lambda mode, a: -a),
    "abs": (1, lambda mode, a: abs(a)),
    **{choose.__name__: (2, partial(_chosen, choose, False)) for choose in (min, max)},
}


def _flushed_result(exact, mode):
    """The manual leaves open when a result is subnormal. A GPU rounds it as if exponents had no lower limit."""
    result = rounded("f32", exact, mode)
    return math.copysign(0, result) if abs(rounded("f32", 2 * exact, mode)) < 2.0**-125 else result


def _float_form(name, kind, count, exact, modifiers):
    mode = next((word for word in modifiers if word in MODES), "rn")
    flush, finish = (flushed, _flushed_result) if "ftz" in modifiers else (operator.pos, partial(rounded, kind))

    def meaning(*values):
        result = finish(exact(mode, *map(flush, values)), mode)
        return _saturated(result) if "sat" in modifiers else result

    return same(".".join([name, *filter(None, modifiers)]), kind, count, meaning)


def _with_tiny_addend(kind):
    """Where the product is a tie, the addend breaks it, though a double has too few digits to hold both."""

    def meaning(a, b, c):
        return rounded(kind, _sum("rn", _product(a, b), decoded(kind, c & 0x80FF)))

    text = f"{{ .reg .b16 h; and.b16 h, c, 0x80FF; fma.rn.{kind} x, a, b, h; }}"
    return Form(text, (kind,), (kind, kind, "b16"), meaning)


def _float_forms(kind):
    is_half, flushes = width(kind) == 16, ("", "ftz") if kind == "f32" else ("",)
    for name, (count, exact) in {**_ROUNDED, "mad": _ROUNDED["fma"]}.items():
        if is_half and name in ("div", "rcp", "sqrt", "mad"):
            continue
        modes = [*(["rn"] if is_half else MODES), *([""] if name in ("add", "sub", "mul") else [])]
        saturates = kind in ("f16", "f32") and name not in ("div", "rcp", "sqrt")
        for modifiers in product(modes, flushes, ("", "sat")[: 1 + saturates]):
            yield _float_form(name, kind, count, exact, modifiers)
    for (name, (count, exact)), flush in product(_EXACT.items(), flushes):
        yield _float_form(name, kind, count, exact, [flush])
    for choose, flush in product((min, max), flushes if kind != "f64" else ()):
        yield _float_form(choose.__name__, kind, 2, partial(_chosen, choose, True), [flush, "NaN"])
    if is_half:
        yield _with_tiny_addend(kind)
        return
    yield same("copysign", kind, 2, lambda a, b: None if math.isnan(a) else math.copysign(b, a))
    classes = {"finite": math.isfinite, "infinite": math.isinf, "notanumber": math.isnan}
    classes["number"] = lambda a: not math.isnan(a)
    classes["subnormal"] = lambda a: a != 0 and flushed(a, kind) == 0
    classes["normal"] = lambda a: math.isfinite(a) and flushed(a, kind) == a
    for name, meaning in classes.items():
        yield plain(f"testp.{name}.{kind}", "pred", [kind], meaning)


def floats():
    for kind in ("f16", "bf16", "f32", "f64"):
        yield from _float_forms(kind)


def _tests(kind):
    if kind[0] == "b" and kind != "bf16":
        return {name: ORDERS[name] for name in ("eq", "ne")}
    if kind[0] == "u":
        return {**ORDERS, "lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
    if kind[0] == "s":
        return ORDERS

    def test(order, if_nan):
        return lambda a, b: if_nan if math.isnan(a) or math.isnan(b) else order(a, b)

    tests = {name + "u" * if_nan: test(order, if_nan) for name, order in ORDERS.items() for if_nan in (False, True)}
    return {**tests, "num": test(lambda a, b: True, False), "nan": test(lambda a, b: False, True)}


def _comparison_forms(kind):
    tests, is_half = _tests(kind), kind in ("f16", "bf16")
    for name, holds in tests.items():
        yield plain(f"setp.{name}.{kind}", "pred", [kind, kind], holds)
        if kind == "f32":
            yield plain(f"setp.{name}.ftz.f32", "pred", [kind, kind], lambda a, b, f=holds: f(flushed(a), flushed(b)))
    name = "lt" if "lt" in tests else "ne"
    holds, operands = tests[name], (kind, kind, "pred")
    if not is_half:
        yield Form(
            f"setp.{name}.{kind} x|y, a, b;", ("pred",) * 2, (kind,) * 2, lambda a, b: (holds(a, b), not holds(a, b))
        )
    for (word, combine), negated in product(LOGIC.items(), (False, True)):

        def both(a, b, c, combine=combine, negated=negated):
            return combine(holds(a, b), c ^ negated), combine(not holds(a, b), c ^ negated)

        rest = f"a, b, {'!' * negated}c;"
        yield Form(f"set.{name}.{word}.u32.{kind} x, {rest}", ("u32",), operands, lambda *own, f=both: -f(*own)[0])
        if is_half:
            yield Form(f"setp.{name}.{word}.{kind} x, {rest}", ("pred",), operands, lambda *own, f=both: f(*own)[0])
        else:
            yield Form(f"setp.{name}.{word}.{kind} x|y, {rest}", ("pred",) * 2, operands, both)
    others = {"f16": ["u16", "s16", "f16", "bf16"], "bf16": ["u16", "s16"]}.get(kind, ["f32", "f16", "bf16"])
    for into in ("u32", "s32", *others):
        true = 1.0 if into in FLOATS else -1
        yield plain(f"set.{name}.{into}.{kind}", into, [kind, kind], lambda a, b, true=true: true * holds(a, b))
    if not is_half:
        yield plain(f"selp.{kind}", kind, operands, lambda a, b, c: a if c else b)


def comparisons():
    for kind in (*INTEGERS, "b16", "b32", "b64", "f16", "bf16", "f32", "f64"):
        yield from _comparison_forms(kind)


def _converted(into, source, modifiers, a):
    a = flushed(a) if "ftz" in modifiers and source == "f32" else a
    whole = next((TO_WHOLE[word] for word in modifiers if word in TO_WHOLE), None)
    if whole and math.isfinite(a):
        a = math.copysign(whole(a), a)
    if into in FLOATS:
        mode = next((word for word in modifiers if word in MODES), "rn")
        result = _flushed_result(a, mode) if "ftz" in modifiers and into == "f32" else rounded(into, a, mode)
        return _saturated(result) if "sat" in modifiers else result
    if source in FLOATS and math.isnan(a):
        return wrapped(into, 1 << width(into) - 1) if 64 in (width(into), width(source)) else 0
    lowest, highest = limits(into)
    return int(max(lowest, min(a, highest))) if source in FLOATS or "sat" in modifiers else wrapped(into, a)


def _conversion_modifiers(into, source):
    if into not in FLOATS and source not in FLOATS:
        (lowest, highest), (least, most) = limits(into), limits(source)
        return [(), *([("sat",)] if least < lowest or most > highest else [])]
    if "bf16" in (into, source) and 8 in (width(into), width(source)):
        return []
    if into not in FLOATS:
        roundings = list(TO_WHOLE)
    elif into == source:
        roundings = ["", *TO_WHOLE]
    elif source in FLOATS and width(into) > width(source):
        roundings = [""]
    else:
        roundings = list(MODES if width(into) > 16 else ["rn"])
    extras = [
        word for word, is_taken in (("ftz", "f32" in (into, source)), ("sat", "bf16" not in (into, source))) if is_taken
    ]
    # The further modifiers are applied apart from the rounding, so one rounding serves for them.
    return [(rounding,) for rounding in roundings] + [(roundings[-1], extra) for extra in extras]


def _to_small(kind, value):
    largest = FLOATS[kind].largest
    if math.isnan(value):
        return largest if kind == "e2m1" else value
    return math.copysign(min(abs(rounded(kind, value)), largest), value)


def _small_float_forms(kind):
    pair, small = f"{kind}x2", partial(_to_small, kind)
    yield plain(f"cvt.rn.satfinite.{pair}.f32", pair, ["f32", "f32"], lambda a, b: (small(b), small(a)))
    yield Form(f"cvt.rn.satfinite.{pair}.f32 x, a, a;", (pair,), ("f32",), lambda a: (small(a), small(a)))
    yield plain(f"cvt.rn.satfinite.{pair}.f16x2", pair, ["f16x2"], lambda a: tuple(map(small, a)))
    yield plain(f"cvt.rn.f16x2.{pair}", "f16x2", [pair], tuple)


def conversions():
    kinds = ("u8", "s8", *INTEGERS, "f16", "bf16", "f32", "f64")
    for into, source in product(kinds, kinds):
        for modifiers in _conversion_modifiers(into, source):
            opcode = ".".join(["cvt", *filter(None, modifiers), into, source])
            # A register wider than the type is filled by its sign.
            registers = [f"{into[0]}16" if width(into) == 8 else into]
            registers += [f"{into[0]}64"] * (into not in FLOATS and source in ("s32", "f32") and width(into) < 64)
            for register in registers:
                yield plain(opcode, register, [source], partial(_converted, into, source, modifiers))
    for kind in ("f16", "bf16"):
        meaning = lambda a, b, kind=kind: (rounded(kind, b), rounded(kind, a))  # noqa: E731
        yield plain(f"cvt.rn.{kind}x2.f32", f"{kind}x2", ["f32", "f32"], meaning)
    yield from _small_float_forms("e4m3")
    yield from _small_float_forms("e5m2")


def _scale(to_whole, value):
    """The manual does not say what becomes of a sign or a zero. CUDA's cuda_fp8.hpp does."""
    if math.isnan(value):
        return value
    mantissa, exponent = math.frexp(max(2.0**-127, min(abs(value), 2.0**127)))
    return math.ldexp(to_whole(2 * mantissa), exponent - 1)


def blackwell():
    yield from _small_float_forms("e2m1")
    for mode, to_whole in (("rz", math.floor), ("rp", math.ceil)):
        opcode, scale = f"cvt.{mode}.satfinite.ue8m0x2", partial(_scale, to_whole)
        yield plain(f"{opcode}.f32", "ue8m0x2", ["f32", "f32"], lambda a, b, scale=scale: (scale(b), scale(a)))
        yield plain(f"{opcode}.bf16x2", "ue8m0x2", ["bf16x2"], lambda a, scale=scale: tuple(map(scale, a)))
    yield plain("cvt.rn.bf16x2.ue8m0x2", "bf16x2", ["ue8m0x2"], tuple)


def _ulps(count):
    return lambda a, value: count * max(2.0 ** (math.frexp(value)[1] - 24), 2.0**-149)


def _relative(power):
    return lambda a, value: abs(value) * 2.0**power


def _wave_error(a, value):
    return 2**-20.5 if abs(a) <= 2 * math.pi else 2**-14.7 if abs(a) <= 100 * math.pi else math.inf


def _inverse_root(a):
    return _ratio(1.0, math.sqrt(a)) if a >= 0 else math.nan


def _quick_ratio(a, b):
    """The manual promises nothing for a subnormal divisor."""
    return None if b and not flushed(b) else a * math.copysign(0, b) if abs(b) > 2.0**126 else _ratio(a, b)


_APPROXIMATIONS = {
    "sin.approx": (lambda a: math.sin(a) if math.isfinite(a) else math.nan, _wave_error),
    "cos.approx": (lambda a: math.cos(a) if math.isfinite(a) else math.nan, _wave_error),
    "tanh.approx": (math.tanh, _relative(-11)),
    "lg2.approx": (
        lambda a: math.log2(a) if a > 0 else -math.inf if a == 0 else math.nan,
        lambda a, value: 2**-22 * (1 if 0.5 < a < 2 else abs(value)),
    ),
    "ex2.approx": (lambda a: rounded("f32", 2.0 ** min(a, 200)), _ulps(2)),
    "rcp.approx": (lambda a: rounded("f32", _ratio(1.0, a)), _ulps(1)),
    "sqrt.approx": (_root, _relative(-23)),
    "rsqrt.approx": (_inverse_root, _relative(-22.9)),
    "div.full": (lambda a, b: rounded("f32", _ratio(a, b)), _ulps(2)),
    "div.approx": (lambda a, b: (exact := _quick_ratio(a, b)) and rounded("f32", exact), _ulps(2)),
}


def _approximated(function, error, flush, *values):
    values = list(map(flush, values))
    exact = function(*values)
    if exact is None or not _is_ordinary(exact := flush(float(exact))):
        return exact
    return Within(exact, error(values[0], exact))


def _upper_word(function, a):
    """The manual gives no bound for these. They have 20 bits of mantissa."""
    if math.isnan(a):
        return None
    if _is_ordinary(a := flushed(a, "f64")):
        mantissa, exponent = math.frexp(a)
        a = math.ldexp(math.trunc(mantissa * 2**21), exponent - 21)
    exact = flushed(rounded("f64", function(a)), "f64")
    return Within(exact, abs(exact) * 2**-19) if _is_ordinary(exact) else exact


def _double_inverse_root(a):
    exact = float(_inverse_root(a))
    return Within(exact, abs(exact) * 2**-50) if _is_ordinary(exact) else exact


def approximations():
    for (name, (function, error)), flushes in product(_APPROXIMATIONS.items(), (False, True)):
        if not (flushes and name == "tanh.approx"):
            meaning = partial(_approximated, function, error, flushed if flushes else operator.pos)
            yield same(name + ".ftz" * flushes, "f32", 1 + name.startswith("div"), meaning)
    yield same("rcp.approx.ftz", "f64", 1, partial(_upper_word, partial(_ratio, 1.0)))
    yield same("rsqrt.approx.ftz", "f64", 1, partial(_upper_word, _inverse_root))
    yield same("rsqrt.approx", "f64", 1, _double_inverse_root)


def _updates():
    """The atomic operations, with their types and what they leave in memory."""
    for kind in ("b32", "b64"):
        yield from ((name, kind, meaning) for name, meaning in {**LOGIC, "exch": lambda a, b: b}.items())
    for kind in ("u32", "s32", "u64", "s64"):
        yield from ((choose.__name__, kind, choose) for choose in (min, max))
    yield from (("add", kind, operator.add) for kind in ("u32", "s32", "u64"))
    yield "inc", "u32", lambda a, b: 0 if a >= b else a + 1
    yield "dec", "u32", lambda a, b: b if a == 0 or a > b else a - 1
    for name, kind in (("add", "f32"), ("add", "f64"), ("add.noftz", "f16"), ("add.noftz", "bf16")):
        yield name, kind, lambda a, b, kind=kind: rounded(kind, _sum("rn", a, b))


def _atomic_forms(space, address):
    def around(kind, text):
        return f"st{space}.b{width(kind)} {address}, a; {text} ld{space}.b{width(kind)} x, {address};"

    for name, kind, update in _updates():
        if kind == "f32" and space != ".shared":
            update = lambda a, b, add=update: flushed(add(flushed(a), flushed(b)))  # noqa: E731
        text = around(kind, f"atom{space}.{name}.{kind} y, {address}, b;")
        yield Form(text, (kind, kind), (kind, kind), lambda a, b, update=update: (update(a, b), a))
        if name != "exch":
            yield Form(
                around(kind, f"red.relaxed.gpu{space}.{name}.{kind} {address}, b;"), (kind,), (kind, kind), update
            )
    for kind in ("b16", "b32", "b64"):
        text = around(kind, f"atom.acq_rel.gpu{space}.cas.{kind} y, {address}, b, c;")
        yield Form(text, (kind, kind), (kind,) * 3, lambda a, b, c: (c if a == b else a, a))


def _access_forms(space, address):
    for kind in ("u8", "s8", "b8", *INTEGERS):
        for bits in (bits for bits in (16, 32, 64) if bits >= width(kind)):
            text = f"st{space}.b64 [{address}], a; ld{space}.{kind} x, [{address}];"
            yield Form(text, (f"{kind[0]}{bits}",), ("b64",), partial(wrapped, kind))
        mask = 2 ** width(kind) - 1
        text = f"st{space}.b64 [{address}+8], a; st{space}.{kind} [{address}+8], b; ld{space}.b64 x, [{address}+8];"
        yield Form(text, ("b64",), ("b64", "b64"), lambda a, b, mask=mask: a & ~mask | b & mask)
    for kind, count in (*product(("u8", "s8", "b16", "b32", "f32"), (2, 4)), ("b64", 2), ("f64", 2)):
        own = f"{kind[0]}16" if width(kind) == 8 else kind
        sources, targets = ", ".join("abce"[:count]), "x, y" if count == 2 else "_, x, _, y"
        text = f"st{space}.v{count}.{kind} [{address}], {{{sources}}};"
        text += f" ld{space}.v{count}.{kind} {{{targets}}}, [{address}];"
        yield Form(text, (own, own), (kind,) * count, lambda *values: values if len(values) == 2 else values[1::2])


def _copy_forms():
    """Each copies from `far`, which holds a and b, over `near`, which holds them the other way round."""
    start = "st.global.v2.b64 [far], {a, b}; st.shared.v2.b64 [near], {b, a}; fence.acq_rel.gpu;"
    end = "ld.shared.v2.b64 {x, y}, [near];"

    def form(text, meaning):
        return Form(f"{start} {text} {end}", ("b64", "b64"), ("b64", "b64", "pred"), meaning)

    def copied(size, is_zero, a, b, c):
        mask = 2 ** (8 * size) - 1
        whole = (b | a << 64) & ~mask | (0 if is_zero(c) else (a | b << 64) & mask)
        return whole, whole >> 64

    for cache, size in (("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16)):
        copy = f"cp.async.{cache}.shared.global [near], [far], {size}"
        yield form(f"{copy}; cp.async.commit_group; cp.async.wait_group 0;", partial(copied, size, lambda c: False))
        yield form(f"{copy}, c; cp.async.wait_all;", partial(copied, size, bool))
        yield form(f"selp.u32 t, 0, {size}, c; {copy}, t; cp.async.wait_all;", partial(copied, size, bool))
    barrier = "shared.b64 [near+16]"
    yield form(
        f"mbarrier.init.{barrier}, 1; fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [near+16], 16; "
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [near], [far], 16, [near+16]; "
        f"again: mbarrier.try_wait.parity.shared.b64 p, [near+16], 0; @!p bra again; mbarrier.inval.{barrier};",
        lambda a, b, c: (a, b),
    )
    back = "cp.async.bulk.global.shared::cta.bulk_group [far], [near], 16; cp.async.bulk.commit_group;"
    text = f"{start} fence.proxy.async; {back} cp.async.bulk.wait_group 0; ld.volatile.global.v2.b64 {{x, y}}, [far];"
    yield Form(text, ("b64", "b64"), ("b64", "b64"), lambda a, b: (b, a))
    text = (
        f"selp.u32 t, 1, 2, a; mbarrier.init.{barrier}, t; {{ .reg .b64 s; mbarrier.arrive.shared.b64 s, [near+16]; "
        "mbarrier.test_wait.shared.b64 x, [near+16], s; } mbarrier.test_wait.parity.shared.b64 y, [near+16], 1; "
        f"mbarrier.inval.{barrier};"
    )
    yield Form(text, ("pred", "pred"), ("pred",), lambda a: (a, not a))


def _move_forms():
    for whole, part in (("b32", "b16"), ("b64", "b32")):
        bits = width(part)
        yield Form(f"mov.{whole} {{x, y}}, a;", (part, part), (whole,), lambda a, bits=bits: (a, a >> bits))
        yield Form(f"mov.{whole} x, {{a, b}};", (whole,), (part, part), lambda a, b, bits=bits: a | b << bits)
    yield Form("mov.b64 {_, x, _, y}, a;", ("b16", "b16"), ("b64",), lambda a: (a >> 16, a >> 48))
    packed = lambda *parts: sum(part << 16 * at for at, part in enumerate(parts))  # noqa: E731
    yield Form("mov.b64 x, {a, b, c, e};", ("b64",), ("b16",) * 4, packed)
    text = "{ .reg .b8 q<4>; mov.b32 {q0, q1, q2, q3}, a; mov.b32 x, {q3, q2, q1, q0}; mov.b16 y, {q2, q1}; }"
    swapped = lambda a: int.from_bytes(a.to_bytes(4, "little"), "big")  # noqa: E731
    yield Form(text, ("b32", "b16"), ("b32",), lambda a: (swapped(a), swapped(a) >> 8))
    literals = [("s16", "-2", -2), ("u32", "0x1F", 31), ("u32", "017", 15), ("u32", "0b101", 5), ("s64", "-1", -1)]
    literals += [("u64", "18446744073709551615U", -1), ("f32", "0fBFC00000", -1.5), ("f32", "0.1", rounded("f32", 0.1))]
    literals += [("f64", "0d3FF8000000000000", 1.5), ("f32", "0d3FF8000000000000", 1.5), ("pred", "1", 1)]
    for kind, text, value in literals:
        yield Form(f"mov.{kind} x, {text};", (kind,), (), lambda value=value: value)


def memory():
    yield from _move_forms()
    for space, address in ((".global", "far"), (".shared", "near"), ("", "far")):
        yield from _atomic_forms(space, f"[{address}]")
        yield from _access_forms(space, address)
    yield from _copy_forms()
    for store, load in (("st.volatile", "ld.volatile"), ("st.release.gpu", "ld.acquire.gpu"), ("st.cs", "ld.cg")):
        yield Form(
            f"{store}.global.b32 [far], a; membar.gl; {load}.global.b32 x, [far];", ("b32",), ("b32",), operator.pos
        )
    text = "cvt.u64.u32 s, near; cvta.shared.u64 s, s; st.b32 [s+4], a; ld.shared.b32 x, [near+4];"
    text += " cvta.to.shared.u64 s, s; ld.shared.b32 y, [s+4];"
    yield Form(f"{{ .reg .b64 s; {text} }}", ("b32", "b32"), ("b32",), lambda a: (a, a))
    text = ".local .align 8 .b8 own[16]; cvta.local.u64 s, own; st.b64 [s+8], a; ld.local.b32 x, [own+12];"
    yield Form(f"{{ .reg .b64 s; {text} }}", ("b32",), ("b64",), lambda a: a >> 32)


def _shuffled(mode, lane, a, b, c):
    offset, segment = b[lane] & 31, c[lane] >> 8 & 31
    limit = lane & segment | c[lane] & 31 & ~segment
    sources = {
        "up": lane - offset,
        "down": lane + offset,
        "bfly": lane ^ offset,
        "idx": lane & segment | offset & ~segment,
    }
    is_valid = sources[mode] >= limit if mode == "up" else sources[mode] <= limit
    return a[sources[mode] if is_valid else lane], is_valid


def _ballot(holds):
    return sum(one << lane for lane, one in enumerate(holds))


def warps():
    for mode in ("up", "down", "bfly", "idx"):
        text = f"shfl.sync.{mode}.b32 x|y, a, b, c, -1;"
        yield Form(text, ("b32", "pred"), ("b32", "count", "b32"), partial(_shuffled, mode), True)
        for size in (8, 32):
            c = 32 - size << 8 | 31 * (mode != "up")
            meaning = lambda lane, a, b, mode=mode, c=c: _shuffled(mode, lane, a, b, [c] * 32)[0]  # noqa: E731
            text = f"mov.b32 x, a; shfl.sync.{mode}.b32 x, x, b, {c}, -1;"
            yield Form(text, ("b32",), ("b32", "count"), meaning, True)
    # A vote among the lanes that agree on `b`. With few lanes, each outcome is common.
    among = "mov.u32 t, %laneid; and.b32 t, t, 28; shl.b32 t, 15, t; { .reg .b32 m; vote.sync.ballot.b32 m, b, -1;"
    among += " @!b not.b32 m, m; and.b32 t, t, m; }"
    votes = {"any.pred": lambda own, mask: own & mask > 0, "all.pred": lambda own, mask: own & mask == mask}
    for (name, outcome), negated in product({**votes, "ballot.b32": operator.and_}.items(), (False, True)):

        def meaning(lane, a, b, outcome=outcome, negated=negated):
            mask = 15 << (lane & 28) & _ballot(one == b[lane] for one in b)
            return outcome(_ballot(a) ^ ALL_LANES * negated, mask)

        text = f"{among} vote.sync.{name} x, {'!' * negated}a, t; bar.warp.sync -1;"
        yield Form(text, (name.partition(".")[2],), ("pred", "pred"), meaning, True)
    # Any lane may be chosen. A GPU takes the lowest too.
    yield Form("elect.sync x|y, -1;", ("u32", "pred"), (), lambda lane: (0, lane == 0), True)


FAMILIES = {
    family.__name__: family
    for family in (integers, floats, comparisons, conversions, approximations, memory, warps, blackwell)
}
