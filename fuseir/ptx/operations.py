"""The instructions that give one value for each thread, each with its meaning in C.

The meanings follow the semantics in NVIDIA's PTX ISA manual. tests/ptx/ compares them with a real GPU. An expression
calls its operands a, b, c and d, and may use runtime/numbers.h.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

UNSIGNED = ("u16", "u32", "u64")
SIGNED = ("s16", "s32", "s64")
INTEGERS = (*UNSIGNED, *SIGNED)
HALVES = ("f16", "bf16")
FLOATS = (*HALVES, "f32", "f64")
SMALL_FLOATS = {"e4m3": 8, "e5m2": 8, "e2m1": 4}
BITS = {
    **{f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)},
    **{"f16": 16, "bf16": 16, "f32": 32, "f64": 64, "f16x2": 32, "bf16x2": 32, "pred": 1},
    **{"ue8m0": 8, "ue8m0x2": 16},
    **SMALL_FLOATS,
    **{f"{kind}x2": 2 * bits for kind, bits in SMALL_FLOATS.items()},
}
_ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FIELD_MASK = {32: 255, 64: -1}
"""For the start and length of a bit field. The manual has 255 for both widths, and a GPU does not."""


class Operation(NamedTuple):
    """An instruction, named without a rounding that the host can do, and with `u` for the type `b`."""

    name: str
    result: str
    operands: tuple[str, ...]
    expression: str


def _same(name: str, kind: str, count: int, expression: str) -> Operation:
    return Operation(f"{name}.{kind}", kind, (kind,) * count, expression)


def _integer_arithmetic(kind: str) -> Iterator[Operation]:
    bits, is_signed = BITS[kind], kind in SIGNED
    double = f"{kind[0]}{2 * bits}"
    product = f"({double})a * b"
    yield _same("add", kind, 2, "a + b")
    yield _same("sub", kind, 2, "a - b")
    yield _same("mul.lo", kind, 2, "a * b")
    yield _same("mul.hi", kind, 2, f"{product} >> {bits}")
    yield _same("mad.lo", kind, 3, "a * b + c")
    yield _same("mad.hi", kind, 3, f"({product} >> {bits}) + c")
    yield _same("sad", kind, 3, "c + (a < b ? b - a : a - b)")
    yield _same("min", kind, 2, "a < b ? a : b")
    yield _same("max", kind, 2, "a > b ? a : b")
    # A double holds the quotient of two 32-bit integers closely enough, and has a vector division.
    quotient = "a / b" if bits == 64 else f"({'s32' if is_signed else 'u32'})((double)a / b)"
    quotient = f"(b == -1 ? -a : {quotient})" if is_signed else quotient
    # The manual leaves a division by zero open. It must not trap.
    yield _same("div", kind, 2, f"b ? {quotient} : -1")
    yield _same("rem", kind, 2, f"b ? a - {quotient} * b : -1")
    if bits < 64:
        yield Operation(f"mul.wide.{kind}", double, (kind, kind), product)
        yield Operation(f"mad.wide.{kind}", double, (kind, kind, double), f"{product} + c")
    if is_signed:
        yield _same("neg", kind, 1, "-a")
        yield _same("abs", kind, 1, "a < 0 ? -a : a")
    shifted = f"a >> at_most(b, {bits - 1})" if is_signed else f"b < {bits} ? a >> b : 0"
    yield Operation(f"shr.{kind}", kind, (kind, "u32"), shifted)
    for test, sign in _ORDERS.items():
        yield Operation(f"setp.{test}.{kind}", "pred", (kind, kind), f"a {sign} b")
    if bits > 16:
        field = f"extracted(a, b & {_FIELD_MASK[bits]}, c & {_FIELD_MASK[bits]}, {bits}, {int(is_signed)})"
        yield Operation(f"bfe.{kind}", kind, (kind, "u32", "u32"), field)
        digits = "(a < 0 ? ~a : a)" if is_signed else "a"
        yield Operation(f"bfind.{kind}", "u32", (kind,), f"{digits} ? 63 - __builtin_clzll({digits}) : -1")
        leading = f"__builtin_clzll({digits}) - {64 - bits}"
        yield Operation(f"bfind.shiftamt.{kind}", "u32", (kind,), f"{digits} ? {leading} : -1")


def _logic(kind: str) -> Iterator[Operation]:
    bits = BITS[kind]
    yield _same("and", kind, 2, "a & b")
    yield _same("or", kind, 2, "a | b")
    yield _same("xor", kind, 2, "a ^ b")
    yield _same("not", kind, 1, "~a")
    yield _same("cnot", kind, 1, "!a")
    yield Operation(f"shl.{kind}", kind, (kind, "u32"), f"b < {bits} ? a << b : 0")
    yield _same("cas", kind, 3, "a == b ? c : a")
    if bits == 16:
        return
    yield _same("exch", kind, 2, "b")
    yield _same("mov", kind, 1, "a")
    yield Operation(f"selp.{kind}", kind, (kind, kind, "pred"), "c ? a : b")
    yield Operation(f"popc.{kind}", "u32", (kind,), "__builtin_popcountll(a)")
    yield Operation(f"clz.{kind}", "u32", (kind,), f"a ? __builtin_clzll(a) - {64 - bits} : {bits}")
    yield _same("brev", kind, 1, f"reversed(a, {bits})")
    inserted = f"inserted(a, b, c & {_FIELD_MASK[bits]}, d & {_FIELD_MASK[bits]})"
    yield Operation(f"bfi.{kind}", kind, (kind, kind, "u32", "u32"), inserted)
    # The two halves of add.cc, with the incoming carry as c.
    yield Operation(f"sum.{kind}", kind, (kind, kind, "u32"), "a + b + c")
    yield Operation(f"carry.{kind}", "u32", (kind, kind, "u32"), "((u128)a + b + c) >> " + str(bits))


def _floating(kind: str) -> Iterator[Operation]:
    own = "f64" if kind == "f64" else "f32"
    suffix = "" if kind == "f64" else "f"
    for name, sign in (("add", "+"), ("sub", "-"), ("mul", "*")):
        yield _same(name, kind, 2, f"a {sign} b")
    yield _same("fma", kind, 3, "odd_of_fma(a, b, c)" if kind in HALVES else f"fma{suffix}(a, b, c)")
    yield _same("neg", kind, 1, "-a")
    yield _same("abs", kind, 1, f"fabs{suffix}(a)")
    for name, sign, zeros in (("min", "<", "|"), ("max", ">", "&")):
        # -0 is less than 0, and a number wins over NaN.
        chosen = f"a == b ? from_{own}(to_{own}(a) {zeros} to_{own}(b)) : (a {sign} b) | (b != b) ? a : b"
        yield _same(name, kind, 2, chosen)
        if kind != "f64":
            yield _same(f"{name}.NaN", kind, 2, f"(a != a) | (b != b) ? NAN : {chosen}")
    unordered = "(a != a) | (b != b)"
    tests = {test: f"a {sign} b" for test, sign in _ORDERS.items()} | {"ne": "(a < b) | (a > b)"}
    tests |= {f"{test}u": f"({holds}) | {unordered}" for test, holds in tests.items()}
    for test, holds in {**tests, "nan": unordered, "num": f"!({unordered})"}.items():
        yield Operation(f"setp.{test}.{kind}", "pred", (kind, kind), holds)
    for rounding, function in (("rni", "rint"), ("rzi", "trunc"), ("rmi", "floor"), ("rpi", "ceil")):
        yield _same(rounding, kind, 1, f"{function}{suffix}(a)")
    if kind != "bf16":
        yield _same("sat", kind, 1, "a > 0 ? (a < 1 ? a : 1) : 0")
    if kind in HALVES:
        return
    yield _same("div", kind, 2, "a / b")
    yield _same("rcp", kind, 1, "1 / a")
    yield _same("sqrt", kind, 1, f"sqrt{suffix}(a)")
    yield _same("rsqrt.approx", kind, 1, f"1 / sqrt{suffix}(a)")
    yield _same("copysign", kind, 2, f"copysign{suffix}(b, a)")
    classes = {"finite": "isfinite(a)", "infinite": "isinf(a)", "number": "a == a", "notanumber": "a != a"}
    classes |= {"normal": "isnormal(a) || a == 0", "subnormal": "fpclassify(a) == FP_SUBNORMAL"}
    for name, holds in classes.items():
        yield Operation(f"testp.{name}.{kind}", "pred", (kind,), holds)


def _approximations() -> Iterator[Operation]:
    """They are at least as close as the manual promises, and their last bits are not a GPU's."""
    for name in ("sin", "cos", "tanh"):
        yield _same(f"{name}.approx", "f32", 1, f"{name}f(a)")
    yield _same("lg2.approx", "f32", 1, "log2f(a)")
    yield _same("ex2.approx", "f32", 1, "power_of_two(a)")
    yield _same("ex2.approx.ftz", "f32", 1, "power_of_two(a < -126 ? -INFINITY : a)")
    yield _same("rcp.approx", "f32", 1, "1 / a")
    yield _same("rcp.approx.ftz", "f32", 1, "flushed(1 / flushed(a))")
    yield _same("sqrt.approx", "f32", 1, "sqrtf(a)")
    yield _same("div.full", "f32", 2, "a / b")
    yield _same("div.approx", "f32", 2, "fabsf(b) > 0x1p126f ? a * copysignf(0, b) : a / b")
    yield _same("rcp.approx.ftz", "f64", 1, "upper_word(1 / upper_word(a))")
    yield _same("rsqrt.approx.ftz", "f64", 1, "upper_word(1 / sqrt(upper_word(a)))")


