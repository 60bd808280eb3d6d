"""Hoisted fusions under real nvFuser: their segments, and their values."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import real
from random_fusions import random_fusion
from test_pad_hoist import GOLDEN, case_name, fusion_in, fusion_of

from fuseir.analysis.reference.compare import first_difference, tolerance_for
from fuseir.analysis.reference.inputs import make_inputs
from fuseir.analysis.reference.interpreter import evaluate
from fuseir.analysis.reference.verify import input_sets, signed_outputs
from fuseir.analysis.sizes import sized
from fuseir.probe.devices import choose_device
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.devices.device import environment
from fuseir.rewrite.driver import rewrite
from fuseir.workflows.select.facts import with_shapes

ROOT = Path(__file__).parents[2]
HOISTING = [path for path in GOLDEN if not path.name.startswith("stays_")]
_NEG_RELU = "y = fd.ops.cat([fd.ops.neg(a), fd.ops.relu(b)], -1)"
SEGMENTED = {
    "sum": (_NEG_RELU, "fd.add_output(fd.ops.sum(y, [1]))"),
    "norm": (_NEG_RELU, "fd.add_output(fd.ops.mul(y, fd.ops.rsqrt(fd.ops.sum(fd.ops.mul(y, y), [1], True))))"),
    "exp": ("fd.add_output(fd.ops.sum(fd.ops.cat([fd.ops.exp(a), fd.ops.sigmoid(b)], -1), [1]))",),
}


def hoisted(fusion):
    return rewrite(fusion, ["pad-hoist"]).fusion


@pytest.fixture(scope="module")
def compiler():
    return real.runner(real.release(), CompileOnly())


@pytest.mark.release
@pytest.mark.parametrize("case", SEGMENTED)
def test_three_segments_become_one(compiler, case):
    inputs = [f"{x} = fd.ops.cast(fd.define_tensor([-1, -1], True, DataType.BFloat16), DataType.Float)" for x in "ab"]
    before = fusion_of(*inputs, *SEGMENTED[case])
    before = with_shapes(before, [f"{value.name}=32768,2048" for value in before.inputs])
    outcomes = [real.attempt(compiler, fusion) for fusion in (before, hoisted(before))]
    assert [(outcome.kind, len(outcome.segments)) for outcome in outcomes] == [("ok", 3), ("ok", 1)]


@pytest.mark.release
@pytest.mark.parametrize(("release", "api"), [(real.NEWEST, "direct"), (real.OLD, "legacy")])
def test_hoisted_scripts_compile(release, api):
    cases = (
        "unary",
        "casts",
        "float8_input",
        "booleans",
        "complex",
        "fills",
        "broadcast_on_other_axis",
        "negative_widths",
    )
    runner = real.runner(real.release(release), CompileOnly())
    for path in (path for path in HOISTING if case_name(path) in cases):
        tried = real.attempt(runner, hoisted(fusion_in(path)), api)
        assert (tried.kind, tried.api) == ("ok", api), (path.name, tried.message)


@pytest.mark.release
def test_verify_shows_the_segments(fuseir):
    ran = fuseir("rewrite", ROOT / "corpora/cat_sum.py", "--pad-hoist", "--verify", "--nvfuser", real.release().name)
    assert ran.code == 0
    assert "3 segments (" in ran.err and ") before, 1 segment (reduction) after" in ran.err


_COMPARE = """
import runpy, torch
model, hoisted = (runpy.run_path(name, run_name="__main__") for name in ("model.py", "hoisted.py"))
assert type(model["fd"]) is type(hoisted["fd"]), "the two scripts use different APIs"
want, got = (script["fd"].execute(model["inputs"]) for script in (model, hoisted))
for a, b in zip(*(result[0] if isinstance(result, tuple) else result for result in (got, want)), strict=True):
    print(type(model["fd"]).__module__, "largest difference", (a.double() - b.double()).abs().max().item())
    torch.testing.assert_close(a, b, **TOLERANCE)
"""


@pytest.mark.gpu
@pytest.mark.parametrize("api", ["direct", "legacy"])
@pytest.mark.parametrize(
    "model", ["cat_relu", "cat_sum", "cat_norm", "cat_exp", "cat_nested", "cat_three", "rotate_half"]
)
def test_the_main_job(tmp_path, model, api):
    # A model takes the legacy API wherever there is one.
    release = next((one for one in real.value_releases()[::-1] if one.api("legacy") == api), None)
    if release is None:
        pytest.skip(f"needs a Python whose nvFuser uses the {api} API by default")
    variables = {**environment(release, choose_device(real.on())), "TMPDIR": str(tmp_path)}
    source = (ROOT / f"corpora/{model}.py").read_text()
    (tmp_path / "model.py").write_text(source)
    dumping = {**variables, "NVFUSER_DUMP": "segmented_fusion"}
    with subprocess.Popen([release.python, "model.py"], cwd=tmp_path, env=dumping, stdout=subprocess.PIPE) as dump:
        command = [sys.executable, "-m", "fuseir", "rewrite", "--pad-hoist", "--api", api]
        script = subprocess.run(command, cwd=ROOT, stdin=dump.stdout, stdout=subprocess.PIPE, text=True, check=True)
    assert dump.returncode == 0
    assert "fd.ops.pad(" in script.stdout and "fd.ops.cat(" not in script.stdout
    (tmp_path / "hoisted.py").write_text(script.stdout)
    # One kernel adds in another order than three do.
    tolerance = {"rtol": 1e-5, "atol": 1e-5} if "fd.ops.sum(" in source else {"rtol": 0, "atol": 0}
    program = _COMPARE.replace("TOLERANCE", repr(tolerance))
    subprocess.run([release.python, "-c", program], cwd=tmp_path, env=variables, check=True)


def change_of_values(runner, before, tolerance):
    """How hoisting changes what nvFuser computes, with -0.0, NaN and infinities among the inputs.

    nvFuser's own cat of floats loses the sign of a zero, so the hoisted fusion may side with torch against it.
    """
    inputs = dict(input_sets(make_inputs(sized(before).sizes.examples), ""))["NaN and infinities"]
    after = hoisted(before)
    want, got = (real.attempt(runner, fusion, tensors=inputs, keep=("results",)) for fusion in (before, after))
    if want.kind != "ok":
        return "not comparable"
    if got.kind != "ok":
        return got.message or got.kind
    results, signed = real.results_of(got), signed_outputs(before, after)
    return first_difference(before, results, real.results_of(want), tolerance, signed) and first_difference(
        before, results, evaluate(before, inputs), tolerance_for(before), signed
    )


@pytest.mark.gpu
@pytest.mark.parametrize("part", range(4))
def test_each_rule_keeps_the_values(part):
    runner = real.value_runner()
    changes = {
        case_name(path): change_of_values(runner, fusion_in(path), 1e-6 * ("fd.ops.sum(" in path.read_text()))
        for path in HOISTING[part::4]
    }
    assert changes == dict.fromkeys(changes)


@pytest.mark.gpu
@pytest.mark.parametrize("part", range(8))
def test_random_fusions_keep_their_values(part):
    fusions = {seed: random_fusion(seed) for seed in range(part, int(os.environ.get("FUSEIR_TEST_CASES", "80")), 8)}
    runner = real.value_runner()
    changes = {
        seed: change_of_values(runner, fusion, tolerance_for(fusion))
        for seed, fusion in fusions.items()
        if hoisted(fusion) is not fusion
    }
    print(changes)
    assert None in changes.values()
    assert {seed: change for seed, change in changes.items() if change not in (None, "not comparable")} == {}
