"""The operands that the specs' samples may name."""

import re
from typing import NamedTuple


class Operand(NamedTuple):
    dtype: str
    shape: tuple[int, ...] | None = None
    """None for a scalar."""
    value: float | None = None
    is_input: bool = True
    """False for a constant."""


OPERANDS = {
    "x": Operand("float32", (4, 6)),
    "y": Operand("float32", (4, 6)),
    "half": Operand("float16", (4, 6)),
    "z": Operand("complex64", (4, 6)),
    "count": Operand("int64", (4, 6)),
    "mask": Operand("bool", (4, 6)),
    "row": Operand("float32", (6,)),
    "column": Operand("float32", (4, 1)),
    "cube": Operand("float32", (2, 2, 2)),
    "heads": Operand("bfloat16", (2, 2, 8, 16)),
    "picks": Operand("int64", (3,)),
    "order": Operand("int64", (4, 6)),
    "scale": Operand("float64", value=0.75),
    "two": Operand("int64", value=2, is_input=False),
    "quarter": Operand("float64", value=0.25, is_input=False),
}
OPERAND = re.compile(rf"(?<![\w.])(?:{'|'.join(OPERANDS)})\b(?!=)")
"""Finds their names in a sample."""
