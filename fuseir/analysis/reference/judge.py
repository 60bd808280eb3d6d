"""Judges what a device computed, against torch and the leeway that the fusion itself gives."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from fuseir.analysis.reference.compare import Place, is_packed, kind_difference, places
from fuseir.analysis.reference.interpreter import NEVER, Deadline, Machine, run
from fuseir.analysis.reference.leeway import Leeway, evaluate_leeway
from fuseir.analysis.reference.leeway.span import Span, epsilon, finite_size, is_inexact, is_open, unequal
from fuseir.analysis.reference.patterns import Wrong, holds_fill, within
from fuseir.analysis.reference.precise import doubled, evaluate_precisely
from fuseir.analysis.reference.showing import Finding, shown
from fuseir.analysis.sizes import Sized
from fuseir.ops.narrow import unpack
from fuseir.ops.spec import torch, torch_dtype
from fuseir.records import Evaluation

_LEAST_SAMPLE = 16
"""With fewer elements, torch's worst error may be small by luck."""
OPEN_SHARE = 0.01
"""A few elements on the edge of a comparison are usual, and not worth a remark."""


class Verdict(NamedTuple):
    difference: str | None = None
    """What is wrong. Its first line stands alone."""
    is_of_kind: bool = False
    """Whether that is a shape, a dtype or the number of outputs."""
    unchecked: tuple[str, ...] = ()
    """A line for each result of which a part could hardly be checked."""


class Expectation:
    """What a fusion must give for one list of inputs. Each part is computed when it is first needed, and kept."""

    def __init__(self, given: Sized, inputs: Sequence[Any]) -> None:
        self.given, self.inputs = given, inputs
        self._own: Evaluation | None = None
        self._leeways: dict[float, Leeway] = {}

    def own(self, deadline: Deadline = NEVER) -> Evaluation:
        """What torch gives in the fusion's own dtypes. Raises FuseirError if it can't."""
        if self._own is None:
            machine = Machine(self.given, self.inputs)
            run(self.given.fusion, machine, deadline)
            self._own = machine.results()
        return self._own

    def judge(self, got: Evaluation, coarseness: float = 0.0, deadline: Deadline = NEVER) -> Verdict:
        own = self.own(deadline)
        if len(got.outputs) != len(own.outputs):
            return Verdict(f"there are {len(got.outputs)} outputs, not {len(own.outputs)}", is_of_kind=True)
        # The index type is as wide as a kernel needs it.
        returned = (value for value, into, _ in self.given.fusion.outputs if into is None)
        pairs = zip(got.outputs, returned, strict=True)
        is_narrow = [value.dtype == "index" and getattr(x, "dtype", None) == torch.int32 for x, value in pairs]
        got = got._replace(
            outputs=[x.long() if narrow else x for x, narrow in zip(got.outputs, is_narrow, strict=True)]
        )
        unlike = []
        for at, (place, a, b) in enumerate(zip(places(self.given.fusion), _listed(got), _listed(own), strict=False)):
            if place.is_generator_state:
                continue
            if difference := kind_difference(a, b):
                return Verdict(f"{place.label} {difference}", is_of_kind=True)
            if isinstance(b, torch.Tensor) and not _is_identical(a, b):
                unlike.append((at, place))
        return self._judge_values(got, unlike, coarseness, deadline) if unlike else Verdict()

    def spans(self, coarseness: float = 0.0) -> Iterator[tuple[Any, Span]]:
        """Each output and each input afterwards, as torch gives it and with what a right kernel may give."""
        leeway = evaluate_leeway(self.given, self.inputs, coarseness)
        unrounded = _listed(evaluate_precisely(self.given, self.inputs, keeps_casts=False)) if leeway.estimated else []
        listed = map(_listed, (self.own(), leeway.low, leeway.high))
        for at, (place, own, low, high) in enumerate(zip(places(self.given.fusion), *listed, strict=True)):
            allowed = Span(low, high)
            if place.name in leeway.estimated and not is_packed(own) and _can_be_capped(own):
                allowed = _capped(allowed, own, unrounded[at], leeway.estimated[place.name])
            yield own, allowed

    def _judge_values(
        self, got: Evaluation, unlike: list[tuple[int, Place]], coarseness: float, deadline: Deadline
    ) -> Verdict:
        if coarseness not in self._leeways:
            self._leeways[coarseness] = evaluate_leeway(self.given, self.inputs, coarseness, deadline)
        leeway = self._leeways[coarseness]
        listed = [_listed(results) for results in (got, self.own(), leeway.low, leeway.high)]

        @cache
        def precise(keeps_casts: bool) -> list[Any]:
            return _listed(evaluate_precisely(self.given, self.inputs, deadline, keeps_casts))

        findings: list[Finding] = []
        unchecked: list[str] = []
        for at, place in unlike:
            x, own, low, high = (_numbers(results[at]) for results in listed)
            allowed, differs, is_unwritten = Span(low, high), unequal(x, own), _is_unwritten(x, own)
            if place.name in leeway.estimated and _can_be_capped(own):
                allowed = _capped(allowed, own, precise(False)[at], leeway.estimated[place.name])
            mask = (differs & ~within(x, allowed) & ~is_open(allowed)) | is_unwritten
            if mask.any():
                best = doubled(_numbers(precise(True)[at]))
                mask = (mask & ~_is_nearer(x, own, best)) | is_unwritten
                if mask.any():
                    findings.append(Finding(place.label, Wrong(x, own, allowed, mask), best))
            unchecked += _remarks(place.label, own, allowed, differs)
        return Verdict(shown(findings)) if findings else Verdict(unchecked=tuple(unchecked))


