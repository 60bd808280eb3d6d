"""What the runtime starts for a kernel that is not in its cache: PTX in, a program out, and a copy in the cache.

usage: translator.py FOLDER_WITH_LARK KERNEL_NAME CACHE_FILE
"""

import contextlib
import gc
import os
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


def main(packages: str, name: str, cache_file: str) -> None:
    gc.disable()
    sys.path.append(packages)
    # fuseir's own __init__ imports the whole API, which takes longer than most translations.
    sys.modules["fuseir"] = package = ModuleType("fuseir")
    package.__path__ = [str(Path(__file__).parents[3])]
    from fuseir.ptx.program import translate

    path = Path(cache_file)
    # It works without a cache.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    parser_cache = path.parent.with_name("parser") if os.access(path.parent, os.W_OK) else None
    program = translate(sys.stdin.buffer.read().decode("ascii", errors="backslashreplace"), name, parser_cache)
    print(program, end="", flush=True)
    with contextlib.suppress(OSError):
        keep(path, program)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
