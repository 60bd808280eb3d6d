"""What nvFuser's schedulers generate gives the right values on the CPU device."""

import textwrap
from contextlib import closing
from typing import NamedTuple

import pytest
import real

from fuseir.probe.devices import choose_device
from fuseir.probe.runner import Runner

pytestmark = pytest.mark.release

SCRIPT = """
import ctypes, math, torch
from nvfuser_direct import DataType, FusionDefinition

def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=torch.complex64 if dtype.is_complex else torch.float32, device="cuda").to(dtype)

def exact(tensor):
    wide = torch.complex128 if tensor.is_complex() else torch.float64 if tensor.is_floating_point() else tensor.dtype
    return tensor.cpu().to(wide)

inputs = [{inputs}]
a = [exact(one) for one in inputs]
with FusionDefinition() as fd:
    ops, t = fd.ops, [fd.from_pytorch(one) for one in inputs]
{body}
    for one in out if isinstance(out, (list, tuple)) else [out]:
        fd.add_output(one)
result = fd.execute(inputs)
got = [exact(one) for one in (result[0] if isinstance(result, tuple) else result)]
for one, wanted in zip(got, [{wanted}], strict=True):
    assert one.shape == wanted.shape, (one.shape, wanted.shape)
    error = (one - wanted).abs().max().item()
    assert error <= {tolerance} * wanted.abs().max().item(), error
print("kernels:", ctypes.CDLL("libcuda.so.1").fuseir_kernels_run())
"""


class Case(NamedTuple):
    inputs: str
    body: str
    """Makes `out` of the inputs `t`."""
    wanted: str
    """The outputs, from `a`, the inputs in float64 on the host."""
    uses: str | None = "__global__"
    """What the kernel must hold, lest a scheduler choose something else. None where torch does all the work."""
    tolerance: float = 1e-5

    @property
    def script(self):
        return SCRIPT.format(**self._replace(body=textwrap.indent(self.body, "    "))._asdict())


ATTENTION = "torch.softmax(a[0] @ a[1].mT / 4, -1) @ a[2]"
CASES = {
    "block reduction": Case("normal(7, 1000)", "out = ops.sum(t[0], [1])", "a[0].sum(1)", "educe"),
    "grid reduction": Case("normal(300_000).abs()", "out = ops.sum(t[0], [0])", "a[0].sum()", "gridReduce"),
    "Welford": Case("normal(3, 40_000) + 3", "out = ops.var_mean(t[0], [1], 1)", "a[0].var(1), a[0].mean(1)", "elford"),
    "cooperative outer normalization": Case(
        "normal(16384, 256)",
        "variance, mean = ops.var_mean(t[0], [0], 0, True)\nout = ops.div(ops.sub(t[0], mean), variance)",
        "(a[0] - a[0].mean(0)) / a[0].var(0, correction=0)",
        "ParallelReduce",
    ),
    "cp.async, and atomics between blocks": Case(
        "normal(150, 1024)",
        "out = ops.sub(t[0], ops.sum(t[0], [1], True)), ops.sum(t[0], [0])",
        "a[0] - a[0].sum(1, keepdim=True), a[0].sum(0)",
        "cp.async",
    ),
    "transpose": Case(
        "normal(1024, 1024), normal(1024, 1024)",
        "out = ops.add(ops.permute(t[0], [1, 0]), t[1])",
        "a[0].T + a[1]",
        "sync",
    ),
    "calls in double": Case(
        "normal(300, dtype=torch.float64).abs(), normal(300, dtype=torch.float64)",
        "out = ops.pow(t[0], t[1]), ops.sin(ops.mul(t[1], fd.define_scalar(2.0**40)))",
        "a[0] ** a[1], (a[1] * 2.0**40).sin()",
        "pow",
        1e-14,
    ),
    "half and bfloat16": Case(
        "normal(999, dtype=torch.half), normal(999, dtype=torch.bfloat16)",
        "out = [ops.cast(ops.mul(*t), dtype) for dtype in (DataType.Half, DataType.BFloat16)]",
        "(a[0] * a[1]).float().half(), (a[0] * a[1]).float().bfloat16()",
        "__float2bfloat",
        0,
    ),
    "fp8": Case(
        "normal(999), normal(999, dtype=torch.float8_e5m2)",
        "out = ops.cast(ops.add(t[0], ops.cast(t[1], DataType.Float)), DataType.Float8_e4m3fn)",
        "(a[0] + a[1]).float().to(torch.float8_e4m3fn).double()",
        "e4m3",
        0,
    ),
    "complex": Case(
        "normal(9, 33, dtype=torch.complex64), normal(9, 33, dtype=torch.complex128)",
        "out = ops.sum(ops.div(ops.exp(t[0]), t[1]), [1])",
        "(a[0].exp() / a[1]).sum(1)",
        "complex",
    ),
    "matmul between kernels": Case(
        "normal(16, 40, dtype=torch.half), normal(40, 24, dtype=torch.half)",
        "out = ops.neg(ops.matmul(ops.cast(ops.abs(t[0]), DataType.Half), t[1]))",
        "-(a[0].abs() @ a[1])",
        tolerance=1e-3,
    ),
    "linear": Case(
        "*(normal(*shape, dtype=torch.bfloat16) for shape in ((2, 3, 40), (24, 40), (24,)))",
        "out = ops.linear(*t)",
        "a[0] @ a[1].T + a[2]",
        None,
        1e-2,
    ),
    "attention": Case(
        "*(normal(2, 3, 8, 16, dtype=torch.half) for _ in range(3))",
        "out = ops.sdpfa_fwd(*t)[0]",
        ATTENTION,
        None,
        2e-3,
    ),
    "attention backward": Case(
        "*(normal(2, 3, 8, 16, dtype=torch.half) for _ in range(4))",
        "ahead, logsumexp, seed, offset = ops.sdpfa_fwd(*t[:3])\n"
        "out = ops.sdpfa_bwd(t[3], *t[:3], ahead, logsumexp, None, None, seed, offset, None)",
        f"*torch.autograd.grad(([one.requires_grad_() for one in a], {ATTENTION})[1], a[:3], a[3])",
        None,
        4e-3,
    ),
    "scatter": Case(
        "normal(64), torch.randperm(64, device='cuda')[:20], normal(20)",
        "out = ops.neg(ops.scatter(ops.neg(t[0]), t[1], t[2], 0))",
        "a[0].scatter(0, a[1], -a[2])",
    ),
    "embedding and topk": Case(
        "torch.randint(8, (5,), device='cuda'), normal(8, 16)",
        "out = ops.topk(ops.embedding_fwd(*t), fd.define_scalar(3), 1, True, True)",
        "*a[1][a[0]].topk(3)",
        None,
    ),
}


