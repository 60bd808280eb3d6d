"""A candidate of the reduction: a valid fusion, its script, and its place in the order from small to large."""

import math
from functools import cached_property
from typing import NamedTuple

from fuseir.analysis.replay import replays
from fuseir.analysis.sizes import Sized, sized
from fuseir.emit.executions import settings_for
from fuseir.emit.script import emit_script, header_lines, require_replayable
from fuseir.emit.writer import has_call, scope_of, tensors_read
from fuseir.ir import Example, Fusion, Op, Scalar, Tensor, dtypes
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import defined, tensors
from fuseir.ir.layout import strides_for
from fuseir.ops.inference import Mismatch
from fuseir.ops.target import Target
from fuseir.probe.job import script_key
from fuseir.read import read_text

_PLAIN_DTYPES = {dtypes.INTEGER: "int64", dtypes.FLOATING: "float32", dtypes.COMPLEX: "complex64"}


class Size(NamedTuple):
    """How large a case is. Every step of the search lowers it, so the search ends."""

    calls: int
    """Of `fd.ops`, in the script."""
    boundary: int
    """Inputs, outputs, in-place updates and further calls."""
    axes: int
    oddities: int
    elements: int


def plain_dtype(dtype: str) -> str:
    return dtype if dtype == "index" else _PLAIN_DTYPES.get(dtypes.DTYPES[dtype].category, dtype)


class Case:
    """One candidate. Making it raises FuseirError or Mismatch unless it is valid, fits its sizes and has a script."""

    def __init__(self, fusion: Fusion, target: Target) -> None:
        self.fusion, self.sizes = given = sized(fusion)
        self.target = target
        self.values = {value.name: value for value in defined(self.fusion)}
        self.examples = dict(zip((value.name for value in fusion.inputs), self.sizes.examples, strict=True))
        self._check_updates()
        self.calls = replays(given)
        require_replayable(given, self.calls, target)
        self.script = "\n".join(
            [*header_lines(fusion.release, fusion.gpu), emit_script(given, target, calls=self.calls)]
        )

    def _check_updates(self) -> None:
        for value, into, _ in self.fusion.outputs:
            if into is not None and isinstance(value, Tensor):
                shapes = self.sizes.shape_of(value), self.examples[into].shape or ()
                if None not in shapes[0] and math.prod(shapes[0]) != math.prod(shapes[1]):
                    raise Mismatch(f"{value.name} cannot be written into {into}: their sizes differ")

    @cached_property
    def key(self) -> str:
        return script_key(self.script) + "".join(f"{name}={value}\n" for name, value in self.settings.items())

    @property
    def settings(self) -> dict[str, str]:
        """The variables that its script needs, in a release that takes options in no other way."""
        return settings_for(self.calls, self.target)

    def as_written(self) -> Sized:
        """What its script defines, which alone says what is right for that script. Raises FuseirError."""
        return self._written

    @cached_property
    def _written(self) -> Sized:
        return sized(read_text(self.script)[0])

    @cached_property
    def size(self) -> Size:
        fusion, every = self.fusion, list(tensors(self.fusion))
        return Size(
            self.script.count("fd.ops."),
            len(fusion.inputs)
            + sum(1 + (output.into is not None) for output in fusion.outputs)
            + sum(replay.times for replay in self.calls)
            - 1,
            sum(tensor.rank for tensor in every),
            sum(tensor.dtype != plain_dtype(tensor.dtype) for tensor in every)
            + sum(output.stride_order is not None for output in fusion.outputs)
            + sum(
                1 + (len(value) if isinstance(value, tuple) else 0)
                for call, *_ in self.calls
                for _, value in call.options
            )
            + sum(self._oddities(value, self.examples[value.name]) for value in fusion.inputs),
            sum(math.prod(size or 1 for size in self.sizes.shape_of(tensor)) for tensor in every),
        )

    def _oddities(self, value: Tensor | Scalar, example: Example) -> int:
        if isinstance(value, Scalar):
            return 1
        layout = self.fusion.layouts.get(value.name)
        return (
            sum((constant(axis.size) is None) + axis.is_expanded for axis in value.dims)
            + (example.stride != strides_for(example.shape or ()))
            + (example.device == "cpu")
            + (layout is not None and (False in layout.contiguity or layout.stride_order is not None))
        )

    @cached_property
    def steps(self) -> dict[str, tuple[Op, list[Tensor]]]:
        """The ops that have a call of their own, with the tensors that the call reads. A cat's pads have none."""
        scope = scope_of(self.fusion, self.sizes, self.target)
        return {op.out.name: (op, list(tensors_read(op, scope))) for op in self.fusion.ops if has_call(op, scope)}

    def type_of(self, tensor: Tensor) -> tuple[object, ...]:
        """A tensor's dtype, shape and broadcasts. Tensors of one type can stand in for each other."""
        return tensor.dtype, self.sizes.shape_of(tensor), [axis.kind == "b" for axis in tensor.dims]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.steps)}

    def tensor(self, name: str) -> Tensor:
        found = self.values[name]
        assert isinstance(found, Tensor)
        return found

    def shape(self, name: str) -> tuple[int, ...]:
        """A tensor's actual sizes. One that only torch can work out counts as 0, which no move changes."""
        return tuple(size or 0 for size in self.sizes.shape_of(self.tensor(name)))
