"""Joins pasted lines into Python's logical lines, repairs what pasting did to them, and tells which are valid."""

import ast
import contextlib
import html
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.read.patches import NumberedLines

_KEYWORDS = "import|from|def|class|with|try|except|finally|elif|while|return|raise|assert|del|pass|global|nonlocal"
_MAY_BE_CODE = re.compile(
    rf"(?:{_KEYWORDS}|if|else|for|async|match|case|break|continue)\b|@\w|\.\.\.$|[rfbu]*['\"]|[(*]|\[\w+[,\]] ?[\w=]|"
    r"[^\W\d][\w.\\]*\s*(?:[(\[,:]|[-+*/%&|^@<>]*=)"
)
_NEW_STATEMENT = re.compile(rf"(?:{_KEYWORDS})\b(?![=,.)])")
_GOES_ON = re.compile(r"[-+*/%|&.,)\]}#'\"]|(?:for|if|else|and|or)\b|$")
_TOKEN = re.compile(r"""#.*|'''|\"\"\"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[(\[{}\])]""")
_BOUNDARY = re.compile(r"```|~~~|@@(?: cut)?$")
_LONGEST_STRING = 500
_TYPOGRAPHY = str.maketrans(
    {**dict.fromkeys("\u201c\u201d\u201e", '"'), **dict.fromkeys("\u2018\u2019", "'"), "\u2013": "-", "\u2026": "..."}
    | {"\u2192": "->", **dict.fromkeys(map(chr, (*range(0x2000, 0x200B), 0x3000)), " ")}
)
_TIMED = re.compile(r"%time +(\S.*)|%timeit +(?:-[nrp] ?\d+ +|-[oq] +)*([\w.]+\(.*)")
_HARMLESS_MAGIC = re.compile(
    r"![\w./]|%%\w|%(?:matplotlib|load_ext|reload_ext|autoreload|pip|conda|env|set_env|cd|config)\b"
)
_AROUND = {
    "@": ("", "\ndef f(): pass"),
    "try": ("", "\nfinally: pass"),
    "case": ("match x:\n ", ""),
    **dict.fromkeys(("elif", "else"), ("if x: pass\n", "")),
    **dict.fromkeys(("except", "finally"), ("try: pass\n", "")),
}
"""What must stand before and after a clause for it to be a statement."""
_NARROWEST_WRAP = 40


class LogicalLine(NamedTuple):
    """A simple statement or the header of a compound one, or else text that is not Python."""

    numbers: tuple[int, ...]
    indent: int
    text: str
    """Without its first line's indentation."""
    error: str | None
    """Why it is not Python."""
    is_header: bool = False
    after_blank: bool = False

    @property
    def is_boundary(self) -> bool:
        """Whether it is a fence or the edge of a hunk, which no statement goes past."""
        return bool(_BOUNDARY.match(self.text))

    @property
    def keyword(self) -> str:
        found = re.match(r"@(?!@)|\w*", self.text)
        return found[0] if found else ""


def parse(code: str, line: int) -> ast.Module:
    """Parse Python that starts on `line`. Raises SyntaxError if it is not valid."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            # Python 3.11 and 3.12 may raise this where another thread parses meanwhile.
            with contextlib.suppress(SystemError):
                return ast.parse(code)
            return ast.parse(code)
        except (MemoryError, RecursionError):
            raise FuseirError("too-large", "the script nests too deeply", line) from None
        except ValueError as why:
            raise SyntaxError(str(why)) from None


def _extent(lines: NumberedLines, start: int, indent: int) -> tuple[int, bool]:
    """Where the logical line that begins at `start` ends, and whether it ends in a colon."""
    depth, at, offset, last = 0, start, 0, ""
    while True:
        line = lines[at][1]
        token = _TOKEN.search(line, offset)
        if token and token[0] in ("'''", '"""'):
            later = ((row, lines[row][1]) for row in range(at, min(at + _LONGEST_STRING, len(lines))))
            for row, text in later:
                if text.startswith("@@"):
                    return at + 1, False
                if (offset := text.find(token[0], token.end() if row == at else 0) + 3) >= 3:
                    at = row
                    break
            else:
                return at + 1, False
        elif token and token[0][0] != "#":
            depth += (token[0] in "([{") - (token[0] in ")]}")
            offset = token.end()
        else:
            last = line[: token.start() if token else None].rstrip()[-1:] or last
            at, offset = at + 1, 0
            if at == len(lines) or (depth <= 0 and last != "\\") or not _continues(lines[at][1], indent, last):
                return at, last == ":" and depth == 0


