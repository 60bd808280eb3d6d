"""The runtime's functions, and the ways in which the device tells fuseir of a gap or a fault."""

import contextlib
import ctypes
import functools
import os
from typing import NoReturn


class Unmodelled(RuntimeError):
    """The device can't do something that a GPU can. Its text completes "does not model"."""


class AsOnCuda(Exception):
    """CUDA's own kernel refuses these arguments. The program gets a RuntimeError with this text."""


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL("libcuda.so.1")
    loaded.fuseir_host_wrote.argtypes = loaded.fuseir_written.argtypes = [ctypes.c_void_p]
    loaded.fuseir_host_wrote.restype = None
    loaded.fuseir_written.restype = ctypes.c_void_p
    return loaded


def refuse(what: str) -> NoReturn:
    """Raise an error for a gap. It is noted first, since the program may swallow the error."""
    _append("FUSEIR_UNMODELLED", what)
    raise Unmodelled(f"fuseir's CPU device does not model {what}")


def fault(kind: str, details: str) -> NoReturn:
    """End the process as the runtime does at a fault."""
    line = f"fuseir-cpu: fault: {kind}: {details}"
    _append("FUSEIR_FAULT", line)
    os.write(2, f"{line}\n".encode())
    os.abort()


def _append(variable: str, line: str) -> None:
    if path := os.environ.get(variable):
        with contextlib.suppress(OSError), open(path, "a", encoding="utf-8") as notes:
            notes.write(f"{line}\n")