def _flushing() -> Iterator[Operation]:
    """Those for which it is not enough to flush the operands before and the result after, and the atomic sum."""
    a, b, c = (f"flushed({letter})" for letter in "abc")
    yield _same("add.ftz", "f32", 2, f"flushed({a} + {b})")
    yield _same("mul.ftz", "f32", 2, f"flushed_result({a} * {b}, 2 * {a} * {b})")
    yield _same("div.ftz", "f32", 2, f"flushed_result({a} / {b}, 2 * {a} / {b})")
    yield _same("rcp.ftz", "f32", 1, f"flushed_result(1 / {a}, 2 / {a})")
    yield _same("fma.ftz", "f32", 3, f"flushed_result(fmaf({a}, {b}, {c}), fmaf(2 * {a}, {b}, 2 * {c}))")
    yield Operation("cvt.ftz.f32.f64", "f32", ("f64",), "flushed_result(a, 2 * a)")


def _conversion(into: str, source: str) -> str:
    """To an integer, a float has been rounded already."""
    if into in HALVES and source not in FLOATS:
        return "odd_of_integer(a < 0 ? -(u64)a : a, a < 0)"
    if into in HALVES and source == "f64":
        return "odd_of_double(a)"
    if into in FLOATS or source not in FLOATS:
        return "a"
    bits = BITS[into]
    digits = bits - (into[0] == "s")
    lowest, highest = f"-0x1p{digits}" if into[0] == "s" else "0", f"({into}){2**digits - 1}ull"
    nan = f"({into}){2 ** (bits - 1)}ull" if 64 in (bits, BITS[source]) else "0"
    return f"a != a ? {nan} : a >= 0x1p{digits} ? {highest} : a <= {lowest} ? ({into}){lowest} : ({into})a"


