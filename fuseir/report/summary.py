"""What `parse` shows by default: a few lines on each distinct fusion."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from fuseir.ir import Fusion, Scalar, Tensor, dtypes
from fuseir.ops.printer import Printer
from fuseir.report.terminal import plain
from fuseir.words import count

_LISTED = 8
_LONGEST_SIZE = 9
"""In nodes."""


def _some(items: Sequence[str], total: int | None = None) -> str:
    rest = (len(items) if total is None else total) - _LISTED
    return ", ".join([*items[:_LISTED], *([f"and {rest:,} more"] if rest > 0 else [])]) or "none"


def _value(value: Tensor | Scalar, printer: Printer) -> str:
    if isinstance(value, Scalar):
        return f"{value.name} {dtypes.printed(value.dtype)}"
    sizes = ("..." if getattr(size, "size", 0) > _LONGEST_SIZE else printer.value(size) for size in value.shape)
    return f"{value.name} {dtypes.printed(value.dtype).lstrip('_')}[{', '.join(sizes)}]"


def describe(index: int, fusion: Fusion) -> str:
    printer = Printer()
    kinds = Counter(op.kind for op in fusion.ops if isinstance(op.out, Tensor))
    scalars = len(fusion.ops) - kinds.total()
    size = count(kinds.total(), "tensor op") + (f", {count(scalars, 'scalar op')}" if scalars else "")
    outputs = [
        _value(value, printer) + (f" into {into}" if into else "") for value, into, _ in fusion.outputs[:_LISTED]
    ]
    lines = [
        f"fusion {index}: {fusion.stage}{f', line {fusion.line}' if fusion.line else ''}, {size}"
        + (f", nvFuser {fusion.release}" if fusion.release else ""),
        f"  inputs   {_some([_value(value, printer) for value in fusion.inputs[:_LISTED]], len(fusion.inputs))}",
        f"  outputs  {_some(outputs, len(fusion.outputs))}",
        f"  ops      {_some([f'{times} {kind}' for kind, times in kinds.most_common()])}",
    ]
    for at, segment in enumerate(fusion.segments):
        ends = (_some([value.name for value in values]) for values in (segment.inputs, segment.outputs))
        lines.append(
            f"  segment {at}: {segment.scheduler or 'no scheduler'}, {count(len(segment.ops), 'op')}, "
            f"{' -> '.join(ends)}"
        )
    return plain("\n".join(lines)) + "\n"


def summary_pieces(fusions: Iterable[tuple[int, Fusion]]) -> Iterator[str]:
    """Each distinct fusion as it comes, and at the end how often each was repeated."""
    seen: dict[int, list[int]] = {}
    fingerprints: dict[tuple[int, int], tuple[Fusion, int]] = {}
    for index, fusion in fusions:
        # Repeats share their ops, so most are known without a look inside.
        identity = id(fusion.ops), id(fusion.segments)
        if identity not in fingerprints or not fusion.ops:
            if len(fingerprints) > 256:
                del fingerprints[next(iter(fingerprints))]
            ops = tuple((op.kind, op.outputs, tuple(op.args.values())) for op in fusion.ops)
            segments = tuple(segment[:-1] for segment in fusion.segments)
            fingerprints[identity] = (
                fusion,
                hash((fusion.stage, fusion.inputs, fusion.outputs, ops, segments, repr(fusion.examples))),
            )
        places = seen.setdefault(fingerprints[identity][1], [])
        places.append(index)
        if len(places) == 1:
            yield describe(index, fusion)
    total = sum(map(len, seen.values()))
    if total > len(seen):
        yield f"\n{count(total, 'fusion')}, {len(seen):,} distinct\n"
        for first, *again in sorted((places for places in seen.values() if len(places) > 1), key=len, reverse=True):
            yield (
                f"  fusion {first}: {len(again) + 1:,} times, again as "
                f"{_some(list(map(str, islice(again, _LISTED))), len(again))}\n"
            )
