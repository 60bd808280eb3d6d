"""Does one call of a torch op for CUDA on the host, on the same memory."""

import functools
import itertools
import re
from typing import Any, NamedTuple

import torch

from .attention import ATTENTION
from .chance import generator_at, take_state
from .memory import CPU, mark_written, on_device, on_host
from .precision import RESULTS_LIKE, WIDER, Arguments, mapped, narrowed, tensors_in, wide
from .runtime import AsOnCuda, Unmodelled, refuse
from .substitutes import SUBSTITUTES

_PRODUCTS = {
    *("mm", "bmm", "dot", "vdot", "addmm", "addmm_", "addmv", "addmv_", "baddbmm", "baddbmm_", "addbmm", "addbmm_"),
    *("_addmm_activation", "_convolution", "convolution_backward"),
}
"""CUDA sums these in float32 and has none for integers. The CPU's 16-bit forms are slow, or round as they go."""
_ACROSS_DEVICES = re.compile(r"copy_|_foreach_copy_|_nested\w+|_ctc_loss\w*")
_MAY_BE_ON_HOST = {"indices", "scalars", "philox_seed", "philox_offset", "cum_seq_q", "cum_seq_k"}
_WRITTEN_UNDECLARED = {"running_mean", "running_var"}
_WITH_MORE_DTYPES_ON_CUDA = {"abs", "histc", "nansum", "trace"}
_LACKS_NARROW_FORM = re.compile(
    r"(not implemented for '?|FFT doesn't support tensors of type: )(Half|BFloat16|ComplexHalf)"
)
_ONLY_ON_THE_CPU = re.compile(
    r"with arguments from the 'CPU' backend|not implemented for '(Half|BFloat16|ComplexHalf|Float[48]|UInt)"
    r"|\b(on|for) (the )?CPU\b|ZeroDivisionError|DefaultCPUAllocator"
)
"""Errors that say nothing of what CUDA would do. The two check all else alike, mostly in code that they share."""


class _Op(NamedTuple):
    base: str
    """Its name without the overload."""
    overload: Any
    names: tuple[str, ...]
    positions: int
    """How many of the arguments may be given without their names."""
    tensors: frozenset[str]
    """The arguments that must be one tensor."""
    written: tuple[str, ...]
    outs: tuple[str, ...]
    returned: tuple[str | None, ...]
    """For each result, the argument that it is, if any."""


class _SameError(Exception):
    """Carries an error that CUDA would raise too past the handling of the device's own."""


@functools.cache
def _op(name: str) -> _Op:
    base, _, overload_name = name.partition(".")
    overload = getattr(getattr(torch.ops.aten, base), overload_name or "default")
    arguments = overload._schema.arguments
    written = [one for one in arguments if one.alias_info and one.alias_info.is_write]
    by_alias = {frozenset(one.alias_info.before_set): one.name for one in written}
    return _Op(
        base,
        overload,
        names=tuple(one.name for one in arguments),
        positions=sum(not one.kwarg_only for one in arguments),
        tensors=frozenset(one.name for one in arguments if str(one.type) == "Tensor"),
        written=(*(one.name for one in written), *_WRITTEN_UNDECLARED),
        outs=tuple(one.name for one in written if one.kwarg_only and str(one.type) == "Tensor"),
        returned=tuple(
            one.alias_info and by_alias.get(frozenset(one.alias_info.before_set)) for one in overload._schema.returns
        ),
    )


def call_on_host(name: str, /, *positional: Any, **keywords: Any) -> Any:
    """The kernel of every op. An error is either one that CUDA would raise, or is noted as a gap of the device."""
    try:
        op = _op(name)
        with torch._C.DisableTorchFunction(), torch._C._DisableAutocast(), torch._C._AutoDispatchBelowAutograd():
            return _call(name, op, dict(zip(op.names, positional, strict=False)) | keywords)
    except AsOnCuda as refusal:
        error: BaseException = RuntimeError(str(refusal))
    except _SameError as carrier:
        error = carrier.args[0]
    except Unmodelled as gap:
        refuse(f"torch's {name} with {gap}")
    except Exception as failure:
        cause = str(failure).partition("\n")[0].partition(". This could be")[0][:200]
        refuse(f"torch's {name}, which fails on the host: {cause}")
    raise error


