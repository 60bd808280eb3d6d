"""Turns the samples in the op specs into fusions."""

import re
from pathlib import Path

import pytest

from fuseir.ir.dtypes import DTYPES
from fuseir.ops import SPECS
from fuseir.ops.samples import OPERAND, OPERANDS
from fuseir.read import read_text

CORPORA = Path(__file__).parents[1] / "corpora"
SCRIPTS = sorted(set(CORPORA.glob("*.py")) - {CORPORA / "record.py"})
DUMPS = sorted(CORPORA.glob("dumps/*/*.log"))


_MAKERS = {
    "count": "torch.randint(1, 4, {shape})",
    "mask": "torch.randint(0, 2, {shape}, dtype=torch.bool)",
    "picks": "torch.tensor([2, 0, 3])",
    "order": "torch.rand({shape}).argsort(0)",
}


def _value(name, dtype, shape, value, is_input):
    member = f"DataType.{DTYPES[dtype].frontend}"
    if shape is None:
        return (
            (f"fd.define_scalar(None, dtype={member})", str(value))
            if is_input
            else (f"fd.define_scalar({value})", None)
        )
    declared = [size if size == 1 or name == "cube" else -1 for size in shape]
    make = _MAKERS.get(name, "torch.randn({shape}, dtype=torch.{dtype})")
    return f"fd.define_tensor({declared}, True, {member})", make.format(shape=shape, dtype=dtype)


# Each name that a sample may use: its definition, and its input if it is one.
VALUES = {name: _value(name, *operand) for name, operand in OPERANDS.items()}

SAMPLES = [
    pytest.param(spec, sample, id=f"{spec.kind}-{at}")
    for spec in SPECS.values()
    for at, sample in enumerate(spec.samples)
]


def skip_if_the_api_lacks(spec, api):
    if (spec.kind, api) == ("complex", "legacy"):
        pytest.skip("the legacy API has no call for it")


def sample_script(*samples):
    used = [name for name in VALUES if name in OPERAND.findall(" ".join(samples))]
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
