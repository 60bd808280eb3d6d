"""Edits of shapes: an axis is dropped or shortened in every tensor that it runs through."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from fuseir.ir import ONE, Axis, Fusion, Layout, Op, Scalar, ScalarValue, Tensor, Value, integer
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import tensors
from fuseir.ir.layout import memory_order
from fuseir.ops import SPECS, has_trait, infer_axes
from fuseir.ops.inference import Mismatch, Rules
from fuseir.ops.refit import axis_groups
from fuseir.ops.traits import Trait
from fuseir.unionfind import UnionFind
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.rebuild import Input, rebuild

Place = tuple[str, int]
"""A tensor, and the position of one of its axes."""
_SMALLEST = 2
"""A size of 1 makes an axis a broadcast, which is another fusion and not just a smaller one."""


class _Ties(Rules):
    """Learns which axes of an op belong together, by inferring it on operands whose every size has its own name."""

    def __init__(self) -> None:
        self.places: dict[ScalarValue, Place] = {}
        self.pairs: list[tuple[Place, Place]] = []

    def tagged(self, value: Value) -> Value:
        if not isinstance(value, Tensor):
            return value
        tags = {Scalar(f"{value.name}.{dim}", "int64"): (value.name, dim) for dim in range(value.rank)}
        self.places.update(tags.items())
        return Tensor(value.name, value.dtype, tuple(Axis("i", 0, tag) for tag in tags))

    def equal(self, a: ScalarValue, b: ScalarValue, *, or_one: bool = False) -> None:
        if a in self.places and b in self.places:
            self.pairs.append((self.places[a], self.places[b]))

    def at_most(self, a: ScalarValue, b: ScalarValue) -> None:
        self.equal(a, b)


def _tied(op: Op, case: Case) -> Iterator[tuple[Place, Place]]:
    if has_trait(op, Trait.RESHAPES):
        x = op.args["x"].name
        groups = axis_groups(case.shape(x), case.shape(op.out.name))
        yield from (((x, xs[0]), (op.out.name, ys[0])) for xs, ys in groups if len(xs) == len(ys) == 1)
    elif "x" in op.args and op.args.keys() & {"shape", "widths", "ranges"}:
        yield from (((op.args["x"].name, dim), (op.out.name, dim)) for dim in range(op.out.rank))
    else:
        ties = _Ties()
        try:
            results = infer_axes(SPECS[op.kind], op.map_operands(ties.tagged).args, ties)
        except Mismatch:
            # It needs real sizes. An edit of its axes then fails to rebuild, which costs no probe.
            return
        yield from ties.pairs
        for out, axes in zip(op.outputs, results, strict=False):
            for dim, axis in enumerate(axis for axis in axes if axis.kind != "r"):
                if axis.size in ties.places:
                    yield ties.places[axis.size], (out.name, dim)


def axis_classes(case: Case) -> list[list[Place]]:
    """The axes that must change together. Classes of later axes come first, so earlier positions stay valid."""
    places = dict.fromkeys((x.name, dim) for x in tensors(case.fusion) for dim in reversed(range(x.rank)))
    pairs = [pair for op in case.fusion.ops if isinstance(op.out, Tensor) for pair in _tied(op, case)]
    for value, into, _ in case.fusion.outputs:
        if into is not None and isinstance(value, Tensor):
            pairs += [((value.name, dim), (into, dim)) for dim in range(value.rank)]
    classes = UnionFind[Place]()
    for pair in pairs:
        if all(place in places for place in pair):
            classes.join(pair)
    return list(classes.sets(places).values())


def class_of(place: Place, case: Case) -> list[Place]:
    return next((found for found in axis_classes(case) if place in found), [])


def _kept(items: Sequence[Any], gone: Collection[int]) -> tuple[Any, ...]:
    return tuple(item for at, item in enumerate(items) if at not in gone)


def _renumbered(dims: Sequence[int], gone: Collection[int]) -> tuple[int, ...]:
    return tuple(dim - sum(other < dim for other in gone) for dim in dims if dim not in gone)


def _stride_order(order: Sequence[int] | None, gone: Collection[int]) -> tuple[int, ...] | None:
    kept = _kept(order or (), gone)
    ranks = tuple(sorted(kept).index(step) for step in kept)
    return None if list(ranks) == sorted(ranks, reverse=True) else ranks


def _input_without(given: Input, gone: Collection[int]) -> Input:
    if not gone:
        return given
    contiguity, order, is_cpu = given.layout
    in_memory = [at for at, dim in enumerate(memory_order(order, len(given.axes))) if dim in gone]
    return given._replace(
        axes=_kept(given.axes, gone),
        example=given.example._replace(shape=_kept(given.shape, gone), stride=None, data=None),
        layout=Layout(_kept(contiguity, in_memory), _stride_order(order, gone), is_cpu),
    )


def _op_without(op: Op, args: dict[str, Any], gone: Mapping[str, set[int]]) -> dict[str, Any] | Tensor:
    """Adjust an op's arguments to the axes that are gone. An argument's name says whose axes it counts."""
    first = op.tensors[0] if op.tensors else op.out
    read, made = gone.get(first.name, set()), gone.get(op.out.name, set())
    if not read and not made:
        return args
    if has_trait(op, Trait.FIXED_RANK):
        raise Mismatch("its rank is fixed")
    if "dim" in args:
        if args["dim"] % first.rank in read:
            raise Mismatch("it acts along that axis")
        args["dim"] = _renumbered([args["dim"] % first.rank], read)[0]
    if "dims" in args:
        args["dims"] = _renumbered([dim % first.rank for dim in args["dims"]], read)
    if "flags" in args:
        args["flags"] = _kept(args["flags"], made if op.out.rank > first.rank else read)
    if "widths" in args:
        args["widths"] = _kept(args["widths"], [2 * dim + side for dim in made for side in (0, 1)])
    for name in args.keys() & {"shape", "ranges"}:
        args[name] = _kept(args[name], made)
    if order := _stride_order(args.pop("stride_order", None), made):
        args["stride_order"] = order
    is_idle = not any(args.get("flags", [True])) or () in map(args.get, ("dims", "widths", "ranges"))
    if "x" in args and (is_idle or (args.get("shape") == () and not args["x"].rank)):
        return args["x"]  # type: ignore[no-any-return]
    return args


def without_axis(place: Place, case: Case) -> Fusion | None:
    gone: dict[str, set[int]] = {}
    for name, dim in class_of(place, case):
        gone.setdefault(name, set()).add(dim)
    if not gone:
        return None
    sizes = (case.tensor(name).shape[dim] for name in gone if name in case.examples for dim in gone[name])
    rebuilt = rebuild(
        case,
        lambda given: _input_without(given, gone.get(given.name, ())),
        lambda op, args: _op_without(op, args, gone),
        {size.name: ONE for size in sizes if isinstance(size, Scalar)},
    )
    for tensor in tensors(rebuilt):
        if tensor.name in case.values and tensor.rank != len(case.shape(tensor.name)) - len(gone.get(tensor.name, ())):
            raise Mismatch(f"{tensor.name} would lose other axes")
    outputs = zip(case.fusion.outputs, rebuilt.outputs, strict=True)
    return rebuilt._replace(
        outputs=tuple(
            new._replace(stride_order=_stride_order(old.stride_order, gone.get(old.value.name, ())))
            for old, new in outputs
        )
    )


def longest(places: Sequence[Place], case: Case) -> int:
    return max((case.shape(name)[dim] for name, dim in places), default=0)


def with_shorter_axis(place: Place, size: int, case: Case) -> Fusion | None:
    """Shorten the axes of one class: the longest gets this size, and the others keep their share."""
    found = class_of(place, case)
    before = longest(found, case)
    return _scaled(dict.fromkeys(found, Fraction(size, before)), case) if size < before else None


def with_short_axes(size: int, case: Case) -> Fusion | None:
    """Shorten the axes of every class at once, each longest to this size."""
    factors: dict[Place, Fraction] = {}
    for found in axis_classes(case):
        if (before := longest(found, case)) > size:
            factors |= dict.fromkeys(found, Fraction(size, before))
    return _scaled(factors, case) if factors else None


def _scaled(factors: Mapping[Place, Fraction], case: Case) -> Fusion:
    def number(size: int, place: Place, least: int = _SMALLEST) -> int:
        scaled = max(int(abs(size) * factors.get(place, 1)), min(abs(size), least))
        return scaled if size > 0 else -scaled

    def value(size: ScalarValue, place: Place, least: int = _SMALLEST) -> ScalarValue:
        return size if (known := constant(size)) is None else integer(number(known, place, least))

    def edit_input(given: Input) -> Input:
        shape = tuple(number(size, (given.name, dim)) for dim, size in enumerate(given.shape))
        if shape == given.shape:
            return given
        axes = tuple(
            axis._replace(**{"extent" if axis.expanded is None else "expanded": value(axis.size, (given.name, dim))})  # type: ignore[arg-type]
            for dim, axis in enumerate(given.axes)
        )
        return given._replace(axes=axes, example=given.example._replace(shape=shape, stride=None, data=None))

    def edit_op(op: Op, args: dict[str, Any]) -> dict[str, Any]:
        if "shape" in args:
            args["shape"] = tuple(value(size, (op.out.name, dim)) for dim, size in enumerate(args["shape"]))
        if "widths" in args:
            args["widths"] = tuple(value(width, (op.out.name, at // 2), 1) for at, width in enumerate(args["widths"]))
        if "length" in args:
            args["length"] = value(args["length"], (op.out.name, 0))
        return args

    return rebuild(case, edit_input, edit_op)
