"""Reads a selection's fusions by running it, for `--execute`."""

import io
import os
import shlex
from pathlib import Path
from typing import IO

from fuseir.diagnostics import Diagnostic, FuseirError, note
from fuseir.ir import Fusion
from fuseir.probe.devices.models import MODELS, model_of
from fuseir.probe.execute.launch import execute
from fuseir.probe.execute.messages import Request
from fuseir.read import iter_fusions
from fuseir.read.script.header import read_headers, with_header
from fuseir.read.source import documents, script_text
from fuseir.workflows.options import Executing, Selection

DEFAULT_SECONDS = 120.0


def _request(executing: Executing, text: str, path: str | None, wanted: int | str | None) -> Request:
    _, arguments, seconds, gpu = executing
    if seconds is not None and not 0 < seconds <= 1e6:
        raise FuseirError("bad-usage", "--execute-timeout must be above 0, and at most 1,000,000")
    if gpu is not None and model_of(gpu) is None:
        raise FuseirError("bad-usage", f"--execute-gpu must be one of {', '.join(MODELS)}")
    try:
        words = tuple(shlex.split(arguments or ""))
    except ValueError as failure:
        raise FuseirError("bad-usage", f"--execute-args is not a line for the shell: {failure}") from None
    name = wanted.partition("#")[0] if isinstance(wanted, str) else None
    return Request(text, path, words, seconds or DEFAULT_SECONDS, seconds is not None, gpu and model_of(gpu), name)


def python_in(data: bytes) -> str | None:
    """The text, exactly as Python decodes it, if all of it is code."""
    import ast
    import warnings
    from importlib.util import decode_source

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            body = ast.parse(text := decode_source(data)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    # JSON is an expression.
    return None if all(isinstance(one, ast.Expr) and isinstance(one.value, ast.Dict) for one in body) else text


def _in_log(data: bytes) -> tuple[list[Fusion], list[Diagnostic]]:
    """What reading gives of a dump, a log or JSON. It is nothing if the input is only code, as a notebook is."""
    document = next(documents(io.BytesIO(data), None, []), None)
    if document and document.code.strip():
        return [], []
    try:
        fusions = list(iter_fusions(io.BytesIO(data), found := list[Diagnostic]()))
    except FuseirError as failure:
        if failure.diagnostic.code in ("needs-running", "bad-call", "unknown-op", "too-large"):
            return [], []
        raise
    is_log = (document and document.is_ir) or any(fusion.stage != "script" for fusion in fusions)
    return (fusions, found) if is_log else ([], [])


def executed_fusions(selection: Selection, source: str | IO[bytes], said: list[Diagnostic]) -> list[Fusion]:
    try:
        data = Path(source).read_bytes() if isinstance(source, str) else source.read()
    except OSError as failure:
        raise FuseirError("cannot-read", f"cannot read it: {failure.strerror or failure}") from None
    dumps: list[Fusion] = []
    if (text := python_in(data)) is None:
        dumps, found = _in_log(data)
        # Code that a log quotes is run only if it could not be read.
        if dumps and all(one.code != "unread-script" for one in found):
            said += [*found, note("not-executed", "all of it could be read, so nothing was run")]
            return dumps
        said += [one for one in found if one.code != "unread-script"]
        text = script_text(io.BytesIO(data))
    is_file = selection.content is None and selection.file != "-" and os.path.isfile(selection.file)
    request = _request(
        selection.executing, text, os.path.abspath(selection.file) if is_file else None, selection.fusion
    )
    headers = read_headers(text)
    scripts = [with_header(fusion, headers) for fusion in execute(request, said)]
    return [*(fusion for fusion in dumps if fusion.stage != "script"), *scripts]
