"""The search and its verdicts, against made-up histories."""

import math
import re
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fuseir.diagnostics import FuseirError
from fuseir.probe.journal import Journal
from fuseir.probe.outcome import Outcome, Segment
from fuseir.releases.release import Release
from fuseir.report.bisect import bisection_json, bisection_markdown
from fuseir.workflows.bisect.behaviour import Question
from fuseir.workflows.bisect.history import Probe, search_history

seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def failure(signature, stage="execute", message="INTERNAL ASSERT FAILED"):
    return Outcome("error", signature, message, (signature,), stage)


def outcome_of(letter, index):
    """`.` passes, `?` can't be tested, `r` is refused by the frontend, and any other letter is a bug."""
    if letter == "?":
        return Outcome("unavailable", message=f"build {index} is broken")
    if letter == "r":
        return failure("ops.cpp: not supported", "define", "not supported")
    return Outcome("ok") if letter == "." else failure(f"{letter}.cpp: bug {letter}")


def search(history, question=None, jobs=1, everything=False):
    outcomes = [outcome_of(o, i) if isinstance(o, str) else o for i, o in enumerate(history)]
    candidates = [
        Release(f"r{i}", Path(), f"0.2.{i // 2}", date(2024, 1, 1) + timedelta(days=14 * i), f"{i:07x}", (), ())
        for i in range(len(history))
    ]
    asked = []

    def probe(index):
        asked.append(index)
        return Probe(outcomes[index])

    with ThreadPoolExecutor(jobs) as executor:
        found = search_history(candidates, probe, question or Question(), executor, jobs, everything)
    assert len(asked) == len(set(asked))
    return found


def linear_scan(history):
    testable = [index for index, letter in enumerate(history) if letter != "?"]
    return [(a, b) for a, b in pairwise(testable) if history[a] != history[b]]


@st.composite
def one_change(draw):
    before, after = draw(st.permutations(".a"))
    letters = before * draw(st.integers(0, 40)) + after * draw(st.integers(2, 40))
    broken = draw(st.sets(st.integers(0, len(letters) - 1)))
    return "".join("?" if index in broken else letter for index, letter in enumerate(letters))


any_history = st.text(".ab?", min_size=2, max_size=50)


@seeded
@given(one_change(), st.integers(1, 4))
def test_one_change_is_found_as_a_linear_scan_finds_it(history, jobs):
    assert search(history, jobs=jobs).changes == linear_scan(history)


@seeded
@given(one_change())
def test_between_a_good_and_a_bad_end_probes_are_logarithmic(history):
    history = history.strip("?")
    assume(history and history[0] != history[-1])
    assert len(search(history).tested) <= math.ceil(math.log2(len(history))) + 2


@seeded
@given(any_history, st.integers(1, 4))
def test_in_any_history_each_change_is_real_and_all_finds_every_one(history, jobs):
    found, truth = search(history, jobs=jobs), linear_scan(history)
    assert set(found.changes) <= set(truth)
    assert found.changes or not truth or found.record().untried
    assert search(history, jobs=jobs, everything=True).changes == truth


def test_both_ends_come_first():
    assert set(list(search("....aaaaa").probes)[:2]) == {0, 8}


@pytest.mark.parametrize("start", range(1, 36))
def test_a_bug_between_passing_ends_is_found(start):
    assert search("." * start + "aaaa" + "." * (36 - start)).changes == [
        (start - 1, start),
        (start + 3, start + 4),
    ]


def test_no_change_says_what_was_not_tried():
    found = search("." * 40)
    assert len(found.probes) + len(found.record().untried) == 40 and found.record().untried
    assert re.search(r"No change found.*Not tried: r\d", bisection_markdown(found.record(), "c"), re.DOTALL)


def test_an_old_frontend_that_refuses_is_skipped_and_a_new_one_is_the_bug():
    found = search("rr..aa...")
    assert found.changes == [(3, 4), (5, 6)] and found.record().skipped[0].release == "r0"
    assert search("....rrr").changes == [(3, 4)]
    assert search("rr.....", Question(pattern=re.compile("supported"))).changes == [(1, 2)]


def test_a_pattern_skips_other_failures():
    found = search("..bbaa", Question(pattern=re.compile("bug a")))
    assert (found.changes, [probe.release for probe in found.record().skipped]) == ([(1, 4)], ["r2", "r3"])
    assert bisection_json(found.record(), "c")["changes"][0]["skipped_between"] == ["r2", "r3"]


def test_the_order_in_which_segments_fail_is_no_change():
    one, other = (Outcome("error", pair[0], "", pair, "execute") for pair in (("a", "b"), ("b", "a")))
    assert search([one, other, other, one, other]).changes == []


def test_one_obstacle_at_both_ends_stops_the_search():
    with pytest.raises(FuseirError, match="no usable GPU"):
        search([Outcome("unavailable", message="no usable GPU")] * 9)


def test_segments():
    history = [Outcome("ok", segments=(Segment("pointwise"),) * n) if n else "a" for n in (3, 3, 4, 4, 0, 2, 2)]
    changes = bisection_json(search(history, Question("segments")).record(), "c")["changes"]
    assert [(c["before"], c["after"], c["from"], c["to"]) for c in changes] == [
        ("r1", "r2", 3, 4),
        ("r3", "r5", 4, 2),
    ]


@pytest.mark.parametrize(("spread", "expected"), [(0.01, [(2, 3)]), (0.15, [])])
def test_slower_counts_only_above_the_noise(spread, expected):
    history = [Outcome("ok", milliseconds=(t, t * (1 + spread), t)) for t in (1, 1.02, 0.99, 1.3, 1.31, 1.29)]
    assert search(history, Question("slower")).changes == expected


@pytest.mark.parametrize("history", ["...aaa....", "aaa...", "....aaa", ".aa..bb.?a", "aab"])
def test_the_guard_raises_in_affected_releases_only(history, monkeypatch):
    found = search(history, everything=True)
    for candidate, letter in zip(found.candidates, history, strict=True):
        module = types.SimpleNamespace(__version__=f"{candidate.version}+git{candidate.commit}")
        monkeypatch.setitem(sys.modules, "nvfuser", module)
        if letter == ".":
            exec(found.record().guard, {})
        else:
            with pytest.raises(RuntimeError, match=re.escape(module.__version__)):
                exec(found.record().guard, {})


def test_the_report_links_commits_and_keeps_error_text_as_text():
    report = bisection_markdown(search([".", failure("a | `b` <img>\x1b[31m")]).record(), "fuseir bisect x")
    assert "/compare/0000000...0000001" in report and "fuseir bisect x" in report
    assert "| `` a \\| `b` <img> [31m `` |" in report


def test_the_journal_survives_a_torn_write_and_refuses_a_newer_format(tmp_path):
    path = tmp_path / "journal"
    Journal(path).put("a", {"n": 1})
    with path.open("a") as stream:
        stream.write('{"format": 1, "key": "b", "val')
    Journal(path).put("c", {"n": 3})
    journal = Journal(path)
    assert [journal.get(key) for key in "abc"] == [{"n": 1}, None, {"n": 3}] and journal.damaged_lines == 1
    path.write_text('{"format": 2}\n')
    with pytest.raises(FuseirError, match="newer fuseir"):
        Journal(path)
    assert Journal(path, fresh=True).get("a") is None and not path.exists()
