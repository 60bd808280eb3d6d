"""torch's own ops on the CPU device, in each torch that CI has."""

import json
import subprocess
from pathlib import Path

import pytest
import real
import torch_cases

from fuseir.probe.devices import choose_device
from fuseir.probe.devices.device import environment

pytestmark = pytest.mark.release


@pytest.fixture(scope="module", params=["0.2.6.dev20240709", real.OLD, real.NEWEST])
def problems(request, tmp_path_factory):
    release = real.release(request.param)
    variables = environment(release, choose_device("cpu"))
    variables["FUSEIR_UNMODELLED"] = str(tmp_path_factory.mktemp("torch") / "unmodelled")
    done = subprocess.run([release.python, Path(torch_cases.__file__)], env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", torch_cases.CASES)
def test_torch_works_as_on_a_gpu(problems, name):
    assert not problems[name], problems[name]
