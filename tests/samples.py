"""Turns the samples in the op specs into fusions."""

import re
from pathlib import Path

import pytest

from fuseir.ops import SPECS
from fuseir.read import read_text

CORPORA = Path(__file__).parents[1] / "corpora"
SCRIPTS = sorted(set(CORPORA.glob("*.py")) - {CORPORA / "record.py"})
DUMPS = sorted(CORPORA.glob("dumps/*/*.log"))


def _tensor(declared, actual, dtype, make="torch.randn({shape}, dtype=torch.{dtype})"):
    frontend = {"float32": "Float", "float16": "Half", "bfloat16": "BFloat16", "int64": "Int", "bool": "Bool"}
    definition = f"fd.define_tensor({declared}, True, DataType.{frontend.get(dtype, 'ComplexFloat')})"
    return definition, make.format(shape=actual, dtype=dtype)


# Each name that a sample may use: its definition, and its input if it is one.
VALUES = {
    "x": _tensor([-1, -1], (4, 6), "float32"),
    "y": _tensor([-1, -1], (4, 6), "float32"),
    "half": _tensor([-1, -1], (4, 6), "float16"),
    "z": _tensor([-1, -1], (4, 6), "complex64"),
    "count": _tensor([-1, -1], (4, 6), "int64", "torch.randint(1, 4, {shape})"),
    "mask": _tensor([-1, -1], (4, 6), "bool", "torch.randint(0, 2, {shape}, dtype=torch.bool)"),
    "row": _tensor([-1], (6,), "float32"),
    "column": _tensor([-1, 1], (4, 1), "float32"),
    "cube": _tensor([2, 2, 2], (2, 2, 2), "float32"),
    "heads": _tensor([-1, -1, -1, -1], (2, 2, 8, 16), "bfloat16"),
    "picks": _tensor([-1], (3,), "int64", "torch.tensor([2, 0, 3])"),
    "order": _tensor([-1, -1], (4, 6), "int64", "torch.rand({shape}).argsort(0)"),
    "scale": ("fd.define_scalar(None, dtype=DataType.Double)", "0.75"),
    "two": ("fd.define_scalar(2)", None),
    "quarter": ("fd.define_scalar(0.25)", None),
}

SAMPLES = [
    pytest.param(spec, sample, id=f"{spec.kind}-{at}")
    for spec in SPECS.values()
    for at, sample in enumerate(spec.samples)
]


def skip_if_the_api_lacks(spec, api):
    if (spec.kind, api) == ("complex", "legacy"):
        pytest.skip("the legacy API has no call for it")


def sample_script(*samples):
    used = [name for name in VALUES if any(re.search(rf"(?<![\w.]){name}\b(?!=)", sample) for sample in samples)]
    lines = ["with FusionDefinition() as fd:", *(f"    {name} = {VALUES[name][0]}" for name in used)]
    for sample in samples:
        several = sample.endswith("[:2]") or re.match(r"fd\.ops\.(var_mean|topk|sdpfa_bwd)", sample)
        lines.append(f"    for result in {sample if several else f'[{sample}]'}: fd.add_output(result)")
    inputs = [VALUES[name][1] + (".cuda()" if "torch" in VALUES[name][1] else "") for name in used if VALUES[name][1]]
    return "\n".join([*lines, f"fd.execute([{', '.join(inputs)}])", ""])


def one(text):
    (fusion,) = read_text(text)
    return fusion


def sample_fusion(*samples):
    return one(sample_script(*samples))
