"""GPU time of a fusion before and after `rewrite --pad-hoist`. Run it in a Python that has nvFuser and a GPU.

    python benchmarks/hoisting.py [--rows N] [--api direct|legacy] [CASE...]

Each time is that of one `execute`, between CUDA events, as the median of 11 batches. The inputs are large enough
for the kernels to hide the cost of the call. Results are compared too, so a wrong rewrite cannot look fast.
"""

import argparse
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

from fuseir.analysis.reference.compare import difference
from fuseir.analysis.sizes import sized
from fuseir.emit.script import emit_script
from fuseir.frontend import CALLS
from fuseir.frontend.definition import DataType, Definition
from fuseir.ir import Example, Fusion
from fuseir.ops.target import Target
from fuseir.probe.child.probe import milliseconds_per_call
from fuseir.rewrite.driver import rewrite

COLUMNS = 2048
Case = Callable[[Any, Callable[..., Any]], Any]
"""Takes `fd.ops`, and a function that gives a new bfloat16 input, cast to float."""


def joined(ops: Any, new: Any) -> Any:
    return ops.cat([ops.neg(new()), ops.relu(new())], -1)


def normalized(ops: Any, new: Any) -> Any:
    y = joined(ops, new)
    return ops.mul(y, ops.rsqrt(ops.sum(ops.mul(y, y), [1], True)))


def rotated(ops: Any, new: Any) -> Any:
    x = new()
    first = ops.slice(x, [0, 0], [x.shape[0], COLUMNS // 2])
    second = ops.slice(x, [0, COLUMNS // 2], [x.shape[0], COLUMNS])
    return ops.add(x, ops.cat([ops.neg(second), first], -1))


def costly(ops: Any, new: Any) -> Any:
    return ops.cat([ops.erf(ops.tanh(ops.sin(new(COLUMNS // 4)))) for _ in range(8)], -1)


CASES: dict[str, Case] = {
    "cat": joined,
    "cat-sum": lambda ops, new: ops.sum(joined(ops, new), [1]),
    "cat-norm": normalized,
    "exp-sigmoid-sum": lambda ops, new: ops.sum(ops.cat([ops.exp(new()), ops.sigmoid(new())], -1), [1]),
    "rotate-half": rotated,
    "eight-costly-parts": costly,
    "eight-costly-parts-sum": lambda ops, new: ops.sum(costly(ops, new), [1]),
    "wide-pad": lambda ops, new: ops.pad(ops.erf(ops.tanh(ops.sin(new(COLUMNS // 8)))), [0, 7 * COLUMNS // 8]),
}


def fusion_of(case: Case, rows: int) -> Fusion:
    fd = Definition()
    ops = SimpleNamespace(**{name: call.__get__(fd) for name, call in CALLS.items()})

    def new(columns: int = COLUMNS) -> Any:
        x = fd.define_tensor([rows, columns], True, DataType("bfloat16"))
        fd.examples[-1] = Example((rows, columns))
        return ops.cast(x, DataType("float32"))

    fd.add_output(ops.cast(case(ops, new), DataType("bfloat16")))
    return fd.finish()


def measure(fusion: Fusion, target: Target) -> tuple[float, Any]:
    """Microseconds for one call, and the result. Scripts seed their inputs, so both get the same."""
    script: dict[str, Any] = {}
    exec(emit_script(sized(fusion), target), script)
    (result,) = script["outputs"][0] if isinstance(script["outputs"], tuple) else script["outputs"]
    return 1000 * milliseconds_per_call(lambda: script["fd"].execute(script["inputs"])), result[:256]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--rows", type=int, default=32768)
    parser.add_argument("--api", choices=("direct", "legacy"), default="legacy" if find_spec("nvfuser") else "direct")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    import torch

    if not torch.cuda.is_available() or not (find_spec("nvfuser") or find_spec("nvfuser_direct")):
        print("skipped: needs a GPU, and nvFuser in this Python")
        return 0
    print(f"{torch.cuda.get_device_name()}, {options.api} API, {options.rows} rows")
    print(f"{'case':24}{'before':>12}{'after':>12}{'after/before':>14}")
    wrong = False
    for name in options.cases or CASES:
        before = fusion_of(CASES[name], options.rows)
        after = rewrite(before, ["pad-hoist"]).fusion
        (old, want), (new, got) = (measure(fusion, Target(options.api)) for fusion in (before, after))
        found = difference(got, want, 2e-2)
        wrong |= found is not None
        print(f"{name:24}{old:9.0f} µs{new:9.0f} µs{new / old:14.2f}  {found or ''}".rstrip(), flush=True)
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
