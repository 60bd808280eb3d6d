"""Native stacks: getting one from a crash, naming its frames, and reading it from an error's text."""

import bisect
import contextlib
import functools
import hashlib
import itertools
import platform
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fuseir.probe.devices.library import run_compiler
from fuseir.releases.cache import cache_root, changing_cache

_UNKNOWN = "<unknown function>"
_HANDLER = Path(__file__).with_name("crash_handler.c")
# A log may have a prefix on each line, and some releases leave out the address.
_FRAME = re.compile(
    r"frame #(?P<number>\d+): (?P<function>.+?) \+ (?P<offset>0x[0-9a-f]+|0) \((?:0x[0-9a-f]+ in )?(?P<library>.+)\)"
)
_SYMBOL = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [TtWwi] ([^@\n]+)", re.MULTILINE)
_OF_NVFUSER = re.compile(r"libnvfuser\w*\.so|/nvfuser\w*/")
_OF_THE_LANGUAGE = re.compile(r"/lib(c|stdc\+\+)\.so")
_RAISING = re.compile(r"nvf(Check|Error)Fail|torch(Check|InternalAssert)Fail|c10::Error::Error")
_BINDING = re.compile(r"pybind11::|PythonBindings")


class Frame(NamedTuple):
    number: int
    function: str
    offset: str
    """Into the function or, where that is unknown, into the library."""
    library: str

    @property
    def name(self) -> str:
        """The function without its parameters, or the library and the offset."""
        if self.function == _UNKNOWN:
            return f"{self.library.rpartition('/')[2]}+{self.offset}"
        name = self.function.replace("(anonymous namespace)::", "").partition(" [clone ")[0]
        # A pass is named only by a template's argument.
        name = name if "OptimizationPass<" in name else _without(r"(?<!operator)(?<!operator<)<[^<>]*>", name)
        name = _without(r"(?<!operator)\([^()]*\)( const)?", name).strip()
        # A template's name begins with its return type.
        return name if "operator " in name else name.rpartition(" ")[2]


def _without(nested: str, text: str) -> str:
    while (shorter := re.sub(nested, "", text)) != text:
        text = shorter
    return text


def crash_handler() -> Path:
    """The library that makes a probe print its stack as it crashes. It is built on first use."""
    mark = hashlib.sha256(_HANDLER.read_bytes()).hexdigest()[:16]
    built = cache_root() / "devices" / f"{mark}-crashes" / f"handler-{platform.machine()}.so"
    if not built.exists():
        with changing_cache():
            built.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=built.parent) as scratch:
                partial = Path(scratch, built.name)
                run_compiler(["-shared", "-o", str(partial), str(_HANDLER), "-ldl"], Path(scratch))
                partial.replace(built)
    return built


def first_stack(text: str) -> list[Frame]:
    """The frames of the first stack in a text, innermost first. Of nested errors, that is the cause's."""
    frames: list[Frame] = []
    for found in _FRAME.finditer(text):
        if frames and int(found["number"]) <= frames[-1].number:
            break
        frames.append(Frame(int(found["number"]), found["function"], found["offset"], found["library"]))
    return frames


def shortened(frames: Sequence[Frame]) -> tuple[str, ...]:
    """The names of the frames between those that raise the error and Python's. A recursion is told once."""
    inner = list(itertools.takewhile(lambda frame: not _BINDING.search(frame.function), frames))
    inner = list(itertools.dropwhile(lambda frame: _RAISING.search(frame.function), inner))
    named = [at for at, frame in enumerate(inner) if "nvfuser::" in frame.function]
    inner = inner[: named[-1] + 1] if named else inner
    depth = inner[-1].number - inner[0].number + 1 if inner else 0
    if depth == len(inner):
        return tuple(name for name, _ in itertools.groupby(frame.name for frame in inner))
    # The handler left out the middle of a very deep stack.
    near = {frame.name for at, frame in enumerate(inner) if frame.number == inner[0].number + at}
    names = list(dict.fromkeys(frame.name for frame in inner))
    return (*names[: len(near)], f"[a recursion among these, {depth:,} frames deep]", *names[len(near) :])


def with_names(text: str) -> str:
    """The text with a name for each unknown frame that its library's symbols cover. Those must be on this machine."""

    def named(frame: re.Match[str]) -> str:
        library, offset = frame["library"], int(frame["offset"], 16)
        # The symbols of torch's libraries take seconds to read.
        if frame["function"] != _UNKNOWN or not (_OF_NVFUSER.search(library) or _OF_THE_LANGUAGE.search(library)):
            return frame[0]
        functions = _functions_of(library)
        # A frame holds where its call returns to, which is past the end of a function that ends in that call.
        inside = offset - (frame["number"] != "0")
        at = bisect.bisect_right(functions, inside, key=lambda function: function[0]) - 1
        if at < 0 or inside >= functions[at][1]:
            return frame[0]
        start, _, name = functions[at]
        return frame[0].replace(f"{_UNKNOWN} + {frame['offset']}", f"{name} + {offset - start:#x}", 1)

    return _FRAME.sub(named, text)


@functools.lru_cache(maxsize=4)
def _functions_of(library: str) -> list[tuple[int, int, str]]:
    """The start, the end and the demangled name of each function. A stripped library lists only what it exports."""
    listed = ""
    for table in ([], ["--dynamic"]):
        command = ["nm", "--demangle", "--defined-only", "--print-size", "--no-sort", *table, "--", library]
        with contextlib.suppress(OSError):
            listed = listed or subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    found = ((int(start, 16), int(size, 16), name) for start, size, name in _SYMBOL.findall(listed))
    return sorted((start, start + size, name) for start, size, name in found)
