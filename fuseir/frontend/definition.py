"""What a `FusionDefinition` collects: inputs, ops and outputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fuseir import limits
from fuseir.diagnostics import Diagnostic
from fuseir.ir import dtypes
from fuseir.ir.fusion import Example, Fusion, Layout, Output
from fuseir.ir.graph import normalized
from fuseir.ir.layout import layout_of, memory_order, strides_for
from fuseir.ir.values import ONE, Axis, Const, Expr, Scalar, ScalarValue, Tensor, integer
from fuseir.ops import SPECS
from fuseir.ops.builder import Builder
from fuseir.ops.inference import Mismatch
from fuseir.ops.typecheck import check_arguments


class DataType(NamedTuple):
    """A member of nvFuser's `DataType`, or a torch dtype. `name` is None for `DataType.Null`."""

    name: str | None


def dtype_of(given: DataType | None, default: str) -> str:
    return default if given is None or given.name is None else given.name


def value_of(given: Any) -> Any:
    """The IR value for an argument. The direct API takes plain numbers for scalars."""
    if isinstance(given, Tensor | Scalar | Const | Expr):
        return given
    if not isinstance(given, int | float | complex):
        raise Mismatch(f"a tensor or a scalar must stand where it has {type(given).__name__}")
    # Both frontends take a bare True for the integer 1.
    dtype = "int64" if isinstance(given, bool) else dtypes.of_number(given)
    return Const(dtypes.coerce(given, dtype), dtype)


def flag_of(given: Any) -> Any:
    """The IR value for a boolean option, which is false unless it is given."""
    value = value_of(given or 0)
    return Const(bool(value.value), "bool") if isinstance(value, Const) else value


def listed(given: Any) -> Sequence[Any]:
    """Return an argument if it is a short list. Raises Mismatch otherwise."""
    if type(given) not in (list, tuple, range) or len(given) > 2 * limits.RANK:
        raise Mismatch(f"a short list must stand where it has {type(given).__name__}")
    return given  # type: ignore[no-any-return]


def _size(given: Any) -> ScalarValue:
    size = value_of(given)
    is_number = not isinstance(size, Tensor) and dtypes.category(size.dtype) in (dtypes.INTEGER, dtypes.FLOATING)
    if not is_number or type(given) is float:
        raise Mismatch("sizes must be integers")
    if isinstance(size, Const):
        return integer(int(size.value))
    return size if dtypes.category(size.dtype) == dtypes.INTEGER else Expr("cast", (size,), "index")


def sizes_of(given: Any) -> tuple[ScalarValue, ...]:
    return tuple(map(_size, listed(given)))


def axis_number(dim: Any, rank: int) -> int:
    """The position of an axis that may be counted from the end."""
    if type(dim) is not int or not -max(rank, 1) <= dim < max(rank, 1):
        raise Mismatch(f"a tensor with {rank} axes has no axis {dim}")
    return dim % max(rank, 1)


