"""The wrong results that take inputs of several shapes, layouts or dtypes. What fuseir warns of, against real runs."""

from typing import NamedTuple

import pytest
import real
from samples import one

import fuseir
from fuseir.analysis.check.suspects import NEWEST_TRIED
from fuseir.probe.devices import choose_device

GRID = "torch.randn(4, 8)"
ROWS = "torch.randn(3).expand(2, 3)"
COLUMNS = "torch.randn(4, 1).expand(4, 8)"
TRANSPOSED = "torch.randn(32).as_strided((4, 8), (1, 4))"
STRIDED = "torch.randn(48).as_strided((4, 6), (12, 2))"
PICKS, PLACES = "torch.randint(0, 8, (8,))", "torch.randint(0, 4, (4, 8))"
COUNTS = "torch.randint(1, 1000, (64, 8), dtype=torch.int32)"
VECTOR, PAIR = "torch.randn(4)", "torch.randn(2)"

PART = "o.slice(x, [1], [3])"
SPREAD = f"o.broadcast_in_dim({PART}, [5, 2], [1])"
TWICE = "c = o.cat([x, x], 1); "
STACK = "o.add(o.pad(c, [0, 8]), o.cat([o.pad(x, [0, 0, 0, 4]), c], 1))"
FILLED = "o.segment_set(o.add(x, o.full([4, 8], 0.0, DataType.Float)))"
HALF = "o.slice(x, [0, 0], [4, 4])"
TWO = "fd.define_scalar(2)"


class Case(NamedTuple):
    inputs: list[str]
    """They are named x, y and z."""
    outputs: str
    """Any statements, and then the outputs. A pair is an update in place."""
    is_symbolic: bool = False


class Cause(NamedTuple):
    code: str
    smallest: Case
    workaround: Case
    wrong: list[Case]
    right: list[Case]


