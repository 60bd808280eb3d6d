"""Descriptions of actual inputs, as `--inputs` and fuseir's JSON hold them."""

from __future__ import annotations

import math
import re
from typing import Any

from fuseir import limits
from fuseir.diagnostics import FuseirError
from fuseir.ir import Example


def read_number(text: Any) -> Any:
    """Raises ValueError unless `text` is a number, or Python's way of writing one."""
    if isinstance(text, int | float):
        return text
    word = str(text).strip()
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    for kind in (int, float, complex):
        try:
            return kind(word)
        except ValueError:
            continue
    raise ValueError(f"{word[:40]!r} is not a number")


def _sizes(entry: dict[str, Any], key: str) -> tuple[int, ...] | None:
    values = entry.get(key)
    if values is None:
        return None
    if (
        not isinstance(values, list)
        or len(values) > limits.RANK
        or not all(type(size) is int and 0 <= size < 1 << 63 for size in values)
    ):
        raise ValueError(f"`{key}` must be a list of whole numbers, none negative")
    return tuple(values)


def read_example(entry: Any) -> Example:
    if not isinstance(entry, dict) or ("scalar" not in entry and entry.get("shape") is None):
        raise ValueError('it must be an object with a "shape" or a "scalar"')
    if "scalar" in entry:
        return Example(value=read_number(entry["scalar"]))
    shape, stride = _sizes(entry, "shape") or (), _sizes(entry, "stride")
    if stride is not None and len(stride) != len(shape):
        raise ValueError("`shape` and `stride` differ in length")
    dtype, device = (None if entry.get(key) is None else str(entry[key]) for key in ("dtype", "device"))
    return Example(
        shape,
        stride,
        dtype and dtype.removeprefix("torch."),
        "cpu" if device and device.startswith("cpu") else device,
        None if entry.get("requires_grad") is None else bool(entry["requires_grad"]),
    )


def read_stored_example(entry: Any) -> Example:
    """fuseir's JSON also says what a tensor holds."""
    example = read_example(entry)
    bounds, data = (
        None if entry.get(key) is None else tuple(map(read_number, entry[key])) for key in ("bounds", "data")
    )
    if bounds is not None and not (
        len(bounds) == 2 and (bounds[0] == bounds[1] or -math.inf < bounds[0] < bounds[1] < math.inf)
    ):
        raise ValueError("`bounds` must be a range")
    if data is not None and len(data) != math.prod(example.shape or ()):
        raise ValueError("`data` does not fit `shape`")
    pattern = entry.get("pattern")
    if pattern is not None and (
        pattern[0] not in ("order", "offsets") or type(pattern[1]) is not int or not example.shape
    ):
        raise ValueError("`pattern` is not one that fuseir knows")
    return example._replace(bounds=bounds, data=data, pattern=pattern and (pattern[0], pattern[1]))


def read_examples(document: Any) -> tuple[Example, ...]:
    entries = document.get("inputs") if isinstance(document, dict) else document
    if not isinstance(entries, list):
        raise FuseirError("bad-inputs", 'it must hold {"inputs": [...]}')
    examples = []
    for at, entry in enumerate(entries):
        several = entry.get("scalar") if isinstance(entry, dict) else entry
        if isinstance(several, str) and (listed := re.fullmatch(r"\[(.*)\]|\(([^j]*)\)", several.strip())):
            several = (listed[1] or listed[2] or "").replace(",", " ").split()
        try:
            if isinstance(several, list):
                examples += [Example(value=read_number(item)) for item in several]
            else:
                examples.append(read_example(entry if isinstance(entry, dict) else {"scalar": entry}))
        except ValueError as why:
            raise FuseirError("bad-inputs", f"input {at}: {why}") from None
    return tuple(examples)
