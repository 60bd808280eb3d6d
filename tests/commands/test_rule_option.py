"""`rewrite --rule`, with small rules of the test's own, so that only the option is on trial."""

import pytest

import fuseir as api
from fuseir.editor import Editor
from fuseir.ir import Const
from fuseir.read import read_text
from fuseir.rewrite.catalog import RULES
from fuseir.rewrite.rule import Candidate, Rule, Step

SCRIPT = """
with FusionDefinition() as fd:
    T0 = fd.define_tensor([64, 300], True)
    T1 = fd.ops.neg(T0)
    T2 = fd.ops.neg(T1)
    T3 = fd.ops.sum(T2, [0, 1])
    fd.add_output(T3)
"""


def _neg_to_mul(fusion):
    for op in fusion.ops:
        if op.kind == "neg":
            editor = Editor(fusion)
            editor.add("mul", a=op.args["x"], b=Const(-1.0, "float64"))
            editor.replace(op)
            yield Candidate(editor, [Step("to-mul", f"replaced {op.summary}")], op.out.name)
        elif op.kind == "reduction":
            yield Step("to-mul", f"{op.out.name} is a sum", fired=False)


def _sum_in_two(scale):
    def candidates(fusion):
        editor, op = Editor(fusion), fusion.ops[-1]
        x = editor.add("mul", a=op.args["x"], b=Const(scale, "float64"))
        for _ in range(2):
            x = editor.add("reduction", **{**op.args, "x": x, "dims": (0,)})
        editor.replace(op)
        yield Candidate(editor, [Step("in-two", "split the sum")], op.out.name)

    return candidates


@pytest.fixture(autouse=True)
def own_rules(monkeypatch):
    monkeypatch.setitem(RULES, "to-mul", Rule(_neg_to_mul))
    monkeypatch.setitem(RULES, "one-mul", Rule(_neg_to_mul, repeats=False))
    monkeypatch.setitem(RULES, "in-two", Rule(_sum_in_two(1.0), repeats=False, reorders_sums=True))
    monkeypatch.setitem(RULES, "in-two-undeclared", Rule(_sum_in_two(1.0), repeats=False))
    monkeypatch.setitem(RULES, "in-two-wrongly", Rule(_sum_in_two(1.01), repeats=False, reorders_sums=True))


def kinds(fusion):
    return [op.kind for op in fusion.ops if op.tensors]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (["to-mul"], ["mul", "mul"]),
        (["to-mul=T2"], ["neg", "mul"]),
        (["one-mul"], ["mul", "neg"]),
        (["one-mul=T2", "one-mul=T1"], ["mul", "mul"]),
    ],
)
def test_a_rule_acts_where_it_is_told(fuseir, rules, expected):
    ran = fuseir("rewrite", *(f"--rule={rule}" for rule in rules), stdin=SCRIPT)
    assert kinds(read_text(ran.out)[0]) == [*expected, "reduction"]
    assert kinds(api.rewrite(read_text(SCRIPT)[0], rules=rules)) == [*expected, "reduction"]


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        (["nonsense"], "there is no rule 'nonsense': choose from fix-rfactor, "),
        (["to-mul="], "names no site"),
        (["to-mul=T9"], "'T9' is not a site of the rule to-mul: choose from T1, T2"),
        (["to-mul=T3"], "T3 is a sum"),
        (["to-mul", "to-mul=T1"], "it has none in this fusion"),
    ],
)
def test_a_bad_choice_lists_the_good_ones(fuseir, rules, said):
    ran = fuseir("rewrite", *(f"--rule={rule}" for rule in rules), stdin=SCRIPT)
    assert (ran.code, ran.out) == (2, "")
    assert said in ran.err


@pytest.mark.parametrize(
    ("rule", "code", "said"),
    [
        ("in-two", 0, "but for the rounding of sums"),
        ("in-two-undeclared", 1, "[values-changed]"),
        ("in-two-wrongly", 1, "[values-changed]"),
    ],
)
def test_verify_allows_rounding_only_to_a_rule_that_reorders_sums(fuseir, rule, code, said):
    ran = fuseir("rewrite", "--rule", rule, "--verify", stdin=SCRIPT)
    assert ran.code == code
    assert said in ran.err
