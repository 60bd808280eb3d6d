"""Compares one given input with what is expected of it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from fuseir.analysis.guard.torchscript import ExpectedType
from fuseir.ir import Example, Layout, Tensor, dtypes
from fuseir.ir.layout import memory_order, strides_for

Misfits = Iterator[tuple[str, str]]
"""Mismatches, each as a code and the rest of a sentence that starts with the input's name."""


def type_misfits(expected: ExpectedType, given: Example, grad_enabled: bool) -> Misfits:
    """Compare an input with a type, in everything but its strides."""
    if expected.is_tensor != (given.shape is not None):
        wanted, got = ("a tensor", "a scalar") if expected.is_tensor else ("a scalar", "a tensor")
        yield "guard-kind", f"is {got}, but must be {wanted}"
    elif given.shape is None:
        have, want = dtypes.category(dtypes.of_number(given.value)), dtypes.category(expected.dtype or "")
        if have is not None and want is not None and have > want:
            yield "guard-dtype", f"is {given.value!r}, which its dtype {expected.dtype} cannot hold"
    else:
        yield from _tensor_misfits(expected, given, given.shape, grad_enabled)


def _tensor_misfits(expected: ExpectedType, given: Example, shape: Sequence[int], grad_enabled: bool) -> Misfits:
    _, dtype, sizes, _, wants_grad, device = expected
    if sizes is not None and len(sizes) != len(shape):
        yield "guard-rank", f"has rank {len(shape)}, but must have rank {len(sizes)}"
    if dtype is not None and given.dtype not in (None, dtype):
        yield "guard-dtype", f"has dtype {given.dtype}, but must have dtype {dtype}"
    if device is not None and given.device is not None and not _is_same_device(device, given.device):
        yield "guard-device", f"is on the device {given.device}, but must be on {device}"
    # A tensor takes part in autograd only if its flag is set and grad mode is on.
    has_grad = bool(given.requires_grad) and grad_enabled
    if wants_grad is not None and has_grad != wants_grad:
        why = ", since grad mode is off" if given.requires_grad and not grad_enabled else ""
        yield "guard-requires-grad", f"has requires_grad={has_grad}{why}, but must have requires_grad={wants_grad}"
    if sizes is not None and len(sizes) == len(shape):
        for axis, (wanted, size) in enumerate(zip(sizes, shape, strict=True)):
            if isinstance(wanted, int) and wanted != size:
                yield "guard-size", f"has size {size} on axis {axis}, but must have size {wanted}"


def _is_same_device(a: str, b: str) -> bool:
    """Whether two devices may be one. A device with no index matches any of its kind."""
    return all(x == y for x, y in zip(a.split(":"), b.split(":"), strict=False))


def broadcast_misfits(tensor: Tensor, shape: Sequence[int], stride: Sequence[int] | None) -> Misfits:
    for at, (axis, size) in enumerate(zip(tensor.dims, shape, strict=True)):
        if axis.kind != "b" or size == 1:
            continue
        if not axis.is_expanded:
            yield "guard-broadcast", f"has size {size} on axis {at}, which is a broadcast and must have size 1"
        elif stride is not None and stride[at] and 0 not in shape:
            yield "guard-expanded", f"has stride {stride[at]} on axis {at}, which is expanded and must have stride 0"


def order_misfits(order: Sequence[int], shape: Sequence[int], stride: Sequence[int]) -> Misfits:
    """Check strides against an `order` of axes, outermost first. Axes that span no memory fit anywhere."""
    moving = [axis for axis in order if shape[axis] > 1 and stride[axis]]
    if any(stride[outer] < stride[inner] for outer, inner in pairwise(moving)):
        actual = sorted(moving, key=lambda axis: -stride[axis])
        message = f"has the wrong stride order: its strides {list(stride)} put axes {actual} outermost first"
        yield "guard-stride-order", f"{message}, where {moving} is expected"


def contiguity_misfits(tensor: Tensor, layout: Layout, shape: Sequence[int], stride: Sequence[int]) -> Misfits:
    """Check that each contiguous axis steps over exactly those inside it, less broadcasts and axes of size 1."""
    step, dims = 1, tensor.dims
    flags = list(zip(memory_order(layout.stride_order, len(shape)), layout.contiguity, strict=False))
    for axis, is_contiguous in reversed(flags) if 0 not in shape else ():
        if dims[axis].kind == "b" or shape[axis] == 1:
            continue
        if is_contiguous and stride[axis] != step:
            has = f"it has stride {stride[axis]}" if stride[axis] else "it has stride 0, so it is expanded"
            needs = f"its contiguity flag needs stride {step}"
            yield "guard-contiguity", f"is not contiguous on axis {axis}: {has}; {needs}"
        step = stride[axis] * shape[axis]


def stride_misfits(strides: Sequence[int | None], shape: Sequence[int], stride: Sequence[int]) -> Misfits:
    if 0 in shape:
        return
    known = [(axis, wanted) for axis, wanted in enumerate(strides) if wanted is not None and shape[axis] > 1]
    by_stride = sorted((pair for pair in known if pair[1]), key=lambda pair: -pair[1])
    yield from order_misfits([axis for axis, _ in by_stride], shape, stride)
    for axis, wanted in known:
        if wanted != stride[axis]:
            has = f"it has stride {stride[axis]} on axis {axis}, not {wanted}"
            if 0 in (wanted, stride[axis]):
                yield "guard-expanded", f"differs in which axes are expanded: {has}"
            else:
                yield "guard-contiguity", f"differs in contiguity: {has}"


def target_misfits(layout: Layout | None, shape: Sequence[int], stride: Sequence[int]) -> Misfits:
    """Check that an updated input with no stride order of its own is contiguous, as nvFuser takes it to be."""
    may_have_order = any(order_misfits(range(len(shape)), shape, stride)) if layout is None else layout.stride_order
    axes = zip(shape, stride, strides_for(shape), strict=True)
    if not may_have_order and 0 not in shape and any(size > 1 and step != dense for size, step, dense in axes):
        effect = "nvFuser writes it as if it were, to the wrong places (NVIDIA/Fuser#5356, seen in 0.2.36)"
        yield "strided-target", f"is updated in place, but with strides {list(stride)} it is not contiguous; {effect}"
