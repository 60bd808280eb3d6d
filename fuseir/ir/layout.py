"""Between strides and nvFuser's contiguity and stride order."""

from collections.abc import Sequence

from fuseir.ir import dtypes
from fuseir.ir.fusion import Example, Fusion, Layout
from fuseir.ir.values import Tensor


def memory_order(stride_order: Sequence[int] | None, rank: int) -> list[int]:
    """The axes from the outermost in memory to the innermost."""
    return sorted(range(rank), key=lambda axis: -stride_order[axis]) if stride_order else list(range(rank))


def stride_order_of(order: Sequence[int]) -> tuple[int, ...] | None:
    """The inverse of `memory_order`, with None for the usual order."""
    if list(order) == sorted(order):
        return None
    return tuple(len(order) - 1 - order.index(axis) for axis in range(len(order)))


def dense_layout(broadcast: Sequence[bool]) -> Layout:
    return Layout(tuple(None if flag else True for flag in broadcast))


def layout_of(shape: Sequence[int], stride: Sequence[int], broadcast: Sequence[bool]) -> Layout:
    """The tightest layout that a tensor with these strides satisfies."""
    moving = [axis for axis in range(len(shape)) if stride[axis] and not broadcast[axis]]
    by_stride = iter(sorted(moving, key=lambda axis: -stride[axis]))
    order = [next(by_stride) if axis in moving else axis for axis in range(len(shape))]
    flags: list[bool | None] = []
    expected = 1
    for axis in reversed(order):
        flags.append(None if broadcast[axis] else stride[axis] == expected != 0)
        if not broadcast[axis]:
            expected = stride[axis] * shape[axis]
    return Layout(tuple(reversed(flags)), stride_order_of(order))


def strides_for(shape: Sequence[int], layout: Layout | None = None) -> tuple[int, ...]:
    """Dense strides that satisfy `layout`. An expanded axis gets stride 0."""
    order = memory_order(layout.stride_order if layout else None, len(shape))
    stride = [0] * len(shape)
    step = 1
    for position, axis in reversed(list(enumerate(order))):
        if layout is None or layout.contiguity[position] is not None or shape[axis] == 1:
            stride[axis] = step
            step *= max(shape[axis], 1)
    return tuple(stride)


def packed_axis(rank: int, stride_order: Sequence[int] | None) -> int:
    """The axis along which torch packs two elements into a byte: the innermost."""
    return memory_order(stride_order, rank)[-1] if rank else 0


def input_order(fusion: Fusion, tensor: Tensor, example: Example | None) -> tuple[int, ...] | None:
    """An input's stride order: the one that the fusion states, or else that of its example."""
    if tensor.name in fusion.layouts or example is None or example.stride is None or example.shape is None:
        return fusion.layouts.get(tensor.name, Layout(())).stride_order
    return layout_of(example.shape, example.stride, [False] * len(example.shape)).stride_order


def packed_inputs(fusion: Fusion) -> dict[str, int]:
    """For each input of a packed dtype, the axis along which it is packed."""
    return {
        value.name: packed_axis(value.rank, input_order(fusion, value, example))
        for value, example in zip(fusion.inputs, fusion.examples, strict=True)
        if isinstance(value, Tensor) and dtypes.is_packed(value.dtype)
    }


def unpacked(fusion: Fusion, value: object, example: Example) -> Example:
    """An input's example with the sizes and strides that the fusion sees, which differ for a packed dtype."""
    shape, stride = example.shape, example.stride
    if not isinstance(value, Tensor) or not dtypes.is_packed(value.dtype) or not shape or len(shape) != value.rank:
        return example
    dim = packed_axis(value.rank, input_order(fusion, value, example))
    return example._replace(
        shape=tuple(size * 2 if at == dim else size for at, size in enumerate(shape)),
        stride=stride and tuple(step if at == dim else step * 2 for at, step in enumerate(stride)),
    )


def storage_size(shape: Sequence[int], stride: Sequence[int]) -> int:
    return 0 if 0 in shape else 1 + sum((size - 1) * step for size, step in zip(shape, stride, strict=True))
