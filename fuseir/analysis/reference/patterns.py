"""Puts into words where the wrong elements of a tensor lie, and what they hold. It says only what it has checked."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

from fuseir.analysis.reference.leeway.span import Span, in_any_part, is_inexact, reals
from fuseir.ops.spec import torch

FILL = 0x7FF9
"""The CPU device fills each new allocation with these 16 bits, which are a NaN in every float that is wide enough."""
_MOST_SHIFTS = 8
_MOST_LISTED = 4


class Wrong(NamedTuple):
    """A tensor with wrong elements."""

    got: Any
    want: Any
    allowed: Span
    mask: Any


def within(x: Any, span: Span) -> Any:
    """Where the elements lie in the span."""
    value, low, high = reals(x), reals(span.low), reals(span.high)
    return ~in_any_part(~(((low <= value) & (value <= high)) | (value.isnan() & low.isnan())), x)


def holds_fill(x: Any) -> Any:
    """Where the elements have the bytes of memory that nothing has written to."""
    if x.element_size() == 1:
        return (x.view(torch.uint8) == FILL >> 8) | (x.view(torch.uint8) == FILL & 255)
    flat = x.resolve_conj().clone(memory_format=torch.contiguous_format).view(-1)
    return (flat.view(torch.int16).view(-1, x.element_size() // 2) == FILL).all(-1).view(x.shape)


def position_of(index: int, x: Any) -> tuple[int, ...]:
    """Where an element lies, given its index in row-major order."""
    return tuple(index // math.prod(x.shape[dim + 1 :]) % size for dim, size in enumerate(x.shape))


def _along(rank: int, dim: int, positions: list[int], size: int) -> str:
    """Names some positions on one axis."""
    word = "element" if rank == 1 else {rank - 1: "column", rank - 2: "row"}.get(dim, "position")
    axis = f" of axis {dim}" if word == "position" else ""
    first, last, count = positions[0], positions[-1], len(positions)
    stride = positions[1] - first if count > 1 else 1
    is_regular = positions == list(range(first, last + 1, stride))
    if count == 1:
        named = {0: f"the first {word}", size - 1: f"the last {word}"}.get(first, f"{word} {first}")
    elif is_regular and stride == 1 and count == size - 1 and size > 3:
        named = f"all but the {'first' if first else 'last'} {word}"
    elif is_regular and stride == 1 and count > 2:
        named = f"{word}s {first} to {last}"
    elif is_regular and count > 2:
        named = f"{word}s {first} to {last} in steps of {stride}"
    elif count <= _MOST_LISTED:
        named = f"{word}s {', '.join(map(str, positions[:-1]))} and {last}"
    else:
        return ""
    return named + axis


def _positions(mask: Any) -> list[list[int]]:
    """For each axis, the positions that have a wrong element."""
    rows = (mask.movedim(dim, 0).reshape(size, -1) for dim, size in enumerate(mask.shape))
    return [row.any(1).nonzero().flatten().tolist() for row in rows]


def place_of(mask: Any) -> str | None:
    """Where the wrong elements lie, if there is a short way to say it."""
    count, rank = int(mask.sum()), mask.dim()
    if count == mask.numel():
        return "every element" if count > 1 else None
    if count == 1 and rank > 1 and sum(size > 1 for size in mask.shape) > 1:
        return f"only at {mask.nonzero()[0].tolist()}"
    parts, covered, on_axes = [], 1, _positions(mask)
    is_block = math.prod(map(len, on_axes)) == count
    for dim, (positions, size) in enumerate(zip(on_axes, mask.shape, strict=True)):
        is_chance = len(positions) > 1 and rank > 1 and count < 2 * len(positions) and not is_block
        if is_chance or not _along(rank, dim, positions, size):
            positions = list(range(positions[0], positions[-1] + 1))
        covered *= len(positions)
        if len(positions) < size:
            parts.append(_along(rank, dim, positions, size))
    if parts and covered == count:
        return " of ".join(reversed(parts))
    flat = mask.reshape(-1)
    if flat[-count:].all() or flat[:count].all():
        return f"the {'last' if flat[-1] else 'first'} {count:,} elements in row-major order"
    return f"all within {' of '.join(reversed(parts))}" if parts and 2 * covered <= mask.numel() else None


def _constant(wrong: Wrong) -> Iterator[str]:
    values = reals(wrong.got)[wrong.mask]
    several = "all " if len(values) > 1 else ""
    unwritten = int((holds_fill(wrong.got) & wrong.mask).sum())
    # One byte has the fill's value too often by chance.
    if unwritten == len(values) and (wrong.got.element_size() > 1 or unwritten > 3 or wrong.got.dtype == torch.bool):
        yield "holding uninitialized memory"
    elif unwritten and wrong.got.element_size() > 1:
        yield f"{unwritten:,} of them holding uninitialized memory"
    elif values.isnan().all():
        yield f"{several}NaN"
    elif wrong.got.dtype != torch.bool and (values == 0).all():
        yield "all zeros" if several else "zero"


def _uniform(wrong: Wrong) -> Iterator[str]:
    values = reals(wrong.got)[wrong.mask]
    if (values == values[0]).all() and not wrong.got.is_complex():
        yield f"all {values[0].item():g}" if is_inexact(wrong.got) else f"all {values[0].item()}"


def _box(mask: Any) -> tuple[slice, ...]:
    """The least block that holds the wrong elements."""
    return tuple(slice(positions[0], positions[-1] + 1) for positions in _positions(mask))


def _axis(rank: int, dim: int) -> str:
    return "" if rank == 1 else f" along axis {dim}"


def _rearranged(wrong: Wrong) -> Iterator[str]:
    """Ways in which the whole block of the wrong elements has right values from other places."""
    got, rank, box = wrong.got, wrong.got.dim(), _box(wrong.mask)

    def is_moved(move: Callable[[Any], Any]) -> bool:
        return bool(within(got[box], Span(*(move(end).expand(got.shape)[box] for end in wrong.allowed))).all())

    long_axes = [dim for dim, size in enumerate(got.shape) if size > 1]
    for dim in reversed(long_axes):
        if box[dim].stop - box[dim].start > 1 and is_moved(lambda x, dim=dim: x.narrow(dim, 0, 1)):  # type: ignore[misc]
            yield f"repeats {_along(rank, dim, [0], got.shape[dim])}"
    for a, b in combinations(long_axes, 2):
        swapped = "transposed" if rank == 2 else f"axes {a} and {b} transposed"
        shape = got.transpose(a, b).shape
        if is_moved(lambda x, a=a, b=b: x.transpose(a, b).reshape(got.shape)):  # type: ignore[misc]
            yield swapped if shape == got.shape else f"{swapped} in memory"
        elif is_moved(lambda x, a=a, b=b, shape=shape: x.reshape(shape).transpose(a, b)):  # type: ignore[misc]
            yield f"{swapped} in memory"
    for dim in reversed(long_axes):
        yield from (f"shifted by {by}{_axis(rank, dim)}" for by in _shifts(wrong, dim))
    if len(long_axes) > 1:
        flat = Wrong(got.reshape(-1), None, Span(*(end.reshape(-1) for end in wrong.allowed)), wrong.mask.reshape(-1))
        yield from (f"shifted by {by} in row-major order" for by in _shifts(flat, 0))
    for dim in long_axes:
        if got.element_size() > 1 and is_moved(lambda x, dim=dim: x.flip(dim)):  # type: ignore[misc]
            yield f"reversed{_axis(rank, dim)}"


def _shifts(wrong: Wrong, dim: int) -> Iterator[int]:
    """Each `by` for which the block has at `i` what belongs at `i - by`, wherever there is such a position."""
    box, size = _box(wrong.mask), wrong.got.shape[dim]
    # The middle one is least likely to have come from beyond the edge.
    flat = wrong.mask.reshape(-1).nonzero().flatten()
    tried: set[int] = set()
    for chosen in (flat[len(flat) // 2], flat[min(len(flat) // 2 + 1, len(flat) - 1)], flat[0], flat[-1]):
        at = position_of(int(chosen), wrong.mask)
        line = (*at[:dim], slice(None), *at[dim + 1 :])
        sources = within(wrong.got[at], Span(*(end[line] for end in wrong.allowed))).nonzero().flatten()
        distances = at[dim] - sources
        tried.update(distances[distances.abs().argsort()[:_MOST_SHIFTS]].tolist())
    for by in sorted(tried - {0}, key=lambda by: (abs(by), -by)):
        start, stop = max(box[dim].start, by), min(box[dim].stop, size + by)
        here, there = ((*box[:dim], slice(start - less, stop - less), *box[dim + 1 :]) for less in (0, by))
        explained = int(wrong.mask[here].sum())
        is_telling = explained > 1 and 2 * explained >= len(flat)
        if is_telling and within(wrong.got[here], Span(*(end[there] for end in wrong.allowed))).all():
            yield by


def _miscalculated(wrong: Wrong) -> Iterator[str]:
    if wrong.got.dtype == torch.bool:
        return
    if wrong.got.is_complex():
        if within(wrong.got.conj(), wrong.allowed)[wrong.mask].all():
            yield "conjugated"
        return
    got, want, low, high = (reals(x)[wrong.mask].double() for x in (wrong.got, wrong.want, *wrong.allowed))
    if not (got.isfinite() & want.isfinite()).all():
        return
    eps = torch.finfo(wrong.got.dtype).eps if is_inexact(wrong.got) else 0.0
    if within(-got, Span(low, high)).all():
        yield "of the wrong sign"
    if ((got - want).abs() <= 2 * eps * want.abs()).all():
        yield "off in the last bits"
    if len(got) < 3 or (want == want[0]).all():
        return
    room = eps * (got.abs() + want.abs()) + (high - low)
    largest, smallest = want.abs().argmax(), room.argmin()
    factor, offset = (got / want)[largest].item(), (got - want)[smallest].item()
    if ((got - factor * want).abs() <= 2 * room * max(1, abs(factor))).all() and f"{factor:.4g}" != "1":
        yield f"{factor:.4g} times the right values"
    if ((got - want - offset).abs() <= 2 * room).all() and abs(offset) > 4 * room.max():
        yield f"too {'high' if offset > 0 else 'low'} by {abs(offset):.4g}"


def _shuffled(wrong: Wrong) -> Iterator[str]:
    if not wrong.got.is_complex() and wrong.got.dtype != torch.bool:
        got, low, high = (reals(x)[wrong.mask].sort().values for x in (wrong.got, *wrong.allowed))
        if within(got, Span(low, high)).all():
            yield "the right values in another order"


def content_of(wrong: Wrong) -> str | None:
    """What the wrong elements hold, if a simple rule gives it."""
    finders = [_constant, _rearranged, _uniform, _shuffled, _miscalculated]
    if int(wrong.mask.sum()) == 1:
        finders = [_constant, _miscalculated]
    return next((found for finder in finders for found in finder(wrong)), None)
