"""A repro runs in its own release, on its own GPU and with all its calls, and a wrong shape is no `ok`."""

import json
import shutil
from pathlib import Path

import pytest
import real
from repros import LOST_EXPANSION, NEG, PRODUCT, TWELVE, call, repro

from fuseir.analysis.replay import OutputType, output_types
from fuseir.analysis.sizes import sized
from fuseir.diagnostics import FuseirError
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.job import Job
from fuseir.probe.journal import digest
from fuseir.probe.outcome import Outcome
from fuseir.probe.verdict import judged
from fuseir.read import read_text
from fuseir.releases.catalog import bundled_builds
from fuseir.releases.index import Catalog
from fuseir.workflows import replay
from fuseir.workflows.options import Listener, Probing

OLD_LABEL = "0.2.22+gitc14d418"
A100 = "NVIDIA A100-SXM4-80GB"
NO_ATEN = '_disable_options=["matmul_expr_eval"]'


class Heard(Listener):
    def __init__(self):
        self.said = []

    def say(self, diagnostics, source=None):
        self.said += [(found.severity, found.code) for found in diagnostics]


@pytest.fixture
def filed(monkeypatch):
    """Completes options from a header. The bundled table is the index, and every build counts as installed."""
    monkeypatch.setattr("fuseir.releases.index.load_catalog", lambda: Catalog(list(bundled_builds())))
    monkeypatch.setattr("fuseir.probe.service.obtain", lambda build, notify: None)
    monkeypatch.setattr(replay, "_own_release", lambda: None)

    def complete(probing=None, **header):
        fusion = read_text(repro(NEG))[0]._replace(**header)
        return replay.as_filed(probing or Probing(), fusion, "repro.py", heard := Heard()), heard.said

    return complete


@pytest.mark.parametrize(
    ("release", "used", "said"),
    [
        ("0.2.23+gitc154e90", "0.2.23.dev20241201", ("note", "as-filed")),
        ("0.2.23+gitc154e90123abc", "0.2.23.dev20241201", ("note", "as-filed")),
        ("0.2.23+git0123456", "0.2.23.dev20241215", ("warning", "other-build")),
        ("0.2.23", "0.2.23.dev20241215", ("warning", "other-build")),
        ("0.2.23a0+local", "0.2.23.dev20241215", ("warning", "other-build")),
        ("0.2.10+git0123456", "0.2.9.dev20240808", ("warning", "other-build")),
        ("0.0.9", "0.1.1.dev20231028", ("warning", "other-build")),
        ("9.0.0", real.NEWEST, ("warning", "other-build")),
        ("/bin/sh", None, ("warning", "other-build")),
    ],
)
def test_the_release_is_the_headers_or_the_nearest_with_a_warning(filed, release, used, said):
    probing, heard = filed(release=release)
    assert (probing.nvfuser, heard) == (used, [said])


@pytest.mark.parametrize(
    ("gpu", "used", "code"),
    [(A100, "A100", "as-filed"), ("NVIDIA H100 PCIe", "H100", "other-gpu"), ("Tesla V100", "H100", "other-gpu")],
)
def test_the_gpu_is_the_headers_or_the_nearest_with_a_warning(filed, gpu, used, code):
    probing, heard = filed(gpu=gpu)
    assert (probing.gpu, [code for _, code in heard]) == (used, [code])


@pytest.mark.parametrize("named", [Probing(gpu="L40S", nvfuser="latest"), Probing(on="gpu", nvfuser="latest")])
def test_what_the_user_names_wins(filed, named):
    assert filed(named, release=OLD_LABEL, gpu=A100) == (named, [])


def test_a_release_that_cannot_be_installed_gives_way_to_the_nearest_at_hand(filed, monkeypatch):
    def refuse(build, notify):
        raise FuseirError("install-failed", "there is no network")

    monkeypatch.setattr("fuseir.probe.service.obtain", refuse)
    at_hand = [build for build in bundled_builds() if build.version in ("0.2.6", "0.2.25", "0.2.36")]
    monkeypatch.setattr(replay, "installed_builds", lambda: at_hand)
    probing, heard = filed(release=OLD_LABEL)
    assert (probing.nvfuser, heard) == ("0.2.25.dev20250201", [("warning", "other-build")])
    at_hand.clear()
    with pytest.raises(FuseirError, match=r"no network\. --nvfuser names another"):
        filed(release=OLD_LABEL)


