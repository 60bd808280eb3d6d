"""Between strides and nvFuser's contiguity and stride order."""

from collections.abc import Sequence

from fuseir.ir.fusion import Layout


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


def storage_size(shape: Sequence[int], stride: Sequence[int]) -> int:
    return 0 if 0 in shape else 1 + sum((size - 1) * step for size, step in zip(shape, stride, strict=True))
