"""C++ as text: numbers, dtypes, strings, comments and the breaking of long lines."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.ir import dtypes

WIDTH = 80
"""The columns of nvFuser's own sources."""
_SMALL_INTEGERS = {"int8": "Char", "int16": "Short", "uint8": "Byte", "uint16": "UInt16", "uint32": "UInt32"}
_NVFUSER_TYPES = {name: dtype.frontend or _SMALL_INTEGERS[name] for name, dtype in dtypes.DTYPES.items()}
_ATEN_TYPES = _NVFUSER_TYPES | {"int32": "Int", "int64": "Long"}


def _known(dtype: str) -> str:
    if dtype not in dtypes.DTYPES:
        raise FuseirError("unsupported-dtype", f"fuseir cannot write the dtype {dtypes.printed(dtype)} in C++")
    return dtype


def data_type(dtype: str) -> str:
    return f"DataType::{_NVFUSER_TYPES[_known(dtype)]}"


def aten_type(dtype: str) -> str:
    return f"at::k{_ATEN_TYPES[dtypes.torch_name(_known(dtype))]}"


def options_for(dtype: str) -> str:
    """The options of a new tensor on the test's GPU."""
    return f"options.dtype({aten_type(dtype)})"


def literal(value: Any, complex_space: str = "c10") -> str:
    """A number. Anything else is refused, so no text from a file becomes code."""
    match value:
        case bool():
            return str(value).lower()
        case int():
            wrapped = dtypes.coerce(value, "int64")
            return "std::numeric_limits<int64_t>::min()" if wrapped == dtypes.lowest("int64") else str(wrapped)
        case float() if math.isnan(value):
            return "std::numeric_limits<double>::quiet_NaN()"
        case float():
            return repr(value).replace("inf", "std::numeric_limits<double>::infinity()")
        case complex():
            return f"{complex_space}::complex<double>({literal(value.real)}, {literal(value.imag)})"
    raise FuseirError("type-mismatch", f"{str(value)[:40]!r} stands where a number must")


def typed_literal(value: Any, complex_space: str = "std") -> str:
    """A number whose C++ type is one that nvFuser's values hold. A bare 0 would also pass for a pointer."""
    text = literal(value, complex_space)
    return f"{text}L" if type(value) is int and text[-1].isdigit() else text


def braced(items: Iterable[str]) -> str:
    return f"{{{', '.join(items)}}}"


def numbers(values: Iterable[Any]) -> str:
    return braced(map(literal, values))


def variable(prefix: str, name: str) -> str:
    """The variable for a tensor of the fusion: with the prefix `tv`, T3 is `tv3`."""
    if not re.fullmatch(r"T\w+", name, re.ASCII):
        raise FuseirError("type-mismatch", f"{name[:40]!r} stands where a tensor's name must")
    return prefix + name[1:]


def string(text: str) -> str:
    """A string literal. All but letters, digits and `_` is escaped, so nothing in it is taken for C++'s own signs."""
    plain = re.sub(rb"\W", lambda found: b"\\%03o" % found[0][0], text.encode(errors="replace"))
    return f'"{plain.decode()}"'


def comment(text: str) -> str:
    """A comment that cannot end early, and has no backslash or trigraph to pull the next line into it."""
    return "// " + re.sub(r"[^ -\[\]-~]|\?(?=\?)", " ", text).strip()


def block(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(line and f"  {line}" for line in lines), "}"]


def _outermost(text: str) -> Iterator[tuple[int, str]]:
    """The brackets that no others enclose, and the commas directly inside them."""
    depth = 0
    for at, sign in enumerate(text):
        depth += sign in "({"
        if depth == 1 and sign in "(){},":
            yield at, sign
        depth -= sign in ")}"


def folded(line: str) -> list[str]:
    """A line within WIDTH, as far as it can be broken between the calls of a chain or between arguments."""
    text = line.lstrip()
    indent = line[: len(line) - len(text)]
    if len(line) <= WIDTH:
        return [line]
    if text.startswith("// "):
        return textwrap.wrap(text[3:], WIDTH, initial_indent=f"{indent}// ", subsequent_indent=f"{indent}// ")
    signs, inner = list(_outermost(text)), f"{indent}    "
    links = [at + 1 for at, sign in signs if sign == ")" and text[at + 1 : at + 2] == "."]
    if links:
        first, *rest = (text[start:end] for start, end in zip([0, *links], [*links, None], strict=True))
        return [*folded(indent + first), *(part for link in rest for part in folded(inner + link))]
    opened = max((at for at, sign in signs if sign in "({"), default=len(text))
    if text[opened + 1 : opened + 2] in ")}":
        return [line]
    cuts = [opened + 1, *(at + 2 for at, sign in signs if sign == "," and at > opened)]
    head, rest = indent + text[: cuts[0]], [text[cuts[0] :]]
    if re.fullmatch(r"[-\w., ]+\W+", rest[0]):
        filled = textwrap.wrap(rest[0], WIDTH - len(inner), break_long_words=False, break_on_hyphens=False)
        return [head, *(inner + part for part in filled)]
    if len(inner + rest[0]) > WIDTH:
        rest = [text[start:end].rstrip() for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
    return [head, *(part for argument in rest for part in folded(inner + argument))]
