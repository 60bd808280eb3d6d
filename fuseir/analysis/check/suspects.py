"""Patterns that releases often get wrong without a word.

Whether one strikes also depends on nvFuser's segments and heuristics. So these only warn: no script refuses to run.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fuseir.analysis.check import expansions
from fuseir.analysis.check.resizes import Resizes
from fuseir.analysis.check.storage import Storage
from fuseir.diagnostics import Diagnostic, warning
from fuseir.ir import Tensor
from fuseir.releases.versions import day_of

NEWEST_TRIED = "0.2.36.dev20260301"


class Suspect(NamedTuple):
    code: str
    effect: str
    """What may go wrong and why, with `{}` for the tensor."""
    pattern: Callable[[Storage], Iterable[Tensor]]
    last_sound: str | None
    """The newest build that was tried and gives no wrong result for the pattern's smallest form."""
    first_wrong: str
    """The build that was tried next. It gets that form wrong, and each later one tried does so too, or raises."""
    workaround: str
    """What cures that form in the newest build."""


SUSPECTS = (
    Suspect(
        "version-self-shift",
        "{} may not be shifted: it meets the axis that it pads, so the two get one index",
        lambda storage: Resizes(storage).self_shifts(),
        "0.2.23.dev20241201",
        "0.2.23.dev20241215",
        "a slice and then a pad that cuts nothing",
    ),
    Suspect(
        "version-resize-cycle",
        "{} may hold the wrong elements: it merges a sliced or padded axis, and is resized to meet its source again",
        lambda storage: Resizes(storage).merged_in_cycles(),
        "0.2.26.dev20250302",
        "0.2.27.dev20250401",
        "a `segment_set` after the reshape, or NVFUSER_DISABLE=resize_scheduler",
    ),
    Suspect(
        "version-resize-cycle",
        "{} may hold the wrong elements: its sliced or padded axis meets its source's axis by way of a reshape",
        lambda storage: Resizes(storage).beside_reshapes(),
        "0.2.23.dev20241201",
        "0.2.35.dev20260215",
        "a `segment_set` after it",
    ),
    Suspect(
        "version-slice-offset",
        "{} may be read from position 0: it keeps one position of the axis before two whole ones",
        lambda storage: Resizes(storage).lone_rows(),
        "0.2.23.dev20241201",
        "0.2.23.dev20241215",
        "a `segment_set` after it",
    ),
    Suspect(
        "version-slice-stride",
        "{} may be read with the wrong stride: it keeps one position of the last axis, which is then permuted",
        lambda storage: Resizes(storage).lone_columns(),
        "0.2.23.dev20241201",
        "0.2.35.dev20260215",
        "a `segment_set` after it",
    ),
    Suspect(
        "version-lost-expansion",
        "the output {} may have size 1 on its expanded axes, since a reduction writes it",
        expansions.expanded_reductions,
        None,
        "0.1.1.dev20231103",
        "a `set` after the reduction",
    ),
    Suspect(
        "version-lost-expansion",
        "the output {} may have size 1 on its expanded axes, since a repeat is moved to it",
        expansions.expanded_repeats,
        "0.2.27.dev20250401",
        "0.2.28.dev20250801",
        "a `set` after the repeat's reshape",
    ),
    Suspect(
        "version-kept-expansion",
        "the output {} may still have an expanded axis that was reduced or squeezed, in place of a new one of size 1",
        expansions.unsqueezed_expansions,
        "0.2.3.dev20240507",
        "0.2.6.dev20240709",
        "a `segment_set` before the broadcast",
    ),
)


def _evidence(suspect: Suspect) -> str:
    sound = f"; {suspect.last_sound} gives no wrong result" if suspect.last_sound else ""
    return (
        f"On the CPU device, the smallest such fusion fails in each build tried from {suspect.first_wrong} to "
        f"{NEWEST_TRIED}{sound}. In the newest, it is right with {suspect.workaround}"
    )


def suspicions(storage: Storage, release: str) -> Iterator[Diagnostic]:
    """Warn of each pattern, unless the release is no later than a build that was seen to be sound."""
    from fuseir.releases.spec import period_of

    last_day = period_of(release).last
    for suspect in SUSPECTS:
        if suspect.last_sound is None or last_day > day_of(suspect.last_sound):
            for name in dict.fromkeys(tensor.name for tensor in suspect.pattern(storage)):
                effect = suspect.effect.format(name)
                message = f"in nvFuser {release}, {effect}. {_evidence(suspect)}. `fuseir run --on cpu` tests yours"
                yield warning(suspect.code, message, storage.made_by[name].line, name)
