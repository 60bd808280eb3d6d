import json
import sys

import pytest
import real
from samples import CORPORA, one

from fuseir.analysis.reference.compare import first_difference
from fuseir.analysis.reference.inputs import make_inputs
from fuseir.analysis.reference.interpreter import evaluate
from fuseir.analysis.sizes import sized
from fuseir.read import read_text

NAMES = ["pad_fill", "split_heads", "running_mean", "layer_norm"]


def on(name):
    return "--on", "compile", "--nvfuser", real.release(name).name


@pytest.mark.release
@pytest.mark.parametrize("name", [real.OLD, real.NEWEST])
def test_a_capture_loses_nothing(fuseir, tmp_path, capfd, name):
    paths = [str(CORPORA / f"{script}.py") for script in NAMES]
    program = (
        f"import os, runpy\nfor path in {paths * 2}: runpy.run_path(path)\nprint('trained', flush=True)\nos.abort()"
    )
    ran = fuseir("dump", "-o", tmp_path / "out.json", *on(name), "--", "python", "-c", program)
    assert (ran.code, capfd.readouterr().out) == (134, "trained\n")
    captured = read_text((tmp_path / "out.json").read_text())
    for fusion, script in zip(captured, NAMES, strict=True):
        written = one((CORPORA / f"{script}.py").read_text())
        assert fusion.release == real.release(name).label
        assert fusion.examples == written.examples
        assert list(fusion.layouts.values()) == list(written.layouts.values())
        inputs = make_inputs(sized(written).sizes.examples)
        assert first_difference(written, evaluate(fusion, inputs), evaluate(written, inputs), tolerance=0) is None


@pytest.mark.release
def test_the_fusion_that_crashed_is_saved_and_named(fuseir, tmp_path):
    ran = fuseir("dump", "-o", tmp_path / "out.json", *on(real.OLD), "--", "python", CORPORA / "failing/scaled_cat.py")
    assert ran.code == 139
    assert "fusion 0 failed, or was running" in ran.err
    assert one((tmp_path / "out.json").read_text()).examples[1].shape == (5, 16)


@pytest.mark.release
def test_segments_are_saved_and_kept_out_of_the_output(fuseir, tmp_path):
    program = f"import runpy; print('a', flush=True); runpy.run_path({str(CORPORA / 'pad_fill.py')!r}); print('b')"
    ran = fuseir("dump", "--segments", "-o", tmp_path / "out.json", *on(real.NEWEST), "--", "python", "-c", program)
    assert (ran.code, ran.out) == (0, "a\nb\n")
    script = fuseir("emit", tmp_path / "out.json", "--segment", 0).out
    assert "-1.25" in script
    assert "(4, 6)" in script


def test_a_program_with_no_fusions_keeps_its_status_and_its_sitecustomize(fuseir, tmp_path, monkeypatch, capfd):
    (tmp_path / "sitecustomize.py").write_text("MINE = 7")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    program = "import json, sitecustomize, sys; print(json.dumps(sys.argv[1:])); sys.exit(sitecustomize.MINE)"
    ran = fuseir("dump", "--", sys.executable, "-B", "-c", program, "$(touch x)", "-o", "; a b")
    assert (ran.code, json.loads(capfd.readouterr().out)) == (7, ["$(touch x)", "-o", "; a b"])
    assert "nothing was saved" in ran.err
    assert [path.name for path in tmp_path.iterdir()] == ["sitecustomize.py"]


def test_a_bad_command_or_path_is_refused_before_anything_runs(fuseir, tmp_path):
    assert "cannot run no-such-program" in fuseir("dump", "--", "no-such-program").err
    marker = tmp_path / "ran"
    assert fuseir("dump", "-o", tmp_path / "no/out.json", "--", "touch", marker).code == 2
    assert not marker.exists()
