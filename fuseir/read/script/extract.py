"""Finds the Python in a file, which may be a paste with prose, fences and prefixes around it."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress

from fuseir.diagnostics import FuseirError
from fuseir.read.prefixes import new_side, remover_for

_ANCHOR = re.compile(
    r"(?:import torch|import nvfuser\w*)(?: as \w+)?\s*$|from nvfuser\w* import |def \w+\((?:fd|self)\b|"
    r"class \w+\([\w.]*FusionDefinition|"
    r"with [\w.]*FusionDefinition\(|\b\w+ = \w+\.(?:define_tensor|from_pytorch)\("
)
_STATEMENT = re.compile(
    r"(?:import|from|def|class|with|for|if|try|assert)\b|@|[\w.]+\(|[\w., ()\[\]]+(?::[^=]+)?[-+*]?= ?\S"
)
_GOES_ON = re.compile(r"[\s)\]}#]|$|(?:else|elif|except|finally)\b")
_PROMPT = re.compile(r"^(?:>>>|\.\.\.|In \[\d+\]:| {3,}\.\.\.:) ?", re.M)
_FENCE = re.compile(r"\s*(?:```|~~~)")
_DEFINES = re.compile(r"\.(?:define_\w+|ops\.\w+|add_output|from_pytorch)\(")


def _parse(code: str, first_line: int) -> list[ast.stmt]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            tree = ast.parse(code)
        except (MemoryError, RecursionError):
            raise FuseirError("too-large", "the script nests too deeply", first_line) from None
        except ValueError as why:
            raise SyntaxError(str(why)) from None
    return (ast.increment_lineno(tree, first_line - 1) if first_line > 1 else tree).body


def _unprefixed(text: str) -> list[str]:
    """The lines of the text, without prompts, the marks of a diff or a logger's prefixes."""
    if re.search(r"^(?:>>>|In \[\d+\]:) ", text, re.M):
        text = _PROMPT.sub("", text)
    lines = text.split("\n")
    anchor = next(filter(None, map(_ANCHOR.search, lines)), None)
    if anchor is None:
        return lines
    remove = remover_for(anchor.string[: anchor.start()])
    if remove is None and any(line.startswith("@@") for line in lines):
        later = new_side(lines) or lines
        return [line[1:] if raw.startswith(" ") else line for raw, line in zip(lines, later, strict=True)]
    return [remove(line) for line in lines] if remove else lines


def _pieces(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Each statement at the margin, with the lines that belong to it. The margin is that of the nearest code."""
    start, piece, margin = 0, list[str](), 0
    for number, line in enumerate(lines):
        bare = line.lstrip()
        indent = len(line) - len(bare)
        is_fence = bool(_FENCE.match(line))
        if piece and not is_fence:
            is_open = piece[-1].rstrip().endswith((",", "(", "[", "\\")) or piece[-1][:1] == "@"
            if is_open or bare[:1] in ("", "#") or (indent >= margin and _GOES_ON.match(line[margin:])):
                piece.append(line[margin:] if indent >= margin else bare)
                continue
        if piece:
            yield start, piece
        start, piece, margin = (number, [bare], indent) if _STATEMENT.match(bare) else (number, [], 0)
    if piece:
        yield start, piece


def extract_code(text: str, first_line: int) -> list[ast.stmt]:
    """Parse the whole text, or else each piece of it that is Python."""
    with suppress(SyntaxError):
        return _parse(text, first_line)
    statements = []
    for start, piece in _pieces(_unprefixed(text)):
        code = "\n".join(piece)
        try:
            statements += _parse(code, first_line + start)
        except SyntaxError as failure:
            if _DEFINES.search(code):
                line = first_line + start + min(failure.lineno or 1, len(piece)) - 1
                message = f"the script is not valid Python, or is cut off: {failure.msg}"
                raise FuseirError("script-syntax", message, line) from None
    return statements
