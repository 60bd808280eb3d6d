"""The op specs against real nvFuser: what it accepts, what it prints, and what it computes."""

import pytest
import real
import torch
from samples import SAMPLES, sample_fusion, skip_if_the_api_lacks

from fuseir.analysis.reference.compare import first_difference
from fuseir.analysis.reference.inputs import make_inputs
from fuseir.analysis.reference.interpreter import evaluate
from fuseir.analysis.sizes import sized
from fuseir.emit.script import emit_script
from fuseir.ops.target import Target
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.read import read_text
from fuseir.read.context import with_context

each_sample = pytest.mark.parametrize(("spec", "sample"), SAMPLES)


@pytest.fixture(scope="module")
def compiler():
    return real.runner(real.release(), CompileOnly(nvrtc=False))


@pytest.mark.release
@each_sample
def test_real_dump_means_the_same(compiler, spec, sample):
    if spec.family == "attention":
        pytest.skip("the compile-only device does not model attention")
    fusion = sample_fusion(sample)
    script = emit_script(sized(fusion))
    outcome = compiler.run(script)
    assert outcome.kind == "ok", outcome.message
    inputs = make_inputs(sized(fusion).sizes.examples)
    want = evaluate(fusion, inputs)
    assert outcome.outputs == tuple((tuple(x.shape), str(x.dtype).removeprefix("torch.")) for x in want.outputs)
    log = read_text(outcome.dump + script)
    printed = with_context(log, next(at for at, stage in enumerate(log) if stage.segments))
    assert first_difference(fusion, evaluate(printed, inputs), want) is None


@pytest.mark.gpu
@each_sample
@pytest.mark.parametrize("api", ["direct", "legacy"])
def test_nvfuser_computes_what_torch_does(api, spec, sample, tmp_path):
    skip_if_the_api_lacks(spec, api)
    runner = real.value_runner(api)
    target = Target(api, runner.release.date)
    fusion = sample_fusion(sample)
    inputs = make_inputs(sized(fusion).sizes.examples)
    torch.save(inputs, tmp_path / "inputs.pt")
    outcome = runner.run(
        emit_script(sized(fusion), target), inputs=tmp_path / "inputs.pt", results=tmp_path / "results.pt"
    )
    assert outcome.kind == "ok", outcome.message
    got = torch.load(tmp_path / "results.pt", weights_only=True)
    assert first_difference(fusion, (got["outputs"], got["inputs_after"]), evaluate(fusion, inputs)) is None
