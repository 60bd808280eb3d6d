"""The input guard: as a command, inside `run`, and on live tensors."""

import json

import pytest
import torch

from fuseir.check.guard import guard
from fuseir.diagnostics import FuseirError
from fuseir.read import read_text

SCRIPT = """\
import torch
from nvfuser import FusionDefinition, DataType

with FusionDefinition() as fd:
    T0 = fd.define_tensor(shape=[-1, 4], contiguity=[True, True], dtype=DataType.Float)
    T1 = fd.define_tensor(shape=[-1, 1], contiguity=[True, None], dtype=DataType.Float)
    T2 = fd.define_tensor(shape=[3, 4], contiguity=[None, True], dtype=DataType.Half)
    T3 = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float, stride_order=[0, 1])
    S4 = fd.define_scalar(None, dtype=DataType.Int)
    fd.add_output(fd.ops.add(T0, T1))
    fd.add_output(fd.ops.neg(T2))
    fd.add_output(fd.ops.mul(T3, S4))
"""
TYPE = "Float(2, 3, strides=[3, 1], requires_grad=1, device=cuda:0)"


def tensor(shape, stride, dtype="float32", **more):
    return {"shape": shape, "stride": stride, "dtype": dtype, "device": "cuda", **more}


FITTING = [tensor([5, 4], [4, 1]), tensor([5, 1], [1, 7]), tensor([3, 4], [0, 1], "float16"), tensor([2, 6], [1, 2])]
FITTING.append({"scalar": "3"})


@pytest.fixture
def saved(tmp_path):
    def save(entries, changes=None):
        path = tmp_path / "inputs.json"
        path.write_text(json.dumps({"inputs": [(changes or {}).get(at, one) for at, one in enumerate(entries)]}))
        return path

    return save


def codes(ran):
    found = [one["code"] for one in json.loads(ran.out)["diagnostics"] if one["severity"] != "note"]
    assert ran.code == (1 if found else 0)
    return sorted({code.removeprefix("guard-") for code in found})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({0: tensor([1, 4], [99, 1]), 1: tensor([1, 1], [5, 5])}, []),
        ({0: tensor([0, 4], [9, 2]), 1: tensor([0, 1], [1, 1])}, []),
        ({0: tensor([20], [1])}, ["rank"]),
        ({0: tensor([5, 4], [4, 1], "float64")}, ["dtype"]),
        ({0: tensor([5, 4], [4, 1], device="cpu")}, ["device"]),
        ({0: tensor([5, 4], [4, 1], device="cuda:0"), 1: tensor([5, 1], [1, 1], device="cuda:1")}, ["device"]),
        ({0: tensor([5, 3], [3, 1])}, ["size"]),
        ({1: tensor([6, 1], [1, 1])}, ["size-agreement"]),
        ({1: tensor([5, 4], [1, 0])}, ["broadcast"]),
        ({2: tensor([3, 4], [4, 1], "float16")}, ["expanded"]),
        ({0: tensor([5, 4], [8, 1])}, ["contiguity"]),
        ({0: tensor([5, 4], [0, 1])}, ["contiguity"]),
        ({3: tensor([2, 6], [6, 1])}, ["contiguity", "stride-order"]),
        ({4: {"scalar": "2.5"}}, ["dtype"]),
        ({4: tensor([], [])}, ["kind"]),
        ({0: tensor([5], [1], "int64", device="cpu"), 2: {"scalar": "1"}}, ["device", "dtype", "kind", "rank"]),
    ],
)
def test_it_names_every_mismatch(fuseir, saved, changes, expected):
    assert codes(fuseir("guard", "--json", "--inputs", saved(FITTING, changes), stdin=SCRIPT)) == expected


def test_a_wrong_count_hides_nothing_else(fuseir, saved):
    path = saved(FITTING[:2], {1: tensor([6, 1], [1, 1])})
    assert codes(fuseir("guard", "--json", "--inputs", path, stdin=SCRIPT)) == ["count", "size-agreement"]
    said = fuseir("guard", "--inputs", path, stdin=SCRIPT).err
    assert "input 0 (T0) has size 5 on axis 0" in said and "input 1 (T1) has size 6 on axis 0" in said


def test_a_dump_binds_shared_extents_and_says_what_it_cannot_check(fuseir, saved):
    x, y = "T0_g_float[iS0{i0}, iS1{i0}]", "T1_g_float[iS2{i0}, iS3{i0}]"
    dump = f"Inputs:\n  {x}\nOutputs:\n  {y}\n\n%kernel_math {{\n{y}\n   = -{x};\n}}\n"
    fitting = fuseir("guard", "--inputs", saved([tensor([3, 3], [1, 3])]), stdin=dump)
    assert fitting.code == 0 and "contiguity and stride order are not checked" in fitting.err
    assert codes(fuseir("guard", "--json", "--inputs", saved([tensor([3, 4], [4, 1])]), stdin=dump)) == [
        "size-agreement"
    ]


