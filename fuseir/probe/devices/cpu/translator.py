"""The process that the runtime asks for the program of a kernel that is not in its cache.

    translator.py FOLDER_WITH_LARK CACHE_FOLDER

A request is a line with the kernel's key and the lengths of its name and its PTX, and then those two.
"""

import contextlib
import gc
import os
import signal
import sys
from pathlib import Path
from types import ModuleType

MOST_KERNELS = 4000


def keep(path: Path, program: str) -> None:
    """Store a program, and make room by removing the older half of the cache."""
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_text(program)
    partial.replace(path)
    # A name is a hash, so this looks once in 256 times.
    if path.name.endswith("00") and len(kept := list(path.parent.iterdir())) > MOST_KERNELS:
        for old in sorted(kept, key=os.path.getmtime)[: -MOST_KERNELS // 2]:
            old.unlink()


def main(packages: str, cache_folder: str) -> None:
    # It ends quietly with its client, also on Ctrl-C.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    gc.disable()
    sys.path.append(packages)
    # fuseir's own __init__ imports the whole API, which takes longer than most translations.
    sys.modules["fuseir"] = package = ModuleType("fuseir")
    package.__path__ = [str(Path(__file__).parents[3])]
    from fuseir.ptx.program import translate
    from fuseir.ptx.syntax import parse

    folder, requests = Path(cache_folder), sys.stdin.buffer
    # It works without a cache.
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    parser_cache = folder.with_name("parser") if os.access(folder, os.W_OK) else None
    parse("", parser_cache)
    gc.freeze()
    with contextlib.suppress(ConnectionResetError):
        for line in requests:
            key, *lengths = line.decode().split()
            name, ptx = (requests.read(int(length)).decode("ascii", errors="replace") for length in lengths)
            if len(ptx) < int(lengths[1]):
                # The client was killed, and half a kernel must not be cached.
                break
            program = translate(ptx, name, parser_cache)
            with contextlib.suppress(OSError):
                keep(folder / key, program)
            print(program, end="", flush=True)
            gc.collect()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
