"""Says why a fusion's segments are not fewer, from the segmenter's log and from the IR."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from fuseir.analysis.cuts import structure
from fuseir.analysis.cuts.parts import Attempt, Flow, Part, Rejection
from fuseir.analysis.cuts.rejections import telling, worded
from fuseir.analysis.cuts.segments import Measure, scheduler_of, summaries
from fuseir.analysis.cuts.structure import Origin
from fuseir.explanations import Cut, Reason
from fuseir.ir import Fusion, Tensor
from fuseir.unionfind import UnionFind
from fuseir.words import in_prose

__all__ = ["Segmentation", "summaries"]


class Segmentation:
    """A segmented fusion, with the merges that nvFuser refused on the way to it."""

    def __init__(
        self, fusion: Fusion, attempts: Sequence[Attempt] = (), origins: Mapping[str, Origin] | None = None
    ) -> None:
        self.fusion, self.flow, self.measure = fusion, Flow(fusion), Measure(fusion)
        self._origins, self._has_log = origins or {}, bool(attempts)
        parts = (self.flow.whole if one.tensors is None else self.flow.part(one.tensors) for one in attempts)
        # The last answer about a part is the one that stood.
        latest = dict(zip(parts, attempts, strict=True))
        self._refused = {part: attempt for part, attempt in latest.items() if attempt.accepted_by is None}

    def cuts(self) -> tuple[Cut, ...]:
        """One for each two segments that an edge joins, and one for each group of segments that none joins."""
        crossing: defaultdict[tuple[int, int], dict[str, None]] = defaultdict(dict)
        for producer, consumer, name in self.fusion.edges:
            if name in self.flow.made_by:
                crossing[producer, consumer][name] = None
        found = []
        for (producer, consumer), names in sorted(crossing.items()):
            values = (x for name in names for x in self.flow.made_by[name].results if x.name == name)
            carried = tuple(map(self.measure.carried, values))
            found.append(Cut(producer, consumer, carried, tuple(self._reasons(producer, consumer))))
        return (*found, *self._between_strangers(list(crossing)))

    def smallest_refused(self, cut: Cut, kind: str) -> Part:
        """The fewest ops across a cut that the log shows to be refused for a reason of this kind."""
        across = self._across(cut.producer, cut.consumer)
        alike = (part for part in across if kind in self._telling(part, cut.producer, cut.consumer))
        return min(alike, key=len, default=self.flow.parts[cut.producer] | self.flow.parts[cut.consumer])

    def _telling(self, part: Part, *ends: int) -> dict[str, Rejection]:
        chosen = [scheduler_of(self.fusion.segments[at]) for at in ends]
        return telling(self._refused[part].rejections, self.flow.ops(part), chosen)

    def _across(self, producer: int, consumer: int) -> list[Part]:
        """The refused parts that hold ops of both segments, and of no other."""
        first, second = self.flow.parts[producer], self.flow.parts[consumer]
        both = first | second
        return [part for part in self._refused if part <= both and not (part <= first or part <= second)]

    def _reasons(self, producer: int, consumer: int) -> list[Reason]:
        first, second = self.flow.parts[producer], self.flow.parts[consumer]
        found = [*structure.requested(self.flow, first | second, self._origins), *self._logged(producer, consumer)]
        if not any(reason.kind == "torch-op" for reason in found):
            found += structure.handed_to_torch(self.flow, (producer, consumer))
        found += structure.detour(self.fusion, producer, consumer)
        if not (found or self._has_log):
            guesses = structure.likely(self.flow, first, second)
            return [reason._replace(text=f"probably, {reason.text}", basis="guess") for reason in guesses]
        return found

    def _logged(self, producer: int, consumer: int) -> Iterator[Reason]:
        """What the schedulers said to a merge of the two, as they now are."""
        both = self.flow.parts[producer] | self.flow.parts[consumer]
        across = self._across(producer, consumer)
        merge = max(reversed(across), key=len, default=None)
        if merge is None or not all(map(self.flow.is_added_late, both - merge)):
            return
        rejections = self._refused[merge].rejections
        said = self._telling(merge, producer, consumer)
        for kind, rejection in said.items():
            # Fewer ops name the culprits better. Where nvFuser names tensors, those of this merge must be among them.
            alike = (part for part in across if rejection in self._refused[part].rejections)
            yield worded(kind, self.flow, min(alike, key=len), "log", rejection)
        if rejections and not said:
            yield Reason("silent", "every scheduler refused the two as one kernel, and none said why", "log")

    def _between_strangers(self, joined: Sequence[tuple[int, int]]) -> Iterator[Cut]:
        groups = UnionFind[int]()
        for pair in joined:
            groups.join(pair)
        segments = self.fusion.segments
        readers: defaultdict[str, list[int]] = defaultdict(list)
        for at, segment in enumerate(segments):
            for value in segment.inputs:
                readers[value.name] += [at] if isinstance(value, Tensor) else []
        sharing = ((pair, name) for name, places in readers.items() for pair in combinations(places, 2))
        for pair, name in (*sharing, *(((0, at), None) for at in range(1, len(segments)))):
            if groups.root(pair[0]) != groups.root(pair[1]):
                groups.join(pair)
                shared = [other for other, places in readers.items() if set(pair) <= set(places)] if name else []
                yield Cut(*pair, (), tuple(self._apart(pair, shared)))

    def _apart(self, pair: tuple[int, int], shared: Sequence[str]) -> Iterator[Reason]:
        if not shared:
            said = (reason for reason in self._logged(*pair) if reason.kind == "unconnected")
            own = next(said, Reason("unconnected", "", "ir"))
            yield own._replace(text="they share no tensor, and nvFuser puts only connected ops in one kernel")
            return
        yield from self._logged(*pair)
        text = (
            f"both read {in_prose(shared)}, but neither feeds the other. Once nvFuser has to cut a fusion, it merges "
            "only a producer with its consumer, or reductions that are alike"
        )
        yield Reason("side-by-side", text, "ir", tensors=tuple(shared))
