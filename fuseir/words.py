"""Counts, lists and long text, as messages and reports show them."""

from collections.abc import Sequence


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def sentence(text: str) -> str:
    text = text.strip().removesuffix(".")
    return f"{text if text.startswith('nvFuser') else text[:1].upper() + text[1:]}."


def listing(items: Sequence[str], most: int = 16) -> str:
    return ", ".join(items[:most]) + (f", and {len(items) - most:,} more" if len(items) > most else "")


def in_prose(names: Sequence[str], most: int = 6) -> str:
    shown = [*names[:most], *([f"{len(names) - most:,} more"] if len(names) > most else [])]
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)
