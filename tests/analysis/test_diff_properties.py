"""The laws of diff, on random fusions and on real dumps."""

import random
from pathlib import Path

import pytest
from large_fusions import large_fusion
from random_fusions import random_fusion

from fuseir.analysis.diff import diff
from fuseir.emit.text import emit_text
from fuseir.ir import Axis, Const, Expr, Scalar, Tensor
from fuseir.ir.graph import in_order, live_ops, map_values, pruned
from fuseir.ir.values import fold
from fuseir.read import iter_fusions, read_text

DUMPS = sorted(Path(__file__).parents[2].glob("corpora/dumps/*/*.log"))


def disguised(fusion, rng):
    """The same fusion with new numbers for everything, and its statements and segments in another order."""
    numbers = {}

    def number(key):
        return numbers.setdefault(key, rng.randrange(1000) * 10**5 + len(numbers))

    def name(old):
        return old and f"{old[0]}{number(old)}"

    def renamed(item):
        if isinstance(item, Scalar):
            return item._replace(name=name(item.name))
        if isinstance(item, Expr):
            return fold(item, renamed, lambda expr, args: Expr(expr.kind, tuple(args), expr.dtype, expr.spelling), {})
        if not isinstance(item, tuple):
            return item
        item = type(item)._make(map(renamed, item)) if hasattr(item, "_fields") else tuple(map(renamed, item))
        if isinstance(item, Axis):
            return item._replace(number=number(item.number))
        return item._replace(name=name(item.name)) if isinstance(item, Tensor) else item

    ops = [op.map_operands(renamed)._replace(outputs=renamed(op.outputs)) for op in fusion.ops]
    segments = [renamed(segment)._replace(ops=tuple(map(name, segment.ops))) for segment in fusion.segments]
    return fusion._replace(
        inputs=renamed(fusion.inputs),
        outputs=tuple(renamed(output)._replace(into=name(output.into)) for output in fusion.outputs),
        ops=tuple(in_order(ops, key=lambda op: rng.random())[0]),
        segments=tuple(rng.sample(segments, len(segments))),
        edges=(),
        domains={name(key): renamed(block) for key, block in fusion.domains.items()},
        layouts={name(key): layout for key, layout in fusion.layouts.items()},
    )


def with_op(fusion, old, **fields):
    return fusion._replace(ops=tuple(op._replace(**fields) if op is old else op for op in fusion.ops))


def with_tensor(fusion, tensor):
    changed = map_values(fusion, lambda value: tensor if getattr(value, "name", None) == tensor.name else value)
    return changed._replace(segments=fusion.segments)


def other_constant(const):
    return Const(not const.value if const.dtype == "bool" else type(const.value)(7 + (const.value == 7)), const.dtype)


def single_changes(fusion):
    """Each is what was changed, the name that the report must give, and a function that makes the new fusion."""
    for op in live_ops(fusion):
        name, args, out = op.out.name, op.args, op.out
        if isinstance(out, Scalar):
            continue
        if list(args) in (["x"], ["a", "b"]):
            kind = ("cosh", "nextafter")[len(args) - 1]
            yield "op", name, lambda op=op, kind=kind: with_op(fusion, op, kind=kind, spelling=None)
        if list(args) == ["a", "b"] and args["a"] != args["b"]:
            yield "order", name, lambda op=op: with_op(fusion, op, args={"a": op.args["b"], "b": op.args["a"]})
        for key, arg in args.items():
            if isinstance(arg, Const):
                new = {**args, key: other_constant(arg)}
                yield (
                    "fill" if key == "fill" else "constant",
                    name,
                    lambda op=op, new=new: with_op(fusion, op, args=new),
                )
        yield "dtype", name, lambda out=out: with_tensor(fusion, out._replace(dtype="complex64"))
        if out.axes:
            axes = (out.axes[0]._replace(flags="" if out.axes[0].flags else "rf"), *out.axes[1:])
            yield "flag", name, lambda new=out._replace(axes=axes): with_tensor(fusion, new)  # noqa: B008
    first, *rest = fusion.outputs
    into = None if first.into else fusion.inputs[0].name
    yield "alias", first.value.name, lambda: fusion._replace(outputs=(first._replace(into=into), *rest))
    if rest and rest[0] != first:
        yield "outputs", first.value.name, lambda: fusion._replace(outputs=(rest[0], first, *rest[1:]))


def check_changes(fusion, rng, each):
    found = {}
    for what, name, make in single_changes(fusion):
        found.setdefault(what, []).append((name, make))
    for what, options in found.items():
        for name, make in rng.sample(options, min(each, len(options))):
            difference = diff(fusion, disguised(make(), rng))
            assert not difference.same, (what, name)
            assert difference.changes[0].before.name == name, (what, name, difference.changes)
            assert len(difference.changes) <= (2 if what == "outputs" else 1), (what, name, difference.changes)
    return found.keys()


def test_renumbering_and_reordering_change_nothing():
    for seed in range(200):
        fusion = random_fusion(seed)
        assert diff(fusion, disguised(fusion, random.Random(seed))).same, seed


def test_ops_that_lead_nowhere_are_matched_too():
    for seed in range(100):
        fusion = random_fusion(seed)
        fusion = fusion._replace(outputs=(fusion.outputs[0]._replace(value=fusion.inputs[0], into=None),))
        assert diff(fusion, disguised(fusion, random.Random(seed))).same, seed
        assert diff(fusion, pruned(fusion)).same == (pruned(fusion).ops == fusion.ops), seed


def test_any_single_change_is_found_where_it_is():
    tried = set()
    for seed in range(60):
        tried |= check_changes(random_fusion(seed), random.Random(seed), each=2)
    assert tried == {"op", "order", "constant", "fill", "dtype", "flag", "alias", "outputs"}


@pytest.mark.parametrize("path", DUMPS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_laws_hold_on_real_dumps(path):
    rng = random.Random(path.stem)
    fusions = list(iter_fusions(path))
    for fusion in (fusions[0], fusions[-1]):
        assert diff(fusion, disguised(fusion, rng)).same
        check_changes(fusion, rng, each=1)


def test_a_fusion_is_the_same_as_its_printed_text_unless_that_loses_something():
    same = 0
    for seed in range(100):
        fusion = random_fusion(seed)
        difference = diff(fusion, read_text(emit_text(fusion))[0])
        same += difference.same
        for change in difference.changes:
            assert change.details and change.details[0].assumed, (seed, change)
    assert same > 30


@pytest.mark.parametrize("shape", ["chain", "wide", "tangle"])
def test_a_change_among_thousands_of_alike_ops_is_one_change(shape):
    fusion = large_fusion(shape, 3_000)
    middle = fusion.ops[1_500]
    (change,) = diff(fusion, disguised(with_op(fusion, middle, kind="sub"), random.Random(0))).changes
    assert (change.before.name, change.details[0].what) == (middle.out.name, "op")
