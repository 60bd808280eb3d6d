"""Refuses inputs that the CPU device has no room for, and finds sizes that would fit. It needs no torch."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fuseir.analysis.replay import replays
from fuseir.analysis.sizes import Sized, Sizes, sized_with_dead_code
from fuseir.diagnostics import FuseirError
from fuseir.ir import Fusion, Tensor, dtypes
from fuseir.ir.arithmetic import constant
from fuseir.ir.layout import storage_size
from fuseir.workflows.options import Probing
from fuseir.workflows.placement import probes_run_here
from fuseir.workflows.select.facts import with_shapes

_GIGABYTE = 10**9
_INPUT_COPIES, _OUTPUT_COPIES = 4, 3
"""In a probe. An input is made by the script, read from a file, put on the device and saved afterwards."""
_WORKING_COPIES = 6
"""Of the largest tensor, in float64, while an op of the reference runs or a result is compared."""
_TORCH = _GIGABYTE
"""What a process holds once it has imported torch, and in a probe nvFuser."""


class Need(NamedTuple):
    """About how many bytes the tensors of a run take at most."""

    probe: int
    reference: int
    """In fuseir's own process."""


class Room(NamedTuple):
    """How many bytes there are."""

    each: float
    """For a probe, and for the reference: `--memory`."""
    machine: float
    """For both together."""

    def shortage(self, need: Need) -> str | None:
        if max(need) > self.each:
            return f"about {_size(max(need))}, and --memory allows {_size(self.each)}"
        if (total := sum(need) + 2 * _TORCH) > self.machine and sum(need) > _TORCH:
            return f"about {_size(total)}, and this machine has {_size(self.machine)} free"
        return None

    def holds_easily(self, need: Need) -> bool:
        """Whether it fits with torch itself, and with some to spare for what other programs take meanwhile."""
        return max(need) <= max(self.each - _TORCH, self.each / 8) and not self.shortage(Need(*(2 * n for n in need)))


def _size(size: float) -> str:
    gigabytes = min(size, 10**21) / _GIGABYTE
    return f"{gigabytes:,.0f} GB" if gigabytes >= 10 else f"{gigabytes:.2g} GB"


def free_memory() -> int:
    """The bytes that this process and its children can still take: the machine's, or their container's."""
    import psutil

    free: int = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):
        group = Path("/sys/fs/cgroup")
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        free = min(free, int((group / "memory.max").read_text()) - int(counts.get("anon", 0)))
    return free


def _elements(tensor: Tensor, sizes: Sizes) -> int:
    return math.prod(size or 0 for size in sizes.shape_of(tensor))


