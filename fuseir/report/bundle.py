"""Joins a page's assets and its data into one file, which loads nothing and runs no other code."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from fuseir.report.terminal import plain


def _escaped(data: Any) -> Any:
    """Spell out the control characters in all strings, since some reorder the text around them, and stray bytes."""
    if isinstance(data, str):
        return plain(data).encode(errors="backslashreplace").decode()
    if isinstance(data, dict):
        return {key: _escaped(value) for key, value in data.items()}
    return [_escaped(item) for item in data] if isinstance(data, list | tuple) else data


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _asset(name: str) -> str:
    return (files("fuseir.report") / "assets" / name).read_text(encoding="utf-8")


def bundled(template: str, styles: Sequence[str], scripts: Sequence[str], data: Any) -> str:
    style = "".join(_asset(f"{name}.css") for name in styles)
    code = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in scripts)
    parts = {
        "policy": f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(code)}",
        "style": style,
        "code": code,
        # Only a `<` can end a script element, or start a comment in one.
        "data": json.dumps(_escaped(data), separators=(",", ":")).replace("<", "\\u003c"),
    }
    return _asset(template).format_map(parts)
