"""The search of `--tune` and its test of noise, on made-up costs."""

import math

import pytest

from fuseir.workflows.speed import speedup
from fuseir.workflows.tune.search import MOST_PROMISE, MOST_STEPS, Search


class Steps:
    """Each step can be taken once, and the earlier ones promise more."""

    def __init__(self, names):
        self.names = names

    def moves(self, steps):
        return [(name, MOST_PROMISE / (1 + at / 4)) for at, name in enumerate(self.names) if name not in steps]

    def build(self, steps):
        return True


def searched(names, cost, most=10_000):
    search, found = Search(Steps(names), cost(())), {}
    while len(found) < most and (steps := search.propose()) is not None:
        found[steps] = cost(steps)
        search.record(steps, found[steps])
    return found


def product(factors):
    return lambda steps: math.prod(factors.get(step, 1.0) for step in steps)


def test_steps_that_pay_are_combined_within_few_tries():
    factors = {"b": 0.8, "c": 1.5, "e": 0.7, "h": 0.9}
    found = searched("abcdefghijkl", product(factors), most=16)
    assert set(min(found, key=found.get)) == {"b", "e", "h"}


def test_a_pair_that_pays_only_together_is_found():
    found = searched("abcdef", lambda steps: 0.5 if {"b", "d"} <= set(steps) else 1.0)
    assert min(found.values()) == 0.5


def test_nothing_is_built_on_a_candidate_that_fails():
    found = searched("abc", lambda steps: None if "a" in steps else 0.5 ** len(steps))
    assert ("a",) in found and all("a" not in steps[:-1] for steps in found)


def test_the_search_ends_where_nothing_pays_and_repeats_no_set_of_steps():
    found = searched("abcdefghijkl", product({}))
    assert {steps[0] for steps in found} == set("abcdefghijkl")
    assert len(set(map(frozenset, found))) == len(found) < 200


def test_steps_that_always_pay_still_end():
    found = searched("abcdefghijkl", lambda steps: 0.5 ** len(steps), most=200)
    assert max(map(len, found)) == MOST_STEPS


def test_an_original_that_fails_is_still_built_on():
    found = searched("abc", lambda steps: (0.5 if "c" in steps else 1.0) if "b" in steps else None)
    assert found[("b", "c")] == 0.5


def test_candidates_under_way_are_not_proposed_again():
    search = Search(Steps("abc"), 1.0)
    assert [search.propose() for _ in range(4)] == [("a",), ("b",), ("c",), None]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([100, 100, 101], [90, 90, 91], "faster"),
        ([100, 100, 100], [99, 99, 99], "same"),
        ([100, 80, 120, 85, 115], [90, 90, 90, 90, 90], "same"),
        ([100, 100, 100, 100, 400], [90, 90, 90, 90, 90], "faster"),
        ([100, 112, 100, 113, 100], [100, 100, 100, 100, 100], "same"),
        ([112, 112, 112, 100, 100], [100, 100, 100, 100, 100], "same"),
        ([100, 100], [110, 110], "slower"),
        ([0, 0], [0, 0], "same"),
        ([5, 5], [0, 0], "faster"),
    ],
)
def test_a_change_counts_only_beyond_the_noise(before, after, verdict):
    found = speedup(before, after)
    assert (found.is_faster, found.is_slower) == (verdict == "faster", verdict == "slower")