def _conversions() -> Iterator[Operation]:
    kinds = ("u8", "s8", *INTEGERS, *FLOATS)
    for into in kinds:
        for source in kinds:
            if not (into == source in FLOATS or {into, source} in ({"bf16", "u8"}, {"bf16", "s8"})):
                yield Operation(f"cvt.{into}.{source}", into, (source,), _conversion(into, source))
    for small in SMALL_FLOATS:
        yield Operation(f"cvt.{small}.f32", small, ("f32",), "a")
        yield Operation(f"cvt.{small}.f16", small, ("f16",), "a")
        yield Operation(f"cvt.f16.{small}", "f16", (small,), "a")
    for source in ("f32", "bf16"):
        for rounding, is_up in (("rz", 0), ("rp", 1)):
            yield Operation(f"cvt.{rounding}.satfinite.ue8m0.{source}", "ue8m0", (source,), f"scale_for(a, {is_up})")
    yield Operation("cvt.rn.bf16.ue8m0", "bf16", ("ue8m0",), "a")


def _others() -> Iterator[Operation]:
    pair = "((u64)b << 32 | a)"
    for mode, count in (("wrap", "(c & 31)"), ("clamp", "at_most(c, 32)")):
        yield _same(f"shf.l.{mode}", "u32", 3, f"{pair} << {count} >> 32")
        yield _same(f"shf.r.{mode}", "u32", 3, f"{pair} >> {count}")
    yield _same("prmt", "u32", 3, "permuted(a, b, c)")
    yield _same("lop3", "u32", 4, "looked_up(a, b, c, d)")
    yield _same("inc", "u32", 2, "a >= b ? 0 : a + 1")
    yield _same("dec", "u32", 2, "a == 0 || a > b ? b : a - 1")
    # Parts of other instructions.
    yield _same("ftz", "f32", 1, "flushed(a)")
    yield Operation("pack.u64", "u64", ("u32", "u32"), pair)
    yield _same("pack", "u32", 3, "(a & ((1u << c) - 1)) | b << c")
    yield Operation("high.u64", "u32", ("u64",), "a >> 32")
    yield Operation("mbarrier.init", "u64", ("u32",), "mbarrier_for(a)")
    yield Operation("mbarrier.phase", "u32", ("u64",), "mbarrier_phase(a)")
    yield Operation("mbarrier.update", "u64", ("u64", "u32", "s32"), "mbarrier_after(a, b, c)")