@pytest.mark.parametrize(
    ("outputs", "difference"),
    [
        ([((2, 9), "float32")], ""),
        ([((3, 9), "float32")], "output T1 is torch.float32 [3, 9], not torch.float32 [2, ?]"),
        ([((2,), "float32")], "output T1 is torch.float32 [2], not torch.float32 [2, ?]"),
        ([((2, 9), "float16")], "output T1 is torch.float16 [2, 9], not torch.float32 [2, ?]"),
        ([], "there are 0 outputs, not 1"),
    ],
)
def test_each_calls_outputs_are_judged(outputs, difference):
    job = Job("a", CompileOnly(), types=(None, (OutputType("T1", (2, None), "float32"),)))
    found = judged(job, Outcome("ok", later_outputs=(tuple(outputs),)))
    assert (found.kind, found.message, found.call) == (("mismatch", difference, 1) if difference else ("ok", "", 0))


def test_a_scatter_has_the_shape_of_its_target_whatever_its_dump_lists():
    result = "T2_g_float[iS2{4}]"
    tensors = "T0_g_float[iS0{9}]", "T1_g_int64_t[iS1{4}]", "T3_g_float[iS3{4}]"
    statement = "{}\n   = scatter(in = {}, dim = 0, src = {}, idx = {} )".format(
        result, *(tensors[at] for at in (0, 2, 1))
    )
    dump = "\n".join(["Inputs:", *tensors, "Outputs:", result, "", "%kernel_math {", statement, "}", ""])
    assert output_types(sized(read_text(dump)[0])) == (OutputType("T2", (9,), "float32"),)


def test_torch_evaluates_every_call(fuseir):
    ran = fuseir("run", stdin=repro(TWELVE, call(3, 4), call(6, 2)))
    assert (ran.code, "2 calls all evaluate" in ran.err) == (0, True)
    ran = fuseir("run", stdin=repro(TWELVE, call(3, 4), call(6, 2), call(7, 2)))
    assert ran.code == 2
    assert ":8: error: call 3 of 3 does not fit the fusion" in ran.err and "14" in ran.err
    ran = fuseir("run", "--shape", "T0=1,12", stdin=repro(TWELVE, call(3, 4), call(7, 2)))
    assert (ran.code, "[calls-replaced]" in ran.err) == (0, True)


@pytest.mark.parametrize("command", ["run", "emit", "guard"])
def test_a_misspelt_key_of_the_inputs_is_named(fuseir, tmp_path, command):
    (inputs := tmp_path / "inputs.json").write_text('[{"shape": [2, 3], "Stride": [1, 2], "offset": 1}]')
    ran = fuseir(command, "-", "--inputs", inputs, stdin=repro(NEG))
    assert "warning: ignored 'Stride' in input 0 (is it `stride`?) and 'offset' in input 0." in ran.err


def outcome(fuseir, script, *flags):
    ran = fuseir("run", "--json", *flags, stdin=script)
    return json.loads(ran.out), ran


@pytest.mark.release
def test_the_header_decides_where_it_runs(fuseir):
    real.release(real.OLD)
    script = repro(NEG, call(2, 3), module="nvfuser", release=OLD_LABEL, gpu=A100)
    found, _ = outcome(fuseir, script, "--on", "compile")
    assert (found["outcome"], found["nvfuser"], found["device"]) == ("ok", real.OLD, "compile-only A100")
    assert (found["shapes_compared"], found["compared"]) == (True, False)
    ran = fuseir("rewrite", "--remove-sets", "--on", "compile", "--gpu", "L40S", stdin=script)
    assert f"nvFuser {real.OLD} on compile-only L40S" in ran.err


@pytest.mark.release
@pytest.mark.parametrize(("later", "word"), [(call(7, 2), "14"), (call(6, 2, dtype="float64"), "ouble")])
def test_a_later_call_fails_as_it_does_in_the_file(fuseir, later, word):
    script = repro(TWELVE, call(3, 4), call(3, 4), later)
    found, ran = outcome(fuseir, script, "--nvfuser", real.release().name)
    assert (ran.code, found["outcome"], word in found["message"]) == (1, "error", True)
    assert ":8: note: the failure is in call 3 of 3" in ran.err and "[call-misfit]" in ran.err