def _width(tensor: Tensor) -> int:
    return max(dtypes.DTYPES[tensor.dtype].bits // 8, 1)


def _wide(tensor: Tensor) -> int:
    return 16 if dtypes.category(tensor.dtype) == dtypes.COMPLEX else 8


def _most_alive(fusion: Fusion, sizes: Sizes) -> tuple[int, int]:
    """The most bytes of computed tensors at one time, in their own dtypes and in float64."""
    kept = {value.name for value in fusion.inputs} | {output.value.name for output in fusion.outputs}
    last_use = {tensor.name: op for op in fusion.ops for tensor in (*op.results, *op.tensors)}
    own = wide = most_own = most_wide = 0

    def stored(tensor: Tensor) -> int:
        return math.prod(sizes.value_of(axis.size) or 0 for axis in tensor.dims if axis.kind not in "br")

    for op in fusion.ops:
        own += sum(stored(tensor) * _width(tensor) for tensor in op.results)
        wide += sum(stored(tensor) * _wide(tensor) for tensor in op.results)
        most_own, most_wide = max(most_own, own), max(most_wide, wide)
        for tensor in {x.name: x for x in (*op.results, *op.tensors) if last_use[x.name] is op}.values():
            if tensor.name not in kept:
                own, wide = own - stored(tensor) * _width(tensor), wide - stored(tensor) * _wide(tensor)
    return most_own, most_wide


def need_of(given: Sized, sanitize: bool = False, compare: bool = True) -> Need:
    """What a run of all the fusion's calls takes. A probe holds one call's tensors, and the reference those of all."""
    probe = kept = working = 0
    for fusion, sizes in (replay.given for replay in replays(given) if replay.given):
        stored = [
            (value, storage_size(example.shape, example.stride or ()))
            for value, example in zip(fusion.inputs, sizes.examples, strict=True)
            if isinstance(value, Tensor) and example.shape is not None
        ]
        returned = [output.value for output in fusion.outputs if isinstance(output.value, Tensor)]
        inputs = sum(elements * _width(value) for value, elements in stored)
        outputs = sum(_elements(value, sizes) * _width(value) for value in returned)
        own, wide = _most_alive(fusion, sizes)
        # The sanitizer keeps a byte for each byte on the device, and a copy for its second order of threads.
        shadows = 2 * (inputs + own) if sanitize else 0
        probe = max(probe, _INPUT_COPIES * inputs + _OUTPUT_COPIES * outputs + own + shadows)
        # The inputs and the results are each held as tensors and as the bytes of a file.
        kept += 4 * inputs + 3 * outputs + sum(_elements(value, sizes) * _wide(value) for value in returned)
        every = (*fusion.input_tensors, *(tensor for op in fusion.ops for tensor in op.results))
        largest = max((_elements(tensor, sizes) * _wide(tensor) for tensor in every), default=0)
        widened = sum(elements * _wide(value) for value, elements in stored)
        working = max(working, widened + wide + _WORKING_COPIES * largest)
    return Need(probe, kept + working if compare else 0)


def require_room(given: Sized, probing: Probing, compare: bool = True) -> None:
    """Raise FuseirError if the CPU device, and the reference to `compare` with, can't hold a fusion's tensors."""
    room = Room(probing.memory * _GIGABYTE, free_memory() if probes_run_here(probing) else math.inf)
    if (shortage := room.shortage(need_of(given, probing.sanitize, compare))) is None:
        return
    smaller = (one for one in _ever_smaller(given) if room.holds_easily(need_of(one, probing.sanitize, compare)))
    if fitting := next(smaller, None):
        advice = f"This would fit: {' '.join(f'--shape {shape}' for shape in _shapes(fitting))}"
    elif _shapes(given):
        advice = "No smaller sizes were found that satisfy it and fit, so make those in its definition smaller"
    else:
        advice = "Its sizes are fixed in the definition, so --shape can't change them: edit them there"
    message = f"with these sizes, a run on the CPU needs {shortage}. {advice}. `--on compile` takes any size"
    raise FuseirError("too-large", message)


def _open_axes(given: Sized) -> dict[str, list[int]]:
    """For each input, the positions in `_sizes` that the definition leaves open."""
    axes = {name: [0] for name in _sizes(given)}
    for value in given.fusion.input_tensors:
        axes[value.name] = [at for at, size in enumerate(value.shape) if constant(size) is None]
    return {name: positions for name, positions in axes.items() if positions}


def _sizes(given: Sized) -> dict[str, tuple[int, ...]]:
    """The sizes of each input tensor, and the value of each whole number, since that may be a size."""
    return {
        value.name: (example.value,) if example.shape is None else example.shape
        for value, example in zip(given.fusion.inputs, given.sizes.examples, strict=True)
        if example.shape is not None or type(example.value) is int
    }


def _spelled(name: str, shape: tuple[int, ...]) -> str:
    return f"{name}={','.join(map(str, shape))}"


def _shapes(given: Sized) -> list[str]:
    """The values of `--shape` that give a fusion these sizes."""
    sizes = _sizes(given)
    return [_spelled(name, sizes[name]) for name in _open_axes(given)]


def _resized(given: Sized, shapes: list[str]) -> Sized | None:
    """The fusion as `--shape` would leave it, or None if these sizes do not satisfy it."""
    with contextlib.suppress(FuseirError):
        return sized_with_dead_code(with_shapes(given.fusion, shapes))
    return None


def _halved(given: Sized) -> Iterator[Sized | None]:
    """The fusion with one size halved, the longest first: everywhere, or in one place for the rest to follow."""
    sizes, axes = _sizes(given), _open_axes(given)
    places = [(name, at) for name in axes for at in axes[name] if sizes[name][at] >= 4]

    def shapes(chosen: list[tuple[str, int]]) -> list[str]:
        return [
            _spelled(name, tuple(size // 2 if (name, at) in chosen else size for at, size in enumerate(sizes[name])))
            for name in dict(chosen)
        ]

    for size in sorted({sizes[name][at] for name, at in places}, reverse=True):
        alike = [(name, at) for name, at in places if sizes[name][at] == size]
        yield _resized(given, shapes(alike))
        yield from (_resized(given, shapes([place])) for place in alike[:8])


def _ever_smaller(given: Sized) -> Iterator[Sized]:
    """The fusion with smaller and smaller inputs that satisfy it, and last with those that the solver picks."""

    # `--shape` leaves one call, so the others do not count.
    now = _resized(given, _shapes(given))
    yield from [now] if now else []
    while now is not None:
        before = need_of(now)
        if now := next((one for one in _halved(now) if one and sum(need_of(one)) < sum(before)), None):
            yield now
    with contextlib.suppress(FuseirError):
        picked = sized_with_dead_code(given.fusion._replace(examples=(), executions=()))
        yield from filter(None, [_resized(given, _shapes(picked))])
