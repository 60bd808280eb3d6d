import pytest
from samples import one

from fuseir.analysis.reference.interpreter import evaluate
from fuseir.analysis.sizes import sized
from fuseir.diagnostics import FuseirError


def fusion_of(*calls):
    inputs = "x = fd.define_tensor([-1, -1], True)\ny = fd.define_tensor([-1, -1], True)\no = fd.ops\n"
    return one(inputs + "".join(f"fd.add_output({call})\n" for call in calls))


@pytest.mark.parametrize(
    ("call", "holds"),
    [
        ("o.reshape(x, [7, 11, 3])", lambda x, y: x[0] * x[1] == 231),
        ("o.reshape(x, [5, 0])", lambda x, y: 0 in x),
        ("o.reshape(x, [x.size(0), 7, -1])", lambda x, y: x[1] % 7 == 0),
        ("o.add(o.cat([x, x], 1), y)", lambda x, y: y == (x[0], 2 * x[1])),
        ("o.matmul(x, y)", lambda x, y: x[1] == y[0]),
        ("o.slice(x, [100, 0], [300, 2])", lambda x, y: x[0] >= 300),
        ("o.pad(x, [-50, -50])", lambda x, y: x[1] > 100),
    ],
)
def test_picked_sizes_satisfy_the_fusion(call, holds):
    fusion = fusion_of(call)
    assert holds(*(example.shape for example in sized(fusion).sizes.examples))
    assert len(evaluate(fusion).outputs) == 1


def test_sizes_that_cannot_be_satisfied_are_refused():
    with pytest.raises(FuseirError, match="found no input sizes"):
        sized(fusion_of("o.reshape(x, [6])", "o.reshape(x, [7])"))