def _call(name: str, op: _Op, given: Arguments) -> Any:
    _require_one_device(op, given)
    storages: dict[int, Any] = {}

    def seen_from_host(tensor: Any) -> Any:
        return on_host(tensor, storages) if tensor.is_cuda else tensor

    host = {key: mapped(seen_from_host, value) for key, value in given.items() if key not in op.outs}
    if op.base in ATTENTION:
        return ATTENTION[op.base](**host)
    if "device" in host:
        host["device"] = CPU
    if substitute := SUBSTITUTES.get(name) or SUBSTITUTES.get(op.base):
        result = substitute(**host)
        host |= zip(op.outs, tensors_in(result), strict=False)
    else:
        # The op may resize these, which it can't do to memory that is not its own.
        host |= {key: seen_from_host(given[key]).clone() for key in op.outs}
        result = _compute(op, host)
    for key in op.outs:
        if given[key].shape != host[key].shape:
            given[key].resize_(host[key].numel()).as_strided_(host[key].shape, torch.empty_like(host[key]).stride())
        storages.clear()
        seen_from_host(given[key]).copy_(host[key])
    for tensor in tensors_in([given.get(key) for key in op.written]):
        mark_written(tensor)
    if not op.returned:
        return None
    pairs = zip(op.returned, result if len(op.returned) > 1 else [result], strict=True)
    results = tuple(given[key] if key else mapped(on_device, one) for key, one in pairs)
    return results if len(results) > 1 else results[0]


def _require_one_device(op: _Op, given: Arguments) -> None:
    for key, value in given.items():
        for tensor in tensors_in(value):
            is_stray = tensor.is_cpu and tensor.numel() and (tensor.dim() or key in op.written)
            if is_stray and key not in _MAY_BE_ON_HOST and not _ACROSS_DEVICES.fullmatch(op.base):
                raise AsOnCuda(
                    "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
                )


def _compute(op: _Op, host: Arguments) -> Any:
    """What the op's own CPU kernel gives."""
    if "generator" in op.names:
        generator = host.get("generator")
        if generator is not None and generator.device.type != "cuda":
            raise AsOnCuda(f"Expected a 'cuda' device type for generator but found '{generator.device.type}'")
        host["generator"] = generator_at(*take_state(generator))
    dtypes = {tensor.dtype for tensor in tensors_in(list(host.values()))}
    # A product of two dtypes is an error, which widening would hide.
    is_product = op.base in _PRODUCTS and len(dtypes) == 1
    if is_product and not any(dtype.is_floating_point or dtype.is_complex for dtype in dtypes):
        raise AsOnCuda(f'"{op.base}_cuda" not implemented for {dtypes.pop()}')
    try:
        if dtypes & WIDER.keys() and (is_product or op.base in RESULTS_LIKE):
            return _invoke_wide(op, host)
        try:
            return _invoke(op, host)
        except RuntimeError as failure:
            if not _LACKS_NARROW_FORM.search(str(failure)):
                raise
        return _invoke_wide(op, host)
    except (RuntimeError, IndexError, ValueError, TypeError) as failure:
        if _ONLY_ON_THE_CPU.search(str(failure)) or op.base in _WITH_MORE_DTYPES_ON_CUDA:
            raise
        raise _SameError(failure) from None


def _invoke_wide(op: _Op, host: Arguments) -> Any:
    widened = {key: wide(value) for key, value in host.items()}
    result = _invoke(op, widened)
    for key in op.written:
        for own, other in zip(tensors_in(host.get(key)), tensors_in(widened.get(key)), strict=True):
            if own is not other:
                (own.resize_(other.shape) if key in op.outs else own).copy_(other)
    return narrowed(op.base, result, host)


def _invoke(op: _Op, host: Arguments) -> Any:
    keywords = dict(host)
    positional = [keywords.pop(key) for key in itertools.takewhile(host.__contains__, op.names[: op.positions])]
    # A number that C++ wrapped in a tensor arrives as a number, for which the op has another overload.
    has_number = any(isinstance(host.get(key), int | float | complex) for key in op.tensors)
    return (op.overload.overloadpacket if has_number else op.overload)(*positional, **keywords)