CAUSES = {
    "cat of an expanded tensor": Cause(
        "version-repeat-expansion",
        Case([ROWS], "o.cat([x, x], 1)"),
        Case([ROWS], "o.cat([x, o.set(x)], 1)"),
        [
            Case([COLUMNS], "o.cat([x, x, x], 0)"),
            Case([ROWS], "o.cat([x, x], 1)", True),
            Case([ROWS], "o.abs(o.cat([x, x], 1))"),
        ],
        [
            Case([ROWS, "torch.randn(2, 6)"], "o.add(o.cat([x, x], 1), y)"),
            Case([ROWS], "o.pad(o.cat([x, x], 1), [1, 1])"),
            Case(["torch.randn(1).expand(2, 1)"], "o.cat([x, x], 1)"),
        ],
    ),
    "repeat that is returned and read": Cause(
        "version-lost-repeat",
        Case([GRID], TWICE + "c, o.abs(c)"),
        Case([GRID], TWICE + "o.set(c), o.abs(c)"),
        [
            Case([GRID], TWICE + "a = o.abs(c); a, o.neg(a)", True),
            Case([GRID], TWICE + "c, o.slice(c, [1, 0], [3, 16])"),
            Case([GRID], "c = o.reshape(o.broadcast_in_dim(x, [4, 2, 8], [0, 2]), [4, 16]); c, o.abs(c)"),
        ],
        [
            Case([GRID], TWICE + "c, o.sum(c, [0])"),
            Case([GRID], TWICE + "a = o.abs(c); a, o.neg(a), o.exp(a)"),
            Case([GRID], TWICE + "c, o.cat([c, c], 0)"),
            Case([GRID, "torch.randn(4, 16)"], TWICE + "c, o.add(c, y)"),
            Case([GRID, "torch.randn(4, 16)"], TWICE + "o.abs(c), (c, y)"),
        ],
    ),
    "expand of a symbolic slice": Cause(
        "version-dropped-expand",
        Case([VECTOR], SPREAD, True),
        Case([VECTOR], "o.slice(o.broadcast_in_dim(x, [5, 4], [1]), [0, 1], [5, 3])", True),
        [
            Case([VECTOR], f"o.set({SPREAD})", True),
            Case([VECTOR], f"o.broadcast_in_dim(o.segment_set({PART}), [5, 2], [1])", True),
            Case([VECTOR], "o.broadcast_in_dim(o.pad(x, [0, 1]), [2, 5], [1])", True),
            Case([VECTOR, PAIR], "o.broadcast_in_dim(o.cat([x, y], 0), [2, 6], [1])", True),
            Case([VECTOR], "o.broadcast_in_dim(o.cat([x, o.full([2], 1.0, DataType.Float)], 0), [2, 6], [1])", True),
            Case([GRID], "o.broadcast_in_dim(o.reshape(x, [-1]), [2, 32], [1])", True),
            Case([GRID], "o.broadcast_in_dim(o.reshape(x, [o.size(x, 0), 2, 4]), [5, 4, 2, 4], [1, 2, 3])", True),
        ],
        [
            Case([VECTOR], SPREAD),
            Case([VECTOR], f"o.abs({SPREAD})", True),
            Case([VECTOR], f"o.reshape({SPREAD}, [10])", True),
            Case([VECTOR], f"o.broadcast_in_dim({SPREAD}, [3, 5, 2], [1, 2])", True),
            Case([VECTOR], "o.broadcast_in_dim(o.pad(x, [1, 1]), [2, 6], [1])", True),
            Case([VECTOR], "o.broadcast_in_dim(o.slice(x, [1], [2]), [5, 3], [1])", True),
            Case([VECTOR, PAIR], f"o.broadcast_in_dim(o.add(y, {PART}), [5, 2], [1])", True),
            Case([GRID], "o.broadcast_in_dim(o.reshape(x, [32]), [2, 32], [1])", True),
        ],
    ),
    "expanded axis that meets a symbolic one": Cause(
        "version-symbolic-expansion",
        Case([ROWS, "torch.randn(3)"], "o.add(x, o.reshape(y, [1, 3]))", True),
        Case([ROWS, "torch.randn(3)"], "o.add(x, o.expand(o.reshape(y, [1, 3]), [2, 3]))", True),
        [
            Case([ROWS, "torch.randn(3)"], "o.sum(o.add(o.abs(o.reshape(y, [1, 3])), x), [0])", True),
            Case([GRID], "r = o.reshape(x, [1, 32]); o.cat([o.expand(r, [5, 32]), r], 1)", True),
        ],
        [
            Case([ROWS, "torch.randn(3)"], "o.add(x, o.reshape(y, [1, 3]))"),
            Case([ROWS, "torch.randn(6)"], "o.add(x, o.reshape(y, [2, 3]))", True),
            Case([ROWS, "torch.randn(3)"], "o.add(x, o.broadcast(y, [True, False]))", True),
        ],
    ),
    "lookup that meets its table": Cause(
        "version-ignored-index",
        Case([GRID, PICKS], "o.sub(x, o.index_select(x, y, 1))"),
        Case([GRID, PICKS], "o.sub(x, o.segment_set(o.index_select(x, y, 1)))"),
        [
            Case([GRID, PLACES], "o.sub(x, o.take_along_axis(x, y, 0))", True),
            Case([GRID, PLACES], "o.sub(x, o.take_along_axis(o.abs(x), y, 1))"),
            Case([GRID], "o.take_along_axis(x, o.cast(o.gt(x, 0.0), DataType.Int), 1)"),
            Case([GRID], f"o.sub(x, o.broadcast(o.select(x, {TWO}, 1), [False, True]))"),
            Case([TRANSPOSED, PICKS], "o.sub(x, o.index_select(x, y, 1))"),
            Case([GRID, PICKS], "a = o.abs(x); o.sub(a, o.index_select(a, y, 1))"),
            Case([GRID, PLACES], "o.sum(o.pad(o.sub(x, o.take_along_axis(x, y, 1)), [1, 1]), [1])"),
            Case([GRID, PICKS, GRID], "o.add(x, z), o.add(z, o.index_select(x, y, 1))"),
        ],
        [
            Case(["torch.randn(8)", PICKS], "o.sub(x, o.index_select(x, y, 0))"),
            Case(["torch.randn(36).as_strided((4, 8), (9, 1))", PICKS], "o.sub(x, o.index_select(x, y, 1))"),
            Case([GRID, PICKS], "o.sub(x, o.index_select(o.abs(x), y, 1))"),
            Case([GRID, PICKS], "o.abs(x), o.index_select(x, y, 1)"),
            Case([GRID, PICKS], "o.sum(o.sub(x, o.index_select(x, y, 1)), [1])"),
            Case([GRID, PLACES], "o.sub(x, o.gather(x, y, 1))"),
            Case(["torch.randn(8, 8)", PICKS], "o.sub(o.permute(x, [1, 0]), o.index_select(x, y, 1))"),
        ],
    ),
    "update of a transposed input": Cause(
        "version-target-order",
        Case([TRANSPOSED, "torch.randn(8)"], "(o.add(x, o.broadcast(y, [True, False])), x)"),
        Case([TRANSPOSED, "torch.randn(1, 8)"], "(o.add(x, y), x)"),
        [
            Case([TRANSPOSED], "(o.abs(x), x), o.sum(x, [0], True)"),
            Case([TRANSPOSED, "torch.randn(4, 4)"], "(o.add(x, o.cat([y, y], 1)), x)"),
            Case(
                ["torch.randn(32).as_strided((4, 1, 8), (1, 1, 4))", "torch.randn(4, 3, 8)"],
                "(o.abs(x), x), o.add(x, y)",
            ),
        ],
        [
            Case([TRANSPOSED], "(o.set(o.segment_set(o.abs(x))), x)"),
            Case([TRANSPOSED, VECTOR], "(o.abs(x), x), o.abs(o.broadcast(y, [True, False]))"),
            Case([GRID, "torch.randn(8)"], "(o.add(x, o.broadcast(y, [True, False])), x)"),
        ],
    ),
    "pad after a strided input": Cause(
        "version-strided-pad",
        Case([STRIDED], "o.pad(o.abs(x), [1, 1])"),
        Case([STRIDED], "o.pad(o.segment_set(o.abs(x)), [1, 1])"),
        [Case([STRIDED], "o.pad(o.slice(x, [0, 0], [2, 3]), [0, 1])", True)],
        [
            Case([STRIDED], "o.abs(o.pad(x, [1, 1]))"),
            Case([STRIDED], "o.pad(o.abs(x), [2, 2])"),
            Case([STRIDED], "o.pad(o.broadcast(x, [False, False, True]), [0, 1])"),
            Case([STRIDED], "o.pad(o.abs(x), [1, 2])"),
            Case([STRIDED, "torch.randn(4, 2)"], "o.cat([o.abs(x), y], 1)"),
        ],
    ),
    "cat that meets a resize": Cause(
        "version-resize-cycle",
        Case([GRID], f"c = o.cat([x, x], 0); {STACK}"),
        Case([GRID], f"c = o.segment_set(o.cat([x, x], 0)); {STACK}"),
        [
            Case([GRID], "s = o.slice(x, [0, 4], [4, 8]); o.add(x, o.cat([s, s], 1))"),
            Case([GRID], TWICE + "o.add(x, o.slice(c, [0, 4], [4, 12]))"),
        ],
        [
            Case([GRID], TWICE + "o.add(x, o.slice(c, [0, 0], [4, 8]))"),
            Case([GRID], TWICE + "o.add(c, o.pad(x, [8, 0]))"),
            Case([GRID], TWICE + "o.add(c, o.cat([x, o.neg(x)], 1))"),
        ],
    ),
    "reduction that another kernel reads": Cause(
        "version-lost-expansion",
        Case([COLUMNS, "torch.randn(8)"], "s = o.sum(x, [0]); s, o.add(s, y)", True),
        Case([COLUMNS, "torch.randn(8)"], "s = o.set(o.sum(x, [0])); s, o.add(s, y)", True),
        [
            Case([COLUMNS], "s = o.sum(x, [0]); s, o.welford(s, [0])[1]", True),
            Case([COLUMNS], "o.pad(o.sum(x, [0]), [1, 1])", True),
            Case(["torch.randn(4, 1, 3).expand(4, 8, 3)"], "s = o.sum(x, [0]); s, o.sum(s, [1])"),
        ],
        [Case([COLUMNS], "s = o.sum(x, [0]); s, o.abs(s)"), Case([COLUMNS], "s = o.sum(x, [0]); s, o.max(s, [0])")],
    ),
    "squeeze, stride order and broadcast": Cause(
        "version-kept-expansion",
        Case([ROWS], "o.broadcast(o.stride_order(o.squeeze(x, [0], True), [0]), [True, False])"),
        Case([ROWS], "o.broadcast(o.segment_set(o.stride_order(o.squeeze(x, [0], True), [0])), [True, False])"),
        [],
        [Case([ROWS], "o.abs(o.broadcast(o.squeeze(x, [0], True), [True, False]))")],
    ),
    "short sum in a normalization": Cause(
        "version-repeated-sum",
        Case([GRID], f"o.sub(x, o.sum({HALF}, [1], True))"),
        Case([GRID], f"o.sub(x, o.sum(o.segment_set({HALF}), [1], True))"),
        [
            Case([GRID], "o.sub(x, o.max(x, [1], True)), o.sum(o.slice(x, [0, 4], [4, 8]), [1])"),
            Case([PAIR, PAIR], "o.sum(x, [0], True), o.welford(o.cat([x, y], 0), [0])[1]"),
        ],
        [
            Case([GRID], f"o.sum(x, [1], True), o.sum({HALF}, [1])"),
            Case([GRID], f"o.sub(x, o.max({HALF}, [1], True))"),
            Case([GRID], "o.sub(x, o.sum(o.slice(x, [0, 1], [4, 5]), [1], True))"),
            Case([GRID], f"h = {HALF}; o.sub(h, o.sum(h, [1], True))"),
        ],
    ),
}
ONLY_ON_A_GPU = {
    "argsort": Cause(
        "version-argsort-expansion",
        Case([COLUMNS], "o.argsort(o.abs(x), 1, False, True)"),
        Case([COLUMNS], f"o.argsort({FILLED}, 1, False, True)"),
        [Case([VECTOR], "o.argsort(o.broadcast_in_dim(x, [3, 4], [1]), 0, True, True)")],
        [Case([GRID], "o.argsort(x, 1, False, True)")],
    ),
    "topk": Cause(
        "version-topk-expansion",
        Case([COLUMNS], f"o.topk(o.abs(x), {TWO}, 1, True, True)[0]"),
        Case([COLUMNS], f"o.topk({FILLED}, {TWO}, 1, True, True)[0]"),
        [],
        [Case([GRID], f"o.topk(x, {TWO}, 1, True, True)[0]")],
    ),
    "negation": Cause(
        "version-lost-negation",
        Case([COUNTS], "o.min(o.neg(x), [1])"),
        Case([COUNTS], "o.neg(o.max(x, [1]))"),
        [
            Case([COUNTS], "o.max(o.sub(0, x), [1])"),
            Case([COUNTS], "o.min(o.mul(x, -1), [1])"),
            Case([COUNTS] * 3, "o.minimum(o.minimum(o.neg(x), y), z)"),
        ],
        [
            Case([GRID], "o.min(o.neg(x), [1])"),
            Case([COUNTS], "o.min(o.sub(5, x), [1])"),
            Case([COUNTS] * 3, "o.minimum(o.minimum(x, y), o.neg(z))"),
            Case([COUNTS] * 3, "o.maximum(o.minimum(o.neg(x), y), z)"),
        ],
    ),
}
EVERY = CAUSES | ONLY_ON_A_GPU


