"""The options that workflows share, and the listener that hears from them. The commands and the API fill these in."""

import contextlib
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.ir import Fusion
from fuseir.records import Progress

if TYPE_CHECKING:
    from fuseir.probe.job import Limits
    from fuseir.probe.service import Probes
    from fuseir.releases.release import Release


REGRESSIONS = ("error", "segments", "mismatch", "slower")
"""What a bisection can look for."""
TUNING_SECONDS = 60
HANG_SECONDS = 60
"""One of the small fusions of `fuzz` that takes so long counts as a hang."""
CUT_PROBES = 6
"""So few keep `explain` within twice the cost of a run."""


class Executing(NamedTuple):
    """Whether a script is run to get its fusions, and how."""

    execute: bool = False
    execute_args: str | None = None
    execute_timeout: float | None = None
    execute_gpu: str | None = None


class Selection(NamedTuple):
    """A file, which fusion in it is meant, and what its text leaves out."""

    file: str = "-"
    fusion: int | str | None = None
    """Its number, or its name."""
    segment: int | None = None
    inputs: Path | None = None
    shapes: Sequence[str] | None = None
    fills: Sequence[str] | None = None
    permutations: Sequence[str] | None = None
    aliases: Sequence[str] | None = None
    executing: Executing = Executing()
    content: Fusion | str | None = None
    """A fusion or a text that the caller holds. `file` is then only its name."""
    tensors: Sequence[Any] | None = None
    """Inputs that the caller holds, in place of the file `inputs`."""

    @property
    def source(self) -> str:
        """The name to give in diagnostics."""
        return source_name(self.file)

    @property
    def is_whole_file(self) -> bool:
        """Whether nothing in it is about one fusion."""
        return self == Selection(self.file, executing=self.executing)


class Probing(NamedTuple):
    """How real nvFuser is run."""

    api: str | None = None
    gpu: str | None = None
    timeout: float = 600.0
    memory: float = 16.0
    executor: Executor | None = None
    on: str | None = None
    nvfuser: str | None = None
    sanitize: bool = False

    def limits(self) -> "Limits":
        from fuseir.probe.job import Limits

        if not (self.timeout > 0 and self.memory > 0):
            raise FuseirError("bad-usage", "--timeout and --memory must be above 0")
        return Limits(float(self.timeout), float(self.memory))


class Searching(NamedTuple):
    """What a bisection and a reduction are both asked."""

    match: str | None = None
    command: str | None = None
    jobs: int = 1
    fresh: bool = False

    def pattern(self) -> re.Pattern[str] | None:
        try:
            return None if self.match is None else re.compile(self.match)
        except re.error as failure:
            raise FuseirError("bad-usage", f"--match is not a regular expression: {failure}") from None


class Budget(NamedTuple):
    """What a tuning may spend."""

    seconds: float = TUNING_SECONDS
    jobs: int | None = None
    """None for one on each core."""
    fresh: bool = False


class Question(NamedTuple):
    """The parts of an explanation that are asked for in full. With none, it has each in short."""

    cuts: bool = False
    passes: bool = False
    blame: bool = False
    probes: int = CUT_PROBES
    """How many may be spent on finding the ops that cause a cut."""

    @property
    def is_general(self) -> bool:
        return not (self.cuts or self.passes or self.blame)

    @property
    def needs_kernels(self) -> bool:
        return self.blame or not (self.cuts or self.passes)


class Listener:
    """Hears what a workflow has to say while it runs. This base ignores it all."""

    _last_in_passing = float("-inf")

    def say(self, diagnostics: Iterable[Diagnostic], source: str | None = None) -> None:
        """Diagnostics, about the file `source` if there is one."""

    def progress(self, event: Progress) -> None:
        """A step of a long task. Any thread may report one."""

    def reading(self, name: str, size: int | None) -> contextlib.AbstractContextManager[Callable[[int], None] | None]:
        """Spans the reading of a file, and may give a function to call with the size of each piece."""
        return contextlib.nullcontext()

    def tell(self, diagnostic: Diagnostic) -> None:
        self.say([diagnostic])

    def notify(self, message: str) -> None:
        self.progress(Progress(message))

    def in_passing(self, message: str) -> None:
        self._last_in_passing = time.monotonic()
        self.progress(Progress(message, passing=True))

    @contextlib.contextmanager
    def waiting(self, doing: str) -> Iterator[None]:
        """Spans a step that can't tell how far it is. Another thread reports each second in which it says nothing."""
        import threading

        is_over = threading.Event()

        def tick() -> None:
            seconds = 0
            while not is_over.wait(1):
                seconds += 1
                if time.monotonic() - self._last_in_passing > 2:
                    self.progress(Progress(f"{doing}: {seconds} s", passing=True))

        (ticker := threading.Thread(target=tick, daemon=True)).start()
        try:
            yield
        finally:
            is_over.set()
            ticker.join()


def number_or_name(text: str) -> int | str:
    """What the value of `--fusion` means."""
    return int(text) if re.fullmatch(r"\s*[-+]?[0-9]{1,18}\s*", text) else text


def source_name(file: str) -> str:
    return "<stdin>" if file == "-" else file


@contextlib.contextmanager
def located_in(file: str) -> Iterator[None]:
    """Errors raised in here are about this file."""
    try:
        yield
    except FuseirError as failure:
        failure.source = failure.source or source_name(file)
        raise


def checked_name(release: "Release") -> str | None:
    """A release as `check --nvfuser` takes it. None for a build of which fuseir knows nothing."""
    from fuseir.releases.versions import is_build_name, is_label

    return release.name if is_build_name(release.name) else release.label if is_label(release.label) else None


def open_release(spelling: str | None, listener: Listener, probes: "Probes | None" = None) -> "Release":
    """The release for `--nvfuser`, installed if need be: where the `probes` run, or else here."""
    from fuseir.releases import install, spec

    choice = spec.choose(spelling, listener.tell)
    return probes.obtain(choice) if probes else install.obtain(choice, listener.notify)
