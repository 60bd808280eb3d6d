"""Takes off what loggers, CI systems, MPI launchers, diffs and quotes put before each line."""

import re
from collections.abc import Callable
from functools import lru_cache

_RANK = re.compile(r"\[(?:rank|default)? ?(\d+(?:,\d+)?)\]|^ *(\d+): |\b(?:rank|pid)[ =:]?(\d+)", re.I)
LOOKS_LIKE_IR = re.compile(
    r"\s*(?:\(? ?T\d+_|[a-z]{1,3}\d+(?: =|,| \w+$|$)|[=,)}%]|[-+*/<>&|^!]=?[<>&|]? |\(\d+\)$|[a-z_]+(?: value)? ?=|"
    r"(?:Inputs|Outputs|inputs|outputs|groups|edges|group id|group details|contiguity|Split|Outer split|Merge|Resize):|"
    r"[a-z ]+ domain ?:|TransformPrinter|Segmented_Fusion|[\w-]+\{|\(\w+\) \}|-> |Grouped|"
    r"[\w().+-]{1,40}\((?:Var|N)\)$)"
)
_DIFF_MARK = re.compile(r"[-+](?:T\d+_|\s*=|[a-z]\d+ =|\s{2,}\S)")


def rank_of(line: str) -> str | None:
    """Which process printed a line, where several write to one log."""
    found = _RANK.search(line, 0, 120)
    return found[found.lastindex or 0] if found else None


@lru_cache(maxsize=256)
def _remover(shape: str, is_punctuation: bool) -> Callable[[str], str]:
    pattern = re.compile(shape)

    def remove(line: str) -> str:
        # A logger marks only the first line of a message, and its prefix can resemble `Outputs:`.
        found = pattern.match(line) if is_punctuation or not LOOKS_LIKE_IR.match(line) else None
        return line[found.end() :] if found else line

    return remove


def _pattern_for(piece: str) -> str:
    """Match one piece of a prefix. A number or a word may be another on the next line."""
    if piece.isdigit():
        return r"\d+\b"
    return r"\s*" if piece.isspace() else r"\w+\b" if re.match(r"\w", piece) else re.escape(piece) + r"\s*"


def remover_for(prefix: str) -> Callable[[str], str] | None:
    """A function that takes prefixes like this one off a line, or None if there is nothing to take off."""
    pieces = re.findall(r"\w+|\s+|.", prefix.strip())
    if not pieces or len(pieces) > 200:
        return None
    shape = "".join(map(_pattern_for, pieces)).removesuffix(r"\s*").replace(r"\s*\s*", r"\s*")
    return _remover(r"\s*" + shape, not re.search(r"\w", prefix))


def new_side(lines: list[str]) -> list[str] | None:
    """If these lines are a diff of two dumps, the later dump, with blanks for removed lines."""
    if not any(line[:1] in "+-" and _DIFF_MARK.match(line) for line in lines):
        return None
    return ["" if line.startswith(("-", "@@")) else line.removeprefix("+") for line in lines]