@pytest.fixture(scope="module")
def runner():
    with closing(Runner(real.release(), choose_device("cpu"))) as runner:
        yield runner


@pytest.mark.parametrize("name", CASES)
def test_values_are_right(runner, name):
    case = CASES[name]
    outcome = runner.run(case.script, kernels=True)
    assert (outcome.kind, outcome.message) == ("ok", "")
    if case.uses:
        kernels = "".join(source[source.rindex("__global__") :] for _, source in outcome.kernels)
        assert case.uses in kernels and "kernels: 0" not in outcome.dump


PHILOX = """
import torch
from nvfuser_direct import FusionDefinition

with FusionDefinition() as fd:
    fd.add_output(fd.ops.uniform(fd.define_scalar(0.0), fd.define_scalar(1.0), [4]))

def draw():
    result = fd.execute([])
    return (result[0] if isinstance(result, tuple) else result)[0].tolist()

torch.manual_seed(0)
first, second = draw(), draw()
torch.manual_seed(0)
assert first == draw() != second
print("drawn:", *first)
"""


def test_philox_takes_its_state_from_torch_and_gives_the_known_numbers(runner):
    outcome = runner.run(PHILOX)
    assert (outcome.kind, outcome.message) == ("ok", "")
    # Philox 4x32 with 10 rounds, for a key and a counter of zeros.
    known = [word / 2**32 for word in (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)]
    drawn = outcome.dump.partition("drawn:")[2].splitlines()[0]
    assert list(map(float, drawn.split())) == pytest.approx(known, abs=1e-7)


def test_a_bug_that_depends_on_addresses_has_one_verdict_in_each_layout(runner):
    # The slice's offset is kept or dropped by the order of a hash table of pointers.
    body = "out = ops.sub(ops.slice(t[0], [1, 0, 0], [2, 2, 2], [1, 1, 1]), t[1])"
    script = Case("normal(2, 2, 2), normal(1, 2, 2)", body, "a[0][1:] - a[1]").script
    script = script.replace("from_pytorch(one)", "from_pytorch(one, static_sizes=True)")

    def verdict(layout, noise=0):
        stirred = f"import torch; held = [torch.empty(size) for size in range({noise})]\n{script}"
        return runner.run(stirred, env={"FUSEIR_HEAP_LAYOUT": str(layout), "NOISE": "x" * noise}).kind

    right = next(layout for layout in range(1, 40) if verdict(layout) == "ok")
    assert [(verdict(0, noise), verdict(right, noise)) for noise in (1, 77, 500)] == [("error", "ok")] * 3


def test_an_nvfuser_for_cuda_13_runs_as_a_b200():
    device = choose_device("cpu", "B200")
    with closing(Runner(device.suited(real.for_blackwell()), device)) as runner:
        outcome = runner.run(CASES["Welford"].script)
    assert (outcome.kind, outcome.message) == ("ok", "")
