"""Patterns that releases often get wrong without a word.

Whether one strikes also depends on nvFuser's segments and heuristics. So these only warn: no script refuses to run.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fuseir.analysis.check import (
    expansions,
    lookups,
    negations,
    short_sums,
    sorts,
    strided_pads,
    symbolic_axes,
    target_layouts,
)
from fuseir.analysis.check.resizes import Resizes
from fuseir.analysis.check.storage import Storage
from fuseir.diagnostics import Diagnostic, warning
from fuseir.ir import Tensor
from fuseir.releases.versions import day_of

NEWEST_TRIED = "0.2.36.dev20260301"
_ON_HOPPER = f"On an H200, such a fusion is wrong in {NEWEST_TRIED}"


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
    seen_otherwise: str = ""
    """How it is known, if the CPU device can't show it."""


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
        "version-resize-cycle",
        "{} may hold the wrong elements: it repeats an axis, meets a pad of that axis, and is also sliced or padded",
        lambda storage: Resizes(storage).beside_shared_merges(),
        "0.2.27.dev20250701",
        "0.2.28.dev20250801",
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
        "version-strided-pad",
        "{} may have zeros beside its padding: it pads the last axis of what is computed from strided inputs",
        strided_pads.pads_of_strided,
        "0.2.27.dev20250415",
        "0.2.28.dev20250801",
        "a `segment_set` before the pad",
    ),
    Suspect(
        "version-repeated-sum",
        "{} may count its elements several times: its axis is one vector long, beside a longer one in a normalization",
        short_sums.repeated_sums,
        "0.2.26.dev20250215",
        "0.2.26.dev20250302",
        "a `segment_set` before the sum",
    ),
    Suspect(
        "version-lost-expansion",
        "{} may have size 1 on its expanded axes, since a reduction writes it",
        expansions.expanded_reductions,
        None,
        "0.1.1.dev20231103",
        "a `set` after the reduction",
    ),
    Suspect(
        "version-repeat-expansion",
        "the output {} may have size 1 on its expanded axes, since a cat of a tensor with itself becomes a repeat",
        expansions.expanded_self_cats,
        "0.2.24.dev20250115",
        "0.2.26.dev20250215",
        "a `set` on one operand of the cat",
    ),
    Suspect(
        "version-repeat-expansion",
        "the output {} may have size 1 on its expanded axes, since a repeat is moved to it",
        expansions.expanded_repeats,
        "0.2.27.dev20250401",
        "0.2.28.dev20250801",
        "a `set` after the repeat's reshape",
    ),
    Suspect(
        "version-lost-repeat",
        "the output {} may lack its copies, since its repeat is moved past the ops that read it",
        expansions.unrepeated_outputs,
        "0.2.27.dev20250415",
        "0.2.27.dev20250701",
        "a `set` of it as the output",
    ),
    Suspect(
        "version-dropped-expand",
        "the output {} may have size 1 on its expanded axes, since its expand restates a symbolic size",
        symbolic_axes.dropped_expands,
        None,
        "0.2.3.dev20240507",
        "the expand ahead of the slice, pad, cat or reshape",
    ),
    Suspect(
        "version-symbolic-expansion",
        "{} may have size 1 where an expanded axis meets one of size 1 that is made of symbolic sizes",
        symbolic_axes.overruled_expansions,
        None,
        "0.2.3.dev20240507",
        "an expand of the operand that has size 1",
    ),
    Suspect(
        "version-kept-expansion",
        "the output {} may still have an expanded axis that was reduced or squeezed, in place of a new one of size 1",
        expansions.unsqueezed_expansions,
        "0.2.3.dev20240507",
        "0.2.6.dev20240709",
        "a `segment_set` before the broadcast",
    ),
    Suspect(
        "version-ignored-index",
        "{} may hold its table's own elements, whatever the index: it meets the axis that it is looked up along",
        lookups.ignored_indices,
        "0.2.34.dev20251101",
        "0.2.35.dev20260215",
        "a `segment_set` after it",
    ),
    Suspect(
        "version-target-order",
        "the input {} may be updated as if it were contiguous, since a broadcast gives the write a kernel of its own",
        target_layouts.reordered_targets,
        None,
        "0.2.3.dev20240507",
        "inputs that come with their broadcast axes, in place of the broadcast",
    ),
    Suspect(
        "version-argsort-expansion",
        "{} may hold only zeros, since it sorts along an expanded axis",
        sorts.expanded_argsorts,
        None,
        NEWEST_TRIED,
        "a full tensor of zeros added to the operand, and a `segment_set` after that",
        _ON_HOPPER,
    ),
    Suspect(
        "version-topk-expansion",
        "{} may have more than k elements, since it picks along an expanded axis",
        sorts.expanded_topks,
        None,
        NEWEST_TRIED,
        "a full tensor of zeros added to the operand, and a `segment_set` after that",
        _ON_HOPPER,
    ),
    Suspect(
        "version-lost-negation",
        "some elements of {} may lose their minus sign in the minimum or maximum that follows",
        negations.lost_negations,
        None,
        NEWEST_TRIED,
        "the negation after the opposite op, as in `neg(max(x))`",
        f"{_ON_HOPPER}. The fault is in the code that NVRTC 12.6 to 13.0 makes for Hopper, and 12.4 does not have it",
    ),
)


def _evidence(suspect: Suspect) -> str:
    if suspect.seen_otherwise:
        return f"{suspect.seen_otherwise}. Avoid it with {suspect.workaround}. `fuseir run --on gpu` tests yours"
    sound = f"; {suspect.last_sound} gives no wrong result" if suspect.last_sound else ""
    return (
        f"On the CPU device, the smallest such fusion fails in each build tried from {suspect.first_wrong} to "
        f"{NEWEST_TRIED}{sound}. In the newest, it is right with {suspect.workaround}. "
        "`fuseir run --on cpu` tests yours"
    )


def suspicions(storage: Storage, release: str) -> Iterator[Diagnostic]:
    """Warn of each pattern, unless the release is no later than a build that was seen to be sound."""
    from fuseir.releases.spec import period_of

    last_day = period_of(release).last
    for suspect in SUSPECTS:
        if suspect.last_sound is None or last_day > day_of(suspect.last_sound):
            for name in dict.fromkeys(tensor.name for tensor in suspect.pattern(storage)):
                effect = suspect.effect.format(name)
                made = storage.made_by.get(name)
                line = made.line if made else storage.fusion.input_lines.get(name, storage.fusion.line)
                yield warning(suspect.code, f"in nvFuser {release}, {effect}. {_evidence(suspect)}", line, name)