def _continues(line: str, indent: int, last: str) -> bool:
    """Whether a line can be inside brackets that are open. `last` is the character before it."""
    bare = line.lstrip()
    if _BOUNDARY.match(bare) or (_NEW_STATEMENT.match(bare) and last != "\\"):
        return False
    return len(line) - len(bare) > indent or last in ",([{\\=+-*/:" or bool(_GOES_ON.match(bare))


def _error(line: LogicalLine) -> str | None:
    is_clause = line.keyword != "case" or line.is_header
    before, after = _AROUND.get(line.keyword, ("", "")) if is_clause else ("", "")
    body = "" if not line.is_header else "\n  case _: pass" if line.keyword == "match" else "\n  pass"
    try:
        parse(before + line.text + body + after, line.numbers[0])
    except SyntaxError as failure:
        return failure.msg
    return None


def _repaired(text: str) -> str:
    """Undo what word processors, HTML and Markdown do to code."""
    text = re.sub(r"(?:`{3,}|</code>|</pre>)+$", "", text)
    return re.sub(r"\\([_*\[\]>])", r"\1", html.unescape(text)).translate(_TYPOGRAPHY)


def _without_magic(line: str) -> str:
    """The Python that a line of a notebook comes to."""
    bare = line.lstrip()
    timed = _TIMED.fullmatch(bare)
    code = timed[1] or timed[2] if timed else "pass" if _HARMLESS_MAGIC.match(bare) else bare
    return line[: len(line) - len(bare)] + code


def logical_lines(lines: NumberedLines) -> Iterator[LogicalLine]:
    """Every line but blanks and comments, valid or not."""
    lines = list(lines)
    at, after_blank = 0, True
    while at < len(lines):
        number, raw = lines[at]
        if raw.lstrip()[:1] in ("%", "!"):
            lines[at] = number, raw = number, _without_magic(raw)
        bare = raw.lstrip()
        if bare[:1] in ("", "#"):
            at, after_blank = at + 1, after_blank or not bare
            continue
        indent = len(raw[: len(raw) - len(bare)].expandtabs(8))
        line, end = LogicalLine((number,), indent, bare.rstrip(), "invalid syntax", False, after_blank), at + 1
        if _MAY_BE_CODE.match(bare) or (indent and bare[0] != "@"):
            end, is_header = _extent(lines, at, len(raw) - len(bare))
            numbers, texts = zip(*lines[at:end], strict=True)
            line = line._replace(numbers=numbers, text="\n".join(texts).strip(), is_header=is_header)
            line = line._replace(numbers=numbers[: line.text.count("\n") + 1], error=_error(line))
            if line.error and (text := _repaired(line.text)) != line.text and not _error(line._replace(text=text)):
                line = line._replace(text=text, error=None) if text.count("\n") < len(line.numbers) else line
        yield line
        at, after_blank = end, not lines[end - 1][1].strip()


def _is_open(line: str) -> bool:
    return line.count("(") + line.count("[") > line.count(")") + line.count("]")


def unwrapped(lines: NumberedLines) -> NumberedLines | None:
    """The lines with those joined that a terminal broke at its edge. None if no width fits the code."""
    width = max((len(line) for _, line in lines if "fd." in line or "torch." in line), default=0)
    if width < _NARROWEST_WRAP:
        return None
    joined: NumberedLines = []
    last = 0
    for number, line in lines:
        so_far = joined[-1][1] if joined else ""
        is_whole = so_far.endswith((")", "]", ",", ":")) and not _is_open(so_far) and line[:1] not in tuple(".,)]")
        # An editor may have trimmed a space at the edge.
        if line and (last == width or (last == width - 1 and _is_open(so_far))) and not is_whole:
            joined[-1] = joined[-1][0], so_far + " " * (width - last) + line
        else:
            joined.append((number, line))
        last = len(line)
    return joined if len(joined) < len(lines) else None