def _parts_of_words(kind: str) -> Iterator[Operation]:
    """The compiler finds these in ordinary arithmetic on indices that it knows to be small."""
    sign = kind[0]
    for other in ("u32", "s32"):
        bytes_of_b = [f"({other[0]}8)(b >> {8 * at})" for at in range(4)]
        for name, bits, factors in (
            ("dp4a", 8, bytes_of_b),
            ("dp2a.lo", 16, bytes_of_b[:2]),
            ("dp2a.hi", 16, bytes_of_b[2:]),
        ):
            terms = (f"({sign}{bits})(a >> {bits * at}) * {factor}" for at, factor in enumerate(factors))
            yield _same(f"{name}.{kind}", other, 3, f"c + {' + '.join(terms)}")
    product = "(s64)(a << 8 >> 8) * (b << 8 >> 8)"
    for half, shift in (("lo", 0), ("hi", 16)):
        yield _same(f"mul24.{half}", kind, 2, f"{product} >> {shift}")
        yield _same(f"mad24.{half}", kind, 3, f"({product} >> {shift}) + c")
    for mode, count in (("wrap", "b & 31"), ("clamp", "at_most(b, 32)")):
        yield Operation(
            f"szext.{mode}.{kind}", kind, (kind, "u32"), f"extracted(a, 0, {count}, 32, {int(sign == 's')})"
        )
        if sign == "u":
            yield _same(f"bmsk.{mode}", kind, 2, f"low_bits({count}) << ({count.replace('b', 'a')})")


def _all() -> Iterator[Operation]:
    for family, kinds in ((_integer_arithmetic, INTEGERS), (_logic, UNSIGNED), (_floating, FLOATS)):
        for kind in kinds:
            yield from family(kind)
    for kind in ("u32", "s32"):
        yield from _parts_of_words(kind)
    yield from _approximations()
    yield from _flushing()
    yield from _conversions()
    yield from _others()


OPERATIONS = {operation.name: operation for operation in _all()}
ATOMIC = ("add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec", "mbarrier")
"""The first words of those that also serve to update memory, whose old value is then `a`."""


def c_source() -> str:
    """The runtime's `operations`: a loop over lanes for each, which the compiler turns into vector instructions."""
    lines, rows = ['#include "numbers.h"'], []
    for number, (name, result, operands, expression) in enumerate(sorted(OPERATIONS.values())):
        slots = ["u64" if BITS[kind] == 64 else "u32" for kind in (result, *operands)]
        values = " ".join(
            f"__auto_type {letter} = from_{kind}(x{at});"
            for at, (letter, kind) in enumerate(zip("abcd", operands, strict=False))
        )
        places = range(len(operands))
        parameters = ", ".join(f"{slots[at + 1]} x{at}" for at in places)
        arrays = " ".join(f"const {slots[at + 1]} *x{at} = (void *)(registers + in[{at}]);" for at in places)
        lines += [
            f"INLINE {slots[0]} one{number}({parameters}) {{ {values} return to_{result}({expression}); }}",
            f"static void all{number}(const char *registers, const int *in, void *out, int begin, int end) {{",
            f"  {arrays}",
            "  for (long first = begin; first < end; first += WARP) INDEPENDENT for (long at = 0; at < WARP; at++)",
            f"    (({slots[0]} *)out)[first + at] = one{number}({', '.join(f'x{at}[first + at]' for at in places)});",
            "}",
        ]
        combine = "NULL"
        if name.partition(".")[0] in ATOMIC:
            combine, call = f"combine{number}", f"one{number}({', '.join(f'x{at}' for at in places)})"
            lines.append(f"static u64 {combine}(u64 x0, u64 x1, u64 x2) {{ return {call}; }}")
        rows.append(f'  {{"{name}", all{number}, {combine}, {int(slots[0] == "u64")}}},')
    return "\n".join(
        [*lines, "const Operation operations[] = {", *rows, "};", f"const int operation_count = {len(rows)};"]
    )
