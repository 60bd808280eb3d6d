"""Puts many forms into one kernel, in which each thread tries one case of each."""

import random
from functools import cache
from itertools import product

import numpy as np
from driver import HEADER, launch, require_gpu
from formats import drawn, edges, landmarks, width

BLOCK = 128
_START = """
.entry forms(.param .u64 inputs, .param .u64 outputs, .param .u64 scratch, .param .u64 row_bytes) {
.reg .b64 from, to, far, row, wide; .reg .b32 near, t, word; .reg .pred p;
.shared .align 16 .b8 block[4096];
ld.param.u64 from, [inputs]; ld.param.u64 to, [outputs];
ld.param.u64 far, [scratch]; ld.param.u64 row, [row_bytes];
mov.u32 t, %tid.x; mov.u32 near, block; mad.lo.u32 near, t, 32, near;
mov.u32 word, %ctaid.x; mad.lo.u32 t, word, 128, t;
mad.wide.u32 from, t, 8, from; mad.wide.u32 to, t, 8, to; mad.wide.u32 far, t, 32, far;
"""


@cache
def cases(kinds, count):
    """A row of bits for each operand: edges with each other, then random values. Bits above a value are junk."""
    chance = random.Random(" ".join(kinds))
    rows = (
        [(bits,) for bits in (*edges(kinds[0]), *landmarks(kinds[0]))]
        if len(kinds) == 1
        else list(product(*map(edges, kinds)))
    )
    assert len(kinds) > 2 or len(rows) <= count * 3 // 4
    rows = chance.sample(rows, min(len(rows), count * 3 // 4))
    rows += [tuple(drawn(kind, chance) for kind in kinds) for _ in range(count - len(rows))]
    return [
        [(row[at] | chance.getrandbits(64) << width(kind)) % 2**64 for row in rows] for at, kind in enumerate(kinds)
    ]


def _register(kind):
    return "pred" if kind == "pred" else "b8" if kind == "e2m1x2" else f"b{max(width(kind), 16)}"


def _loaded(name, kind):
    register = _register(kind)
    # Taking a word apart leaves junk above a narrow value in the CPU device's register.
    taken = {
        "pred": f"ld.global.b32 word, [from]; and.b32 word, word, 1; setp.ne.b32 {name}, word, 0;",
        "b16": f"ld.global.b32 word, [from]; mov.b32 {{{name}, _}}, word;",
    }.get(register, f"ld.global.{register} {name}, [from];")
    return f".reg .{register} {name}; {taken} add.u64 from, from, row;"


def _stored(name, kind):
    own = f"selp.u32 word, 1, 0, {name}; st.global.b32 [to], word;" if kind == "pred" else ""
    return f"{own or f'st.global.{_register(kind)} [to], {name};'} add.u64 to, to, row;"


def _grouped(forms):
    groups = {}
    for form in forms:
        groups.setdefault(form.operands, []).append(form)
    return groups


def module(forms):
    lines = [HEADER + _START]
    for operands, group in _grouped(forms).items():
        lines += ["{", *map(_loaded, "abce", operands)]
        for form in group:
            registers = " ".join(
                f".reg .{_register(kind)} {name};" for name, kind in zip("xy", form.results, strict=False)
            )
            lines.append(f"{{ {registers} {form.text} {' '.join(map(_stored, 'xy', form.results))} }}")
        lines.append("}")
    return "\n".join([*lines, "ret; }"])


def run(forms, count, on="cpu"):
    """Each form, with a row of bits for each of its operands and an array of bits for each of its results."""
    if on == "gpu":
        require_gpu()
    groups = _grouped(forms)
    inputs = np.array([row for operands in groups for row in cases(operands, count)], np.uint64)
    outputs = np.zeros((sum(len(form.results) for form in forms), count), np.uint64)
    arguments = (inputs, outputs, np.zeros(32 * count, np.uint8), np.uint64(8 * count))
    rows = iter(launch(module(forms), *arguments, on=on, grid=count // BLOCK, block=BLOCK)[1])
    return [
        (form, cases(operands, count), [next(rows) for _ in form.results])
        for operands, group in groups.items()
        for form in group
    ]
