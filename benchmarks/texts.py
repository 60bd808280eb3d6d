"""Seeded inputs for the benchmarks."""

from __future__ import annotations

import random
from typing import Any

from fuseir.emit.text import emit_text
from fuseir.frontend import CALLS
from fuseir.frontend.definition import DataType, Definition

HALF, FLOAT = DataType("bfloat16"), DataType("float32")


def _step(fd: Definition, chance: random.Random, x: Any, y: Any) -> Any:
    """A few ops of the kinds that a transformer's fusions hold, keeping the shape."""

    def op(name: str, *args: Any) -> Any:
        return CALLS[name](fd, *args)

    draw = chance.random()
    if draw < 0.40:
        return op(chance.choice(["add", "mul", "sub"]), x, y)
    if draw < 0.52:
        return op(chance.choice(["add", "mul"]), x, round(chance.uniform(0.1, 9), 6))
    if draw < 0.68:
        return op(chance.choice(["neg", "exp", "tanh", "rsqrt", "reciprocal"]), x)
    if draw < 0.86:
        return op("cast", op("cast", x, HALF), FLOAT)
    if draw < 0.93:
        return op("broadcast_in_dim", op("sum", x, [2]), list(x.shape), [0, 1])
    sizes = [size.value for size in x.shape]
    if draw < 0.97:
        return op("reshape", op("permute", op("reshape", x, [-1, sizes[2]]), [1, 0]), sizes)
    halves = [op("slice", x, [0, 0, start], [*sizes[:2], start + sizes[2] // 2]) for start in (0, sizes[2] // 2)]
    return op("cat", [op("neg", halves[1]), halves[0]], 2)


def model_dump(seed: int, ops: int) -> str:
    """A `printMath` dump of about that many ops. No two seeds give the same."""
    chance, fd = random.Random(seed), Definition()
    shape = [chance.randrange(2, 64), chance.randrange(2, 4096), 2 * chance.randrange(8, 2048)]
    values = [fd.define_tensor(shape, True) for _ in range(3)]
    while len(fd.ops) < ops:
        values.append(_step(fd, chance, values[-1], chance.choice(values[-8:])))
    fd.add_output(values[-1])
    return emit_text(fd.finish())


def _cat_of(fd: Definition, left: Any, right: Any) -> Any:
    return CALLS["cat"](fd, [CALLS["relu"](fd, left), CALLS["neg"](fd, right)], 1)


def deep_chain(ops: int) -> str:
    """One chain, with a cat at its end for `rewrite` to hoist all the way up."""
    fd = Definition()
    x, y = (fd.define_tensor([-1, -1], True) for _ in range(2))
    for at in range(ops - 5):
        x = CALLS[("neg", "tanh", "abs")[at % 3]](fd, x)
    fd.add_output(_cat_of(fd, x, y))
    return emit_text(fd.finish())


def wide_graph(ops: int) -> str:
    """Many small parts, each with inputs, sizes and an output of its own."""
    fd = Definition()
    while len(fd.ops) < ops:
        x, y = (fd.define_tensor([-1, -1], True) for _ in range(2))
        fd.add_output(CALLS["sum"](fd, CALLS["exp"](fd, _cat_of(fd, CALLS["mul"](fd, x, x), y)), [1]))
    return emit_text(fd.finish())


def mlir_function(seed: int, ops: int) -> str:
    """MLIR with as many ops. They are all plain arithmetic, the kind that xDSL parses fastest."""
    chance = random.Random(seed)
    kind = f"tensor<{chance.randrange(2, 64)}x{chance.randrange(2, 4096)}x{chance.randrange(16, 4096)}xf32>"
    lines = [f"func.func @f{seed}(%0: {kind}, %1: {kind}) -> {kind} {{"]
    for at in range(2, ops + 2):
        name = chance.choice(["addf", "mulf", "subf"])
        lines.append(f"  %{at} = arith.{name} %{at - 1}, %{chance.randrange(max(at - 8, 0), at)} : {kind}")
    return "\n".join([*lines, f"  func.return %{ops + 1} : {kind}", "}", ""])


def training_output(seed: int, lines: int) -> str:
    chance = random.Random(seed)
    return "".join(
        f"2026-01-05 10:{at // 60 % 60:02}:{at % 60:02} INFO trainer: step {at} "
        f"{{'loss': {chance.random():.4f}, 'lr': 3e-4, 'tokens/s': {chance.randrange(10**5)}}}\n"
        for at in range(lines)
    )