def _listed(results: Evaluation) -> list[Any]:
    return [*results.outputs, *results.inputs_after]


def _numbers(x: Any) -> Any:
    return unpack(x, x.dim() - 1) if is_packed(x) else x


def _is_identical(got: Any, want: Any) -> bool:
    """The quick test, which NaN fails. A bool must also be 0 or 1."""
    if got.element_size() == 1:
        got, want = got.view(torch.uint8), want.view(torch.uint8)
    return bool(torch.equal(got, want))


def _is_unwritten(got: Any, want: Any) -> Any:
    """Where the fill shows. It must not pass for a NaN, a True or a random number that belongs there."""
    if got.dtype == torch.bool:
        return holds_fill(got) & ~holds_fill(want)
    if got.element_size() == 1 or (is_inexact(got) and not got.isnan().any()):
        return torch.tensor(False)
    return holds_fill(got) & ~holds_fill(want)


def _can_be_capped(own: Any) -> bool:
    return bool(own.is_floating_point() and own.numel() >= _LEAST_SAMPLE)


def _capped(allowed: Span, own: Any, unrounded: Any, narrow: str) -> Span:
    """Narrow an estimated span to a few times the worst error that torch has in the fusion's own dtypes."""
    low, high, own = (x.double() for x in (*allowed, own))
    size, width = finite_size(own), high - low
    # An element with far more leeway than the others is near a pole, and torch's errors say nothing of it.
    sensitivity = (width / (16 * width.nanmedian())).nan_to_num(1.0).clamp(min=1)
    room = 4 * finite_size(own - unrounded).max() * sensitivity + 2 * epsilon(torch_dtype(narrow)) * (
        size + size.mean()
    )
    keeps = is_open(allowed) | ~own.isfinite()
    ends = torch.where(keeps, low, low.maximum(own - room)), torch.where(keeps, high, high.minimum(own + room))
    return Span(*ends).to(allowed.low.dtype)


def _is_nearer(got: Any, own: Any, best: Any) -> Any:
    """Where nvFuser is nearer to the float64 reference than torch is, in the fusion's own dtypes."""
    if not is_inexact(got):
        return got == best
    error, torchs = (doubled(got) - best).abs(), (doubled(own) - best).abs()
    # Where torch has overflowed, anything at all would be nearer.
    return torch.where(torchs.isfinite(), error < torchs, error <= 4 * epsilon(got.dtype) * finite_size(best))


def _remarks(label: str, own: Any, allowed: Span, differs: Any) -> Iterator[str]:
    """Say so if many elements passed only because their span is as wide as the values themselves."""
    if is_inexact(own):
        size, low, high = (x.float() if x.element_size() < 4 else x for x in (own, *allowed))
        size = finite_size(size)
        differs = differs & ((high - low).abs() > size.clamp(min=size.mean()) / 2)
    if (count := int(differs.sum())) > OPEN_SHARE * own.numel():
        yield (
            f"{label}: rounding, ties or chance leave {count:,} of {own.numel():,} elements open, "
            "so those were hardly checked"
        )
