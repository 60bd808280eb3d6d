"""The search over a history that need not be monotonic. It does no I/O, and keeps no state.

A history is a list of releases, known here by index and by day. Probing one gives its state: any
value that can be compared, or None if the release can't be tested.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise

Known = Mapping[int, Hashable | None]


def changes(known: Known) -> list[tuple[int, int]]:
    """Neighbouring testable releases whose states differ."""
    return [(before, after) for before, after in pairwise(_testable(known)) if known[before] != known[after]]


def next_probes(days: Sequence[int], known: Known, width: int = 1, everything: bool = False) -> list[int]:
    """Up to `width` releases to probe next. None are left when the search is over."""
    untried = [index for index in range(len(days)) if index not in known]
    if ends := [index for index in untried if index in (0, len(days) - 1)]:
        return ends[:width]
    if everything:
        return untried[:width]
    found = changes(known)
    gaps = [[index for index in untried if before < index < after] for before, after in found]
    if chosen := _split(gaps, width) or _split(_edges(known, len(days)), width):
        return chosen
    if found:
        return []
    testable = _testable(known)
    if (allowed := look_inside_budget(len(days)) - len(testable)) > 0:
        return _spread(days, known, min(width, allowed))
    # Beyond an untestable end nothing is known at all, so a change there must not be missed.
    return [index for index in untried if not testable[0] < index < testable[-1]][:width]


def look_inside_budget(releases: int) -> int:
    """How many releases must agree before the search says that nothing changed."""
    return 2 + 3 * math.ceil(math.log2(max(releases, 2)))


def _testable(known: Known) -> list[int]:
    return sorted(index for index, state in known.items() if state is not None)


def _edges(known: Known, releases: int) -> list[list[int]]:
    """The untried releases between each untestable end and the nearest testable release."""
    testable = _testable(known)
    if not testable:
        return []
    first, last = testable[0], testable[-1]
    older = max((index for index in known if index < first), default=-1)
    newer = min((index for index in known if index > last), default=releases)
    return [list(range(older + 1, first)), list(range(last + 1, newer))]


def _split(gaps: list[list[int]], width: int) -> list[int]:
    """Cuts gaps into equal parts. One probe halves what is untried, however many releases were skipped."""
    gaps = [gap for gap in gaps if gap][:width]
    chosen = []
    for gap in gaps:
        cuts = min(width // len(gaps), len(gap))
        chosen += [gap[(cut + 1) * len(gap) // (cuts + 1)] for cut in range(cuts)]
    return list(dict.fromkeys(chosen))


def _spread(days: Sequence[int], known: Known, count: int) -> list[int]:
    """The middles of the longest untried stretches. A bug lasts for a time, not for a number of builds."""
    tried = set(known)
    chosen: list[int] = []
    while len(chosen) < count:
        stretches = [(start, end) for start, end in pairwise(sorted(tried)) if end - start > 1]
        if not stretches:
            break
        start, end = max(stretches, key=lambda pair: (days[pair[1]] - days[pair[0]], pair[1] - pair[0]))
        middle = days[start] + days[end], start + end
        chosen.append(min(range(start + 1, end), key=lambda i: (abs(2 * days[i] - middle[0]), abs(2 * i - middle[1]))))
        tried.add(chosen[-1])
    return chosen
