"""Writing files so that a failure leaves the old content whole, and finding out early that one can't be written."""

import contextlib
import errno
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from fuseir.diagnostics import FuseirError

_MOST_LINKS = 40


def refuse_to_overwrite(path: Path | None, *sources: str | Path | None) -> None:
    """Raise if `path` is one of the files that are read. The source `-` is the file on standard input."""
    if path is None or str(path) == "-":
        return
    for source in filter(None, sources):
        with contextlib.suppress(OSError, ValueError):
            if path.is_file() and os.path.samestat(path.stat(), os.fstat(0) if source == "-" else os.stat(source)):
                role = "the file on standard input" if source == "-" else "also an input"
                raise FuseirError("would-overwrite", f"{path} is {role}; write the result to another file")


def is_stream(path: Path) -> bool:
    """Whether it must be written through, and not replaced: a device, a pipe, or an open file such as /dev/stdout."""
    return _descriptor(path) is not None or (os.path.exists(path) and not os.path.isfile(path) and not path.is_dir())


def is_rewritable(path: Path | None) -> bool:
    """Whether it can be written again and again, which standard output, a pipe or a device can't."""
    return path is not None and str(path) != "-" and not is_stream(path)


def require_writable(path: Path) -> None:
    """Raise now if `write_atomically` would fail later for want of a place or a right. It changes nothing."""
    with _writing(path):
        if (descriptor := _descriptor(path)) is not None:
            os.write(descriptor, b"")
            return
        with contextlib.suppress(FileNotFoundError):
            if stat.S_ISDIR(path.stat().st_mode):
                raise OSError("it is a folder")
            if not os.access(path, os.W_OK):
                raise OSError("it is read-only")
        if not is_stream(path):
            _try_beside(Path(os.path.realpath(path)))


def require_folder(folder: Path) -> None:
    """Raise now if files can't be written in a folder, which is to be made if it is missing."""
    with _writing(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise OSError(f"{nearest} is not a folder")
        _try_beside(nearest / "trial")


def write_atomically(path: Path, content: str | bytes) -> None:
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with _writing(path):
        if (descriptor := _descriptor(path)) is not None:
            # Opening it again would truncate a file that the shell has opened to append to.
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif is_stream(path):
            path.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as failure:
        is_orphan = failure.errno == errno.ENOENT and not path.parent.is_dir()
        reason = f"there is no folder {path.parent}" if is_orphan else failure.strerror or failure
        raise FuseirError("cannot-write", f"cannot write {path}: {reason}") from None


def _descriptor(path: Path) -> int | None:
    """The open file of this process that a path stands for, as /dev/stdout stands for 1."""
    for _ in range(_MOST_LINKS):
        place = os.path.join(os.path.realpath(path.parent), path.name)
        if found := re.fullmatch(rf"/(?:dev|proc/{os.getpid()}(?:/task/\d+)?)/fd/(\d{{1,9}})", place):
            return int(found[1])
        if not os.path.islink(place):
            break
        path = Path(place).parent / os.readlink(place)
    return None


@contextlib.contextmanager
def _partial(path: Path) -> Iterator[Path]:
    partial = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.partial")
    try:
        yield partial
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _try_beside(path: Path) -> None:
    with _partial(path) as partial:
        partial.touch(exist_ok=False)


def _replace(path: Path, data: bytes) -> None:
    with _partial(path) as partial:
        with partial.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if path.exists():
            partial.chmod(stat.S_IMODE(path.stat().st_mode))
        partial.replace(path)
