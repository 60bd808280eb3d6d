"""Finds the ops that a rejection is about, where nvFuser names none, by asking it about fewer and fewer of them."""

import re
from collections.abc import Iterator, Sequence

from fuseir.analysis.cuts import Segmentation
from fuseir.analysis.cuts.parts import Part, Rejection, names_of
from fuseir.analysis.cuts.rejections import worded
from fuseir.analysis.sizes import sized
from fuseir.diagnostics import FuseirError
from fuseir.explanations import Cut, Reason
from fuseir.ir import Segment
from fuseir.probe.service import Probes
from fuseir.probe.trial import Trial
from fuseir.read.attempts import read_attempts
from fuseir.unionfind import UnionFind
from fuseir.words import in_prose
from fuseir.workflows.run import Setting
from fuseir.workflows.select.segment import segment_of
from fuseir.workflows.stages import compilations_in, with_segmenter_log

_PLAIN = ("torch-op", "input-needed", "unconnected", "resize-and-reduction")
"""Kinds of reason whose ops can be read off the IR."""
_OPS_PER_PROBE = 25
"""A larger part counts as several probes, since it takes as long."""
_MOST_LISTED = 10


class Narrowing:
    """Spends a number of probes on the cuts of one fusion, those that move the most bytes first."""

    def __init__(self, segmentation: Segmentation, setting: Setting, probes: Probes, allowed: int) -> None:
        self._whole, self._flow, self._setting, self._probes = segmentation, segmentation.flow, setting, probes
        self._left = allowed
        self._kinds: dict[Part, set[str]] = {}

    @property
    def ran_out(self) -> bool:
        return self._left <= 0

    def narrowed(self, cuts: Sequence[Cut]) -> tuple[Cut, ...]:
        done = {}
        for cut in sorted(cuts, key=lambda cut: -(cut.bytes or 0)):
            done[cut] = cut._replace(reasons=tuple(self._narrowed(cut, reason) for reason in cut.reasons))
        return tuple(done[cut] for cut in cuts)

    def _narrowed(self, cut: Cut, reason: Reason) -> Reason:
        if not (reason.scheduler and reason.said) or reason.kind in _PLAIN or re.search(r"\bT\d", reason.said):
            return reason
        part = start = self._whole.smallest_refused(cut, reason.kind)
        step = len(part) // 2
        while step and self._left > 0:
            smaller = next((one for one in self._smaller(part, step) if reason.kind in self._ask(one, start)), None)
            part, step = (smaller, min(step, len(smaller) // 2)) if smaller else (part, step // 2)
        if part == start:
            return reason
        found = worded(reason.kind, self._flow, part, "probe", Rejection(reason.scheduler, reason.said), start)
        names = names_of(self._flow.ops(part))
        text = f"{found.text}. The ops {in_prose(names, _MOST_LISTED)} are enough to cause it"
        return found._replace(text=text, tensors=tuple(dict.fromkeys((*found.tensors, *names))))

    def _smaller(self, part: Part, step: int) -> Iterator[Part]:
        """The connected pieces that are left without the last or the first ops. Single ops go from any end."""
        names = names_of(self._flow.ops(part))
        dropped = [names[-step:], names[:step]]
        if step == 1:
            ops = self._flow.ops(part)
            last = [op for op in ops if not any(self._flow.uses(part, x.name) for x in op.outputs)]
            first = [op for op in ops if not any(self._flow.makes(part, x.name) for x in op.tensors)]
            dropped = [[name] for name in names_of([*reversed(last), *first])]
        for gone in dropped:
            pieces, rest = UnionFind[str](), part.difference(gone)
            for op in self._flow.ops(rest):
                pieces.join(value.name for value in (*op.outputs, *op.tensors))
            yield from (frozenset(piece) for piece in pieces.sets(sorted(rest)).values() if len(piece) > 1)

    def _ask(self, part: Part, within: Part) -> set[str]:
        """The kinds of reason for which nvFuser cuts these ops, as a fusion of their own, while probes are left."""
        if part not in self._kinds and self._left > 0:
            self._left -= 1 + len(part) // _OPS_PER_PROBE
            try:
                self._kinds[part] = self._probe(part, within)
            except FuseirError:
                self._kinds[part] = set()
        return self._kinds.get(part, set())

    def _probe(self, part: Part, within: Part) -> set[str]:
        trial, release, blank, _ = self._setting
        flow = self._flow
        piece = Segment(0, None, tuple(flow.inputs(part)), tuple(flow.outputs(part, within)), tuple(part))
        alone = segment_of(flow.fusion._replace(segments=(piece,)), 0, [])
        # The script's own options for nvFuser are in its first call.
        alone = alone.with_calls([trial.fusion.calls[0]._replace(examples=alone.examples)])
        blank = blank._replace(device=blank.device.without_tensors() or blank.device)
        job = with_segmenter_log(Trial(sized(alone), trial.api).job(blank, release))
        dump = self._probes.run(job.up_to_segments()).dump
        ends = (stages[-1] for stages in compilations_in(dump))
        cuts = (cut for end in ends for cut in Segmentation(end, read_attempts(dump.split("\n"))).cuts())
        return {reason.kind for cut in cuts for reason in cut.reasons}