def test_an_updated_input_must_be_contiguous_or_have_a_stride_order(fuseir, saved):
    loose = SCRIPT.replace("[-1, 4], contiguity=[True, True]", "[-1, 4], contiguity=[False, False]")
    path = saved(FITTING, {0: tensor([5, 4], [1, 5])})
    assert codes(fuseir("guard", "--json", "--inputs", path, stdin=loose)) == []
    updating = loose.replace("add(T0, T1))", "add(T0, T1), T0)")
    assert codes(fuseir("guard", "--json", "--inputs", path, stdin=updating)) == ["strided-target"]
    ordered = updating.replace("[False, False]", "[False, False], stride_order=[0, 1]")
    assert codes(fuseir("guard", "--json", "--inputs", path, stdin=ordered)) == []
    with_inputs = fuseir("emit", "--inputs", path, stdin=updating).out
    assert codes(fuseir("check", "--json", stdin=with_inputs)) == ["strided-target"]


@pytest.mark.parametrize(
    ("wanted", "flag", "options", "fits"),
    [(1, True, [], True), (1, True, ["--no-grad"], False), (0, True, ["--no-grad"], True), (0, True, [], False)],
)
def test_requires_grad_is_the_flag_and_grad_mode_together(fuseir, saved, wanted, flag, options, fits):
    path = saved([tensor([2, 3], [3, 1], requires_grad=flag)])
    ran = fuseir("guard", "--json", "--inputs", path, "--expect", TYPE.replace("grad=1", f"grad={wanted}"), *options)
    assert codes(ran) == ([] if fits else ["requires-grad"])


def test_types_may_be_the_file(fuseir, saved, tmp_path):
    node = f"%ok : bool = prim::CudaFusionGuard[types=[{TYPE}, Long(*, SS(-2), SS(-2)), float]](%a, %b, %c)"
    (tmp_path / "types.txt").write_text(node)
    given = [tensor([2, 3], [1, 2], device="cuda:1"), tensor([9, 2, 3], None, "int64"), {"scalar": "1"}]
    expected = ["contiguity", "device", "requires-grad", "size-agreement", "stride-order"]
    assert codes(fuseir("guard", tmp_path / "types.txt", "--json", "--inputs", saved(given))) == expected
    assert codes(fuseir("guard", "--json", "--inputs", saved(given), stdin=node)) == expected


@pytest.mark.parametrize(
    "text", ["", "Flaot(2)", "Float(2, strides=[1, 1])", "Float(two)", "Float(2, pinned=1)", "Float(2"]
)
def test_a_bad_type_is_an_error(text):
    with pytest.raises(FuseirError, match="cannot read the type"):
        guard(text, [])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_live_tensors_fit_the_types_that_torchscript_prints_for_them():
    inputs = [
        torch.ones(2, 3, requires_grad=True),
        torch.ones(4, 5).t().long(),
        torch.tensor(True),
        torch.ones(3).expand(2, 3),
    ]
    types = [str(torch._C.TensorType.create_from_tensor(x)) for x in inputs]
    graph = torch.jit.trace(lambda *xs: tuple(x + 1 for x in xs), tuple(inputs)).graph
    printed = str(graph).partition("graph(")[2].partition("):\n")[0]
    assert "strides=" in printed and guard(printed, inputs) == [] == guard(types, inputs)
    with torch.no_grad():
        assert [found.code for found in guard(printed, inputs)] == ["guard-requires-grad"]
        assert guard(printed, inputs, grad_enabled=True) == []


def test_live_tensors_against_a_fusion():
    (fusion,) = read_text(SCRIPT)
    inputs = [torch.ones(5, 4), torch.ones(5, 1), torch.ones(4).half().expand(3, 4), torch.ones(6, 2).t(), 3]
    found = guard(fusion, inputs)
    assert [(one.code, one.values) for one in found] == [("guard-device", (f"T{at}",)) for at in range(4)]


def test_saved_tensors_may_be_on_the_cpu(fuseir, tmp_path):
    inputs = [torch.ones(5, 4), torch.ones(5, 1), torch.ones(4).half().expand(3, 4), torch.ones(6, 2).t(), 3]
    torch.save(inputs, tmp_path / "inputs.pt")
    assert fuseir("guard", "--inputs", tmp_path / "inputs.pt", stdin=SCRIPT).code == 0
    ran = fuseir("run", "--inputs", tmp_path / "inputs.pt", stdin=SCRIPT)
    assert ran.code == 0 and "warning" not in ran.err


def test_run_stops_with_every_mismatch(fuseir, saved):
    path = saved(FITTING, {0: tensor([5, 4], [4, 1], "float64"), 1: tensor([6, 1], [1, 1])})
    ran = fuseir("run", "--inputs", path, stdin=SCRIPT)
    assert ran.code == 2 and "[guard-dtype]" in ran.err and "[guard-size-agreement]" in ran.err


def test_wrong_strides_stop_nvfuser_but_not_torch(fuseir, saved):
    path = saved(FITTING, {0: tensor([5, 4], [8, 1])})
    on_torch = fuseir("run", "--inputs", path, stdin=SCRIPT)
    assert on_torch.code == 0 and "warning: input 0 (T0) is not contiguous" in on_torch.err
    compiled = fuseir("run", "--on", "compile", "--inputs", path, stdin=SCRIPT)
    assert compiled.code == 2 and "error: input 0 (T0) is not contiguous" in compiled.err