class Definition(Builder):
    """Stands for a `FusionDefinition`, and has the methods that scripts call on one."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[Tensor | Scalar] = []
        self.outputs: list[Output] = []
        self.layouts: dict[str, Layout] = {}
        self.examples: list[Example | None] = []
        self.diagnostics: list[Diagnostic] = []

    def add(self, kind: str, /, **args: Any) -> Any:
        result = super().add(kind, **args)
        check_arguments(self.ops[-1], SPECS[kind])
        return result

    def _input(self, value: Any, example: Example | None = None) -> Any:
        self.inputs.append(value)
        self.examples.append(example)
        return value

    def define_tensor(
        self,
        shape: Any,
        contiguity: Any = False,
        dtype: DataType | None = None,
        is_cpu: bool = False,
        stride_order: Sequence[int] | None = None,
        *,
        strides: Any = (),
        static_sizes: bool = False,
    ) -> Any:
        if type(shape) is int:
            shape = [-1] * min(shape, 2 * limits.RANK)
        if any(type(size) is not int or size < -1 for size in listed(shape)) or len(shape) > limits.RANK:
            raise Mismatch("a shape is a list of sizes, with -1 for one that may vary")
        if type(contiguity) in (list, tuple) and contiguity and all(type(flag) is int for flag in contiguity):
            # The other overload: sizes, strides, dtype, static_sizes, is_cpu.
            strides, static_sizes, is_cpu, stride_order = contiguity, is_cpu or static_sizes, bool(stride_order), None
        if strides != () and (strides is not None or contiguity is False):
            stride = strides_for(shape) if strides is None else tuple(strides)
            example = Example(tuple(shape), stride, dtype_of(dtype, "float32"), "cpu" if is_cpu else "cuda")
            return self._from_example(example, static_sizes)
        order = tuple(stride_order) if stride_order else None
        if order is not None and sorted(order) != list(range(len(shape))):
            raise Mismatch(f"{list(order)} is not a stride order for {len(shape)} axes")
        in_memory = memory_order(order, len(shape))
        flags = _contiguity(contiguity, [shape[axis] for axis in in_memory])
        layout = Layout(flags, None if in_memory == sorted(in_memory) else order, bool(is_cpu))
        return self._tensor(shape, layout, dtype_of(dtype, "float32"), None)

    def _tensor(self, shape: Sequence[int], layout: Layout, dtype: str, example: Example | None) -> Any:
        flags = dict(zip(memory_order(layout.stride_order, len(shape)), layout.contiguity, strict=True))
        axes = []
        for dim, size in enumerate(shape):
            extent = self.new_scalar("int64") if size == -1 else integer(size)
            is_broadcast = flags[dim] is None
            axes.append(Axis("b", 0, ONE, None if size == 1 else extent) if is_broadcast else Axis("i", 0, extent))
        tensor = self.new_tensor(dtype, axes)
        self.layouts[tensor.name] = layout
        return self._input(tensor, example)

    def _from_example(self, example: Example, static_sizes: bool) -> Any:
        shape, stride = example.shape or (), example.stride or ()
        if len(shape) != len(stride) or any(type(number) is not int or number < 0 for number in (*shape, *stride)):
            raise Mismatch("it needs a size and a stride for each axis")
        layout = layout_of(shape, stride, [size == 1 or step == 0 for size, step in zip(shape, stride, strict=True)])
        declared = [size if static_sizes or size == 1 else -1 for size in shape]
        is_cpu = example.device == "cpu" and not shape
        return self._tensor(declared, layout._replace(is_cpu=is_cpu), example.dtype or "float32", example)

    def from_pytorch(self, tensor: Example, static_sizes: bool = False) -> Any:
        if not isinstance(tensor, Example):
            raise Mismatch("it takes a torch tensor")
        return self._from_example(tensor, static_sizes)

    def define_scalar(self, value: Any = None, dtype: DataType | None = None) -> Any:
        if isinstance(value, DataType):
            value, dtype = None, value
        if value is None:
            return self._input(self.new_scalar(dtype_of(dtype, "float64")))
        name = dtype_of(dtype, value_of(value).dtype)
        return Const(dtypes.coerce(value, name), name)

    define_constant = define_scalar

    def define_vector(self, values: Any, dtype: DataType | None = None) -> list[Any]:
        if type(values) is int:
            return [self._input(self.new_scalar("int64")) for _ in listed(range(values))]
        return list(sizes_of(values))

    def add_output(self, output: Any, alias_input: Any = None, stride_order: Sequence[int] | None = None) -> None:
        if type(alias_input) in (list, tuple):
            alias_input, stride_order = None, alias_input
        if not isinstance(output, Tensor | Scalar):
            raise Mismatch("an output must be a tensor")
        if alias_input is not None and getattr(alias_input, "name", None) not in self.layouts:
            raise Mismatch("only an input tensor can be updated in place")
        if stride_order and (not isinstance(output, Tensor) or sorted(stride_order) != list(range(output.rank))):
            raise Mismatch(f"{list(stride_order)} is not a stride order for it")
        order = tuple(stride_order) if stride_order else None
        self.outputs.append(Output(output, alias_input and alias_input.name, order))

    def rename_newest(self, tensor: Tensor, name: str) -> Tensor:
        """Give the script's own name to a tensor that nothing has used yet."""
        renamed = tensor._replace(name=name)
        if self.inputs and self.inputs[-1] is tensor:
            self.inputs[-1] = renamed
            self.layouts[name] = self.layouts.pop(tensor.name)
        elif self.ops and any(value is tensor for value in self.ops[-1].outputs):
            outputs = tuple(renamed if value is tensor else value for value in self.ops[-1].outputs)
            self.ops[-1] = self.ops[-1]._replace(outputs=outputs)
        else:
            return tensor
        return renamed

    def finish(self, line: int | None = None, api: str | None = None) -> Fusion:
        fusion = Fusion(
            tuple(self.inputs),
            tuple(self.outputs),
            tuple(self.ops),
            "script",
            line,
            layouts=dict(self.layouts),
            examples=tuple(self.examples) if any(self.examples) else (),
            knows_aliases=True,
            api=api,
            diagnostics=tuple(self.diagnostics),
        )
        return normalized(fusion)


def _contiguity(given: Any, sizes: Sequence[int]) -> tuple[bool | None, ...]:
    if type(given) is bool or (not given and sizes):
        return tuple(None if size == 1 else bool(given) for size in sizes)
    flags = list(listed(given))
    if len(flags) != len(sizes):
        # Early in 2023 a broadcast axis had no flag.
        if len(flags) != sum(size != 1 for size in sizes):
            raise Mismatch(f"there are {len(sizes)} axes and {len(flags)} contiguity flags")
        flags = [None if size == 1 else flags.pop(0) for size in sizes]
    return tuple(None if size == 1 or flag is None else bool(flag) for size, flag in zip(sizes, flags, strict=True))
