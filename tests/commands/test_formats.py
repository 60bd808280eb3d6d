"""`emit`, `rewrite`, `reduce` and the Python API write every format, with the user's own values."""

import json
import runpy
from pathlib import Path

import pytest
import real
import torch
from repros import NEG, call, repro

import fuseir as api
from fuseir.emit.formats import Request, write
from fuseir.probe.job import Job
from fuseir.probe.perform import perform

MARKS = {"torch": "\ndef fusion(", "pytest": "torch.testing.assert_close(nvf_out[0], eager_out[0]"}
COMMANDS = {
    "emit": ["emit"],
    "rewrite": ["rewrite", "--remove-sets"],
    "reduce": ["reduce", "--command", "grep -q ops.neg"],
}


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.py").write_text(repro(NEG, call(3, 4)))


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEIR_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("format", MARKS)
@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_writes_each_format_whatever_the_ending(fuseir, own_cache, command, format):
    ran = fuseir(*COMMANDS[command], "in.py", "--format", format)
    assert ran.code == 0 and MARKS[format] in ran.out
    for name, is_odd in (("a.py", False), ("b.json", True), ("c", False)):
        ran = fuseir(*COMMANDS[command], "in.py", "--format", format, "-o", name)
        assert (ran.code, "[file-ending]" in ran.err) == (0, is_odd)
        assert MARKS[format] in Path(name).read_text()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_script_in_a_file_of_another_ending(fuseir, own_cache, command):
    ran = fuseir(*COMMANDS[command], "in.py", "-o", "out.json")
    assert ran.code == 0 and ".json goes with --format json [file-ending]" in " ".join(ran.err.split())
    assert "fd.ops.neg" in Path("out.json").read_text()


@pytest.mark.parametrize("format", MARKS)
def test_the_api_writes_what_the_command_does(fuseir, format):
    assert api.emit(api.read("in.py"), format=format) == fuseir("emit", "in.py", "--format", format).out


@pytest.mark.parametrize("rows", [3, 300])
@pytest.mark.parametrize("command", ["emit", "rewrite"])
def test_the_users_values_are_carried(fuseir, tmp_path, command, rows):
    x = torch.randn(rows, 4)
    x[0, :2] = torch.tensor([torch.nan, -torch.inf])
    (folder := Path('a "b"')).mkdir()
    torch.save({"inputs": [x]}, folder / 'it\'s "x".pt')
    flags = "--inputs", folder / 'it\'s "x".pt', "--format", "torch", "-o", folder / "eager.py"
    ran = fuseir(*COMMANDS[command], "in.py", *flags)
    assert ("[loads-values]" in ran.err) == (rows == 300)
    (got,) = runpy.run_path(str(folder.rename("moved") / "eager.py"))["inputs"]
    torch.testing.assert_close(got.cpu(), x, rtol=0, atol=0, equal_nan=True)


def test_values_that_no_file_holds_are_not_dropped_in_silence():
    fusion, said = api.read(repro(NEG, call(300, 4))), []
    write(fusion, "pytest", Request(said.extend, tensors=[torch.randn(300, 4)]))
    assert "values-dropped" in [found.code for found in said]


@pytest.mark.gpu
def test_a_wrong_result_reduces_to_a_test_that_fails(fuseir):
    inputs = "x = fd.define_tensor([], [])\ny = fd.define_tensor([], [])"
    Path("big.py").write_text(repro(f"{inputs}\nfd.add_output(fd.ops.set(y), x)\nfd.add_output(fd.ops.set(x), y)"))
    ran = fuseir("reduce", "big.py", *real.value_flags(), "--format", "pytest", "-o", "test_swap.py", "--json")
    text = Path("test_swap.py").read_text()
    assert json.loads(ran.out)["text"] == text and Path("swap.repro.py").is_file()
    runner = real.value_runner()
    outcome = perform(Job(runner.release.name, runner.device, scripts=(("direct", text),)), runner)
    assert outcome.kind == "error" and "are not equal" in outcome.message