def fusion_of(case):
    *statements, outputs = case.outputs.split("; ")
    names = ", ".join("xyz"[: len(case.inputs)])
    lines = [
        "torch.set_default_device('cuda')",
        f"inputs = [{', '.join(case.inputs)}]",
        f"{names}, = [fd.from_pytorch(tensor, static_sizes={not case.is_symbolic}) for tensor in inputs]",
        "o = fd.ops",
        *statements,
        f"for value in [{outputs}]:",
        "    fd.add_output(*(value if isinstance(value, tuple) else [value]))",
        "fd.execute(inputs)",
    ]
    return one("\n".join(lines))


def warned(fusion, release=NEWEST_TRIED):
    return {found.code for found in fuseir.check(fusion, nvfuser=release) if found.code.startswith("version-")}


def judged(causes):
    """Each case, with the warnings that it is to get."""
    return [
        pytest.param(case, codes, id=f"{name}: {case.outputs}")
        for name, (code, smallest, workaround, wrong, right) in causes.items()
        for cases, codes in (([smallest, *wrong], {code}), ([workaround, *right], set()))
        for case in cases
    ]


def outcome_of(case, **options):
    return real.attempt(real.value_runner(), fusion_of(case), compare=True, **options)


@pytest.mark.parametrize(("case", "codes"), judged(EVERY))
def test_check_names_the_cause_in_a_script_and_in_its_ir(case, codes):
    fusion = fusion_of(case)
    assert warned(fusion) == codes
    # IR shows no update. Nor does it show the sizes and the strides on which some cases turn.
    needs_inputs = (case.is_symbolic and not codes) or "as_strided" in case.inputs[0]
    if not needs_inputs and not any(output.into for output in fusion.outputs):
        assert warned(one(fuseir.emit(fusion, format="ir"))) == codes


