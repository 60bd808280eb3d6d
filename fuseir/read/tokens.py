"""Patterns for the atoms of a dump: tensors, axes, scalar names and constants, as grammar.lark defines them."""

import re

from fuseir.ir import Const, Scalar
from fuseir.ir.dtypes import COMPLEX, FROM_PRINTED, category, coerce

_BRACKETS = r"\[[^\[\]]*(?:\[[^\[\]]*\][^\[\]]*)*\]"
_SUFFIX = r"(?: (?:ca_pos|compute_with|produce_pos|maybe_produce_pos)\([\w ,]*\)| \(DeviceMesh\{[\d ,{}]*\}\))*"
_NUMBER = r"[-+]?(?:nan|inf|\d+\.?\d*(?:e[-+]?\d+)?)"
_AXIS_HEAD = r"[a-z?](?:S|M?V|U[RS]|MMA|[GB]|[A-Za-z]+Idx(?:\.[xyz])?|Stream)\d+"

TENSOR = rf"T\d+_[a-z]+[\w:<>*]*{_BRACKETS}{_SUFFIX}"
SCALAR = r"(?:[bdficas]|ptr|var|f4x2_)\d+\b"
ATOM = re.compile(
    rf"({TENSOR}|(?<![\w.])(?:{SCALAR}|{_AXIS_HEAD}\{{[^{{}}]*\}}[a-z_]*|-?\d+(?:\.\d*)?(?:e[-+]?\d+)?\b"
    rf"|(?:double|float|__half|__bfloat|__e\dm\d(?:_x2)?)\({_NUMBER}\)|"
    rf"std::complex<\w+>\(\({_NUMBER},{_NUMBER}\)\)|(?:[tT]rue|[fF]alse)\b"
    r"|(?:block|thread|grid|device)(?:Idx|Dim)\.[xyz]\b|T\d+(?:\.\w+\[\d+\])?(?!\w)))"
)
TENSOR_PARTS = re.compile(rf"(T\d+)_([a-z]+)_?([^\[]*)\[(.*)\]({_SUFFIX})")
AXES = re.compile(r"([a-z?])([A-Za-z.]+)(\d{1,18})\{([^{}]*)\}([a-z_]*)(?:, ?| ?$)|(\S)")
"""Matches each axis in a list. Its last group catches anything that is not one."""

_BY_PREFIX = {"b": "bool", "d": "float64", "f": "float32", "i": "int64", "c": "complex128"}
_SCALAR_NAME = re.compile(r"([bdfic])\d+")


class Unreadable(Exception):
    """Text that is not what nvFuser prints."""


def _scalar_dtype(name: str) -> str:
    """The dtype of a scalar, by its name. Of the several that a prefix covers, this is the frontends' default."""
    found = _SCALAR_NAME.fullmatch(name)
    return _BY_PREFIX[found[1]] if found else "int64" if "." in name else "unknown"


def read_scalar(text: str) -> Const | Scalar:
    """Read a scalar's name or a constant."""
    try:
        if text.lower() in ("true", "false"):
            return Const(text.lower() == "true", "bool")
        if text[0] in "-0123456789":
            return Const(int(text), "int64") if text.lstrip("-").isdigit() else Const(float(text), "float64")
        if not text.endswith(")"):
            return Scalar(text, _scalar_dtype(text))
        printed, _, number = text.partition("(")
        dtype = FROM_PRINTED[printed]
        if category(dtype) == COMPLEX:
            return Const(complex(*map(float, number.strip("()").split(","))), dtype)
        return Const(coerce(float(number[:-1]), dtype), dtype)
    except (KeyError, ValueError):
        raise Unreadable(f"`{text[:40]}` is not a constant") from None
