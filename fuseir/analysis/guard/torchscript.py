"""Reads types as TorchScript prints them, such as `Float(2, 3, strides=[3, 1], requires_grad=1, device=cuda:0)`."""

import re
from typing import NamedTuple

from fuseir.diagnostics import FuseirError

_TENSORS = {
    "Tensor": None,
    "Bool": "bool",
    "Byte": "uint8",
    "Char": "int8",
    "Short": "int16",
    "Int": "int32",
    "Long": "int64",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Float": "float32",
    "Double": "float64",
    "ComplexHalf": "complex32",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
    **{name: name.lower() for name in ("UInt16", "UInt32", "UInt64", "Float8_e4m3fn", "Float8_e5m2", "Float8_e8m0fnu")},
}
_SCALARS = {"bool": "bool", "int": "int64", "float": "float64", "complex": "complex128", "Scalar": None}
_TYPE = re.compile(r"(?:%[\w.]+\s*:\s*)?(\w+)(?:\(((?:SS\(-\d+\)|[^()])*)\))?\s*,?\s*")
_LISTED = re.compile(r"types=\[((?:[^\[\]]|\[[^\[\]]*\])*)\]")
_PART = re.compile(r"\s*(?:(\w+)\s*=\s*(\[[^\]]*\]|[^,\s]+)|([^,\s]+))\s*(?:,|$)")
_SIZE = re.compile(r"(\d{1,18}|\*|SS\(-\d+\))(?::(\d{1,18}))?", re.ASCII)


class ExpectedType(NamedTuple):
    """What an input must be. A field that is None allows anything."""

    is_tensor: bool
    dtype: str | None = None
    sizes: tuple[int | str | None, ...] | None = None
    """The size of each axis. A string is a symbol, which has one value wherever it appears."""
    strides: tuple[int | None, ...] | None = None
    requires_grad: bool | None = None
    device: str | None = None


def _with_option(expected: ExpectedType, key: str, value: str) -> ExpectedType:
    if key == "requires_grad" and value in ("0", "1"):
        return expected._replace(requires_grad=value == "1")
    if key == "device" and re.fullmatch(r"[a-z]+(:\d+)?", value):
        return expected._replace(device=value)
    words = value.strip("[]").replace(",", " ").split()
    if key == "strides" and all(re.fullmatch(r"[0-9]{1,18}|\*", word) for word in words):
        if len(words) != len(expected.sizes or ()):
            raise ValueError("it needs one stride for each size")
        return expected._replace(strides=tuple(None if word == "*" else int(word) for word in words))
    raise ValueError(f"`{key}={value}` is not strides=[...], requires_grad=0|1 or device=NAME")


def _tensor_type(name: str, details: str) -> ExpectedType:
    expected = ExpectedType(True, _TENSORS[name], None if name == "Tensor" else ())
    position = 0
    while position < len(details.rstrip()):
        part = _PART.match(details, position)
        if part is None:
            raise ValueError("its parts need commas between them")
        position = part.end()
        if part[1]:
            expected = _with_option(expected, part[1], part[2])
            continue
        found = _SIZE.fullmatch(part[3])
        if found is None or len(expected.strides or expected.sizes or ()) != len(expected.sizes or ()):
            raise ValueError(f"`{part[3]}` is not a size")
        size = None if found[1] == "*" else int(found[1]) if found[1].isdigit() else found[1]
        # Old releases print `size:stride`.
        strides = (*(expected.strides or ()), int(found[2])) if found[2] else expected.strides
        expected = expected._replace(sizes=(*(expected.sizes or ()), size), strides=strides)
    if expected.strides is not None and len(expected.strides) != len(expected.sizes or ()):
        raise ValueError("it needs one stride for each size")
    return expected


def _types_in(text: str) -> str:
    listed = _LISTED.search(text)
    return (listed[1] if listed else text.strip().removeprefix("[").removesuffix("]")).strip()


def looks_like_types(text: str) -> bool:
    first = _TYPE.match(_types_in(text))
    return first is not None and (first[1] in _TENSORS or first[1] in _SCALARS) and "%kernel" not in text


def read_types(text: str) -> list[ExpectedType]:
    """Read one or more types, or a `prim::CudaFusionGuard[types=[...]]` node that lists them."""
    text, position = _types_in(text), 0
    types: list[ExpectedType] = []
    while position < len(text) or not types:
        found = _TYPE.match(text, position)
        try:
            if found and found[1] in _SCALARS and found[2] is None:
                types.append(ExpectedType(False, _SCALARS[found[1]]))
            elif found and found[1] in _TENSORS:
                bare = ExpectedType(True, _TENSORS[found[1]])
                types.append(bare if found[2] is None else _tensor_type(found[1], found[2]))
            else:
                raise ValueError("write it as in Float(2, 3, strides=[3, 1], requires_grad=1, device=cuda:0)")
        except ValueError as why:
            shown = text[position : found.end() if found else None].strip()[:100]
            raise FuseirError("bad-type", f"cannot read the type {shown!r}: {why}") from None
        position = found.end()
    return types
