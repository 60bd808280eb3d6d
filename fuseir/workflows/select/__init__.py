"""Picks one fusion out of what was read."""

from collections.abc import Sequence

from fuseir.diagnostics import Diagnostic, FuseirError, first_error, note, warning
from fuseir.ir import Fusion
from fuseir.read.context import with_context


def _is_complete(fusion: Fusion) -> bool:
    return all(found.code != "cut-off" for found in fusion.diagnostics)


def choose(fusions: Sequence[Fusion], index: int | None, wants_segments: bool, said: list[Diagnostic]) -> Fusion:
    """The fusion at `index`, or else the first complete one, with what the rest of the log adds to it."""
    if index is not None:
        if not 0 <= index < len(fusions):
            raise FuseirError(
                "no-such-fusion", f"there is no fusion {index}: the input holds {len(fusions)}, counted from 0"
            )
        return with_context(fusions, index)
    index = min(
        range(len(fusions)),
        key=lambda at: (
            wants_segments and not fusions[at].segments,
            not _is_complete(fusions[at]),
            fusions[at].stage == "scheduled",
        ),
    )
    if len(fusions) > 1:
        others = [f"{at} ({fusion.stage})" for at, fusion in enumerate(fusions[:7]) if at != index]
        more = f" and {len(fusions) - 1 - len(others):,} more" if len(fusions) - 1 > len(others) else ""
        message = f"using fusion {index} ({fusions[index].stage}); --fusion N picks {', '.join(others)}{more}"
        said.append(note("other-fusions", message, fusions[index].line))
        for fusion in (fusions[0], fusions[-1]):
            if fusion is not fusions[index] and not _is_complete(fusion) and (cut := first_error(fusion.diagnostics)):
                said.append(warning("cut-off", cut.message, cut.line))
    return with_context(fusions, index)
