"""Puts text from elsewhere into Markdown so that it stays text."""

import re


def code_span(text: str) -> str:
    text = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
    fence = _fence(text, 1)
    padding = " " if len(fence) > 1 else ""
    return text and f"{fence}{padding}{text}{padding}{fence}"


def code_block(text: str, language: str) -> str:
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