@pytest.mark.release
@pytest.mark.parametrize("name", [real.OLD, "0.2.23.dev20241201", real.NEWEST])
def test_options_reach_every_release_on_any_device(fuseir, name):
    script = repro(PRODUCT, call(64, 64, dtype="float16", device="cuda:3", more=f"device=3, {NO_ATEN}"))
    found, ran = outcome(fuseir, script, "--nvfuser", real.release(name).name)
    assert "Can not find a scheduler" in found["signature"]
    assert ("[options-moved]" in ran.err, "[other-device]" in ran.err) == (name == real.OLD, True)


@pytest.mark.release
def test_what_a_release_cannot_replay_is_no_verdict(fuseir):
    found, ran = outcome(fuseir, repro(NEG, call(2, 3, more="_enable_options=['no_such']")), "--nvfuser", real.NEWEST)
    assert (ran.code, found["outcome"], "no_such" in found["message"]) == (2, "unavailable", True)
    manual = repro(NEG, call(2, 3, method="manual_execute"))
    ran = fuseir("run", "--nvfuser", real.release(real.OLD).name, stdin=manual)
    assert (ran.code, "`manual_execute` needs the direct API" in ran.err) == (2, True)
    found, _ = outcome(fuseir, manual, "--nvfuser", real.release().name)
    assert (found["outcome"], found["segments"], found["outputs"][0]["shape"]) == ("ok", [], [2, 3])


@pytest.mark.release
@pytest.mark.parametrize("command", ["run", "reduce"])
def test_a_call_that_only_the_other_api_takes_is_not_repaired(fuseir, command):
    script = repro(NEG.replace("fd.ops.neg(x)", "fd.ops.add(x, 1.0)"), call(2, 3), module="nvfuser")
    ran = fuseir(command, "--nvfuser", real.release(real.OLD).name, stdin=script)
    assert (ran.code, "[bad-call]" in ran.err) == (2, True)


def test_packed_fp4_is_expected_as_torch_holds_it():
    body = NEG.replace("fd.ops.neg(x)", "fd.ops.cast(x, DataType.Float4_e2m1fn)")
    (found,) = output_types(sized(read_text(repro(body, call(4, 32)))[0]))
    assert (found.shape, found.dtype) == ((4, 16), "float4_e2m1fn_x2")


@pytest.mark.release
def test_a_wrong_shape_is_a_mismatch_with_no_gpu(fuseir):
    found, ran = outcome(fuseir, repro(LOST_EXPANSION, call(5, 4)), "--nvfuser", real.release().name)
    assert (ran.code, found["outcome"], found["signature"]) == (1, "mismatch", "outputs differ in kind")
    assert "[5, 4], not torch.float32 [10, 4]" in found["message"]


@pytest.mark.release
def test_an_ok_that_was_stored_unchecked_is_judged_when_it_is_resumed(fuseir, tmp_path, monkeypatch):
    stored = Path(__file__).parents[1] / "stored/journals"
    monkeypatch.setattr("fuseir.probe.journal.cache_root", lambda: tmp_path)
    script, folder = stored / "lost_expansion.py.txt", tmp_path / "journals"
    folder.mkdir()
    shutil.copy(stored / "bisect-shapes.jsonl", folder / f"bisect-{digest(script, None, 'compile-only H100')}.jsonl")
    versions = ",".join(real.release(name).name for name in (real.OLD, real.NEWEST))
    found = json.loads(fuseir("bisect", script, "--versions", versions, "--json").out)
    assert [(probe["result"], probe["resumed"]) for probe in found["probes"]] == [("mismatch", True), ("ok", True)]


@pytest.mark.gpu
def test_every_call_is_compared_with_torch(fuseir):
    calls = call(3, 4, device="cuda:7"), call(3, 4, device="cuda:7"), call(6, 2, device="cuda:7")
    script = repro(TWELVE, *calls, gpu="NVIDIA Graphics Device")
    found, ran = outcome(fuseir, script, *real.value_flags())
    assert (found["outcome"], found["compared"], "[other-gpu]" in ran.err) == ("ok", True, True)


@pytest.mark.gpu
def test_wrong_values_in_a_later_call_show(fuseir):
    # nvFuser 0.2.36 gets this sum wrong, which an empty tensor does not show.
    body = """
x = fd.define_tensor(shape=[-1, 6], contiguity=[True, True], dtype=DataType.Float)
fd.add_output(fd.ops.add(x, fd.ops.pad(x, [1, -1])))
"""
    script = repro(body, call(0, 6), call(8, 6))
    found, ran = outcome(fuseir, script, *real.value_flags())
    assert (found["outcome"], found["call"], "call 2 of 2" in ran.err) == ("mismatch", 1, True)