@pytest.mark.gpu
@pytest.mark.parametrize("size", ["-1", "o.size(p, 0)"])
def test_an_expand_that_takes_the_size_from_its_operand_is_right_and_stays_so_when_emitted(size):
    case = Case([VECTOR], f"p = {PART}; o.broadcast_in_dim(p, [5, {size}], [1])", True)
    assert not warned(fusion_of(case)) and not warned(one(fuseir.emit(fusion_of(case))))
    assert outcome_of(case).kind == "ok"


@pytest.mark.gpu
def test_a_count_may_be_as_narrow_as_its_kernels_index():
    assert outcome_of(Case([GRID], "o.welford(x, [1])[2]")).kind == "ok"


def test_a_warning_of_an_input_gives_its_line():
    fusion = fusion_of(CAUSES["update of a transposed input"].smallest)
    (found,) = fuseir.check(fusion, nvfuser="0.2.36")
    assert (found.values, found.line) == ((fusion.inputs[0].name,), 3)


@pytest.mark.gpu
@pytest.mark.parametrize(("case", "codes"), judged(CAUSES))
def test_nvfuser_gets_just_those_wrong(case, codes):
    assert outcome_of(case).kind == ("mismatch" if codes else "ok")


@pytest.mark.gpu
@pytest.mark.parametrize("name", ONLY_ON_A_GPU)
def test_a_workaround_is_right(name):
    assert outcome_of(ONLY_ON_A_GPU[name].workaround).kind == "ok"


@pytest.mark.gpu
@pytest.mark.parametrize("name", ONLY_ON_A_GPU)
def test_a_gpu_gets_the_smallest_form_wrong(name):
    real.require_gpu("the CPU device runs PTX, so it shows no fault of the assembler, and a sort needs CUDA's headers")
    outcome = outcome_of(ONLY_ON_A_GPU[name].smallest)
    if name == "negation" and not any(model in outcome.device for model in ("H100", "H200")):
        pytest.skip("the fault is in the code for Hopper")
    assert outcome.kind == "mismatch"


@pytest.mark.release
@pytest.mark.parametrize("name", list(CAUSES)[:3])
def test_an_older_release_gets_just_those_wrong_that_it_is_warned_of(name):
    release, fusion = real.release("0.2.23.dev20241201"), fusion_of(CAUSES[name].smallest)
    outcome = real.attempt(real.runner(release, choose_device("cpu")), fusion, compare=True)
    assert (outcome.kind == "mismatch") == bool(warned(fusion, release.name))
