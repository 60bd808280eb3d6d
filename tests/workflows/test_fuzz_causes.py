"""How `fuzz` tells causes apart, and bugs from refusals."""

import pytest
from samples import one

from fuseir.ops.target import Target
from fuseir.probe.outcome import Outcome
from fuseir.probe.signature import is_vague, signatures_of
from fuseir.workflows.fuzz.causes import Form, form_of, is_unsupported
from fuseir.workflows.fuzz.ledger import Ledger, Suspect
from fuseir.workflows.reduce.case import Case

WRONG = "values differ from torch in an output"


def raised(text, stage="execute", is_internal=False):
    start = " INTERNAL ASSERT FAILED at /src/csrc/some.cpp:7, " if is_internal else ""
    message = f"{start}{text}\nException raised from f at /src/csrc/some.cpp:7 (most recent call first):"
    return Outcome("error", message=message, signatures=signatures_of(message), stage=stage)


@pytest.mark.parametrize(
    ("outcome", "is_refusal"),
    [
        (raised("A scan of this axis is not yet implemented", is_internal=True), True),
        (raised("This kernel only supports half precision"), True),
        (raised("The weight must have two axes", "define"), True),
        (raised("Unsupported axis to join", "define", is_internal=True), True),
        (raised("\nNvFuser error message: A bias must have an axis", "define", is_internal=True), True),
        (raised("The contiguity of an axis must be None"), False),
        (raised("Unsupported loop structure", is_internal=True), False),
        (raised("Sizes must match", "define", is_internal=True), False),
        (raised("Not a valid type: n", "define"), False),
    ],
)
def test_only_plain_words_make_a_refusal(outcome, is_refusal):
    assert is_unsupported(outcome, outcome.signatures[0]) == is_refusal


def test_a_refusal_in_one_segment_does_not_excuse_another():
    parts = raised("Strides are not supported").message, raised("No path was found", is_internal=True).message
    message = "".join(f"Error from segmentation group {at}: {part}\n" for at, part in enumerate(parts))
    outcome = Outcome("error", message=message, signatures=signatures_of(message))
    assert [is_unsupported(outcome, signature) for signature in outcome.signatures] == [True, False]


def test_which_signatures_name_a_cause():
    assert not is_vague("bfs.h: no path")
    assert all(map(is_vague, ["SIGSEGV", "race", WRONG, "AcceleratorError: CUDA error: misaligned address"]))


def form(body, is_reduced=True, shape=(4, 4)):
    text = f"with FusionDefinition() as fd:\n    x = fd.define_tensor({list(shape)}, True)\n    fd.add_output({body})"
    return form_of(Case(one(text), Target("direct")), "0.2.36.dev20260301", is_reduced)


def test_a_form_leaves_out_what_varies_between_repros_of_one_bug():
    first = form("fd.ops.add(fd.ops.sum(fd.ops.permute(x, [1, 0]), [0]), x)")
    assert first == form("fd.ops.mul(fd.ops.sum(fd.ops.neg(fd.ops.permute(x, [1, 0])), [1]), x)", shape=(6, 6))
    assert first.parts == ("permute", "reduction") and first.links == ("permute to reduction",)
    assert form("fd.ops.neg(x)").cause != form("fd.ops.abs(x)").cause
    assert form("fd.ops.neg(x)", shape=(0, 4)).cause == ("size 0",)
    assert form("fd.ops.neg(fd.ops.permute(x, [1, 0])), x").cause == ("write-race",)
    assert form("fd.ops.add(x, fd.ops.pad(x, [1, -1]))").cause == ("version-self-shift",)


def suspect(name, signature, parts=(), hazards=(), kind="mismatch"):
    return Suspect(name, kind, signature, "x" * len(parts), Form(tuple(parts), (), tuple(hazards)))


def test_an_exception_is_reduced_once_and_counted_each_time():
    ledger = Ledger()
    for name in "abc":
        ledger.add(suspect(name, "bfs.h: no path", kind="error"))
    first = ledger.take(True, True)
    assert ledger.take(True, True) is None
    ledger.settle(first, "bfs", first.form)
    ledger.add(suspect("d", "bfs.h: no path", kind="error"))
    assert (ledger.causes["bfs"].count, ledger.open, ledger.take(True, True)) == (4, [], None)


def test_wrong_results_that_are_like_no_finding_come_first():
    ledger = Ledger()
    ledger.settle(suspect("a", WRONG), "pad", Form(("pad",), (), ()))
    ledger.add(suspect("alike", WRONG, ["pad", "cat"]))
    ledger.add(suspect("other", WRONG, ["cat", "slice", "reshape"]))
    assert ledger.take(False, False) is None
    assert (ledger.take(True, True).name, ledger.take(True, False)) == ("other", None)
    doubted = ledger.take(True, True)
    assert doubted.name == "alike" and ledger.name_of(WRONG, Form(("cat",), (), ())) is None
    ledger.settle(doubted, "cat", Form(("cat",), (), ()))
    assert [(cause.count, cause.alike) for cause in ledger.causes.values()] == [(1, []), (1, [])]


def test_a_known_pattern_is_presumed_only_where_it_is():
    ledger = Ledger()
    ledger.settle(suspect("a", WRONG), "shift", Form(("pad",), (), ("version-self-shift",)))
    ledger.add(suspect("with", WRONG, ["pad"], ["version-self-shift"]))
    ledger.add(suspect("without", WRONG, ["pad"]))
    assert [one.name for one in (*ledger.causes["shift"].alike, *ledger.open)] == ["with", "without"]
