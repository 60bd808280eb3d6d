"""One probe, as a value."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from fuseir.ir import Fusion
from fuseir.probe.devices.device import Device
from fuseir.probe.journal import digest

if TYPE_CHECKING:
    from fuseir.analysis.replay import OutputType

Extra = Literal["output", "kernels", "results", "stack"]
Variables = tuple[tuple[str, str], ...]
SCRIPT_VARIABLE = "FUSEIR_SCRIPT"
STOP_VARIABLE = "FUSEIR_STOP_AT_SEGMENTS"
SHARING_VARIABLE = "FUSEIR_SHARE_PROCESS"
_VARIABLE = re.compile(r"\b[TSbdfic]\d+\b")


class Limits(NamedTuple):
    seconds: float = 600
    gigabytes: float = 16
    """Resident memory of the probe and everything that it starts."""


class Heat(NamedTuple):
    """Forms of one fusion that one process tries in turn, so that they share CUDA's start and the reference."""

    scripts: tuple[str, ...]
    """In one API, and with the same calls."""
    rounds: int = 1
    """How often each is timed by its kernels. It takes a real GPU, unless it is 0."""
    thorough: bool = True
    """Whether results that are close to torch's are still judged in full."""
    seconds: float = 1e9
    """No further script is begun after so long."""


class Job(NamedTuple):
    """Everything that an outcome depends on. It pickles, and running it twice does no harm."""

    release: str | None
    """A dated build, or the path of a Python. None for a command that brings its own nvFuser."""
    device: Device
    scripts: tuple[tuple[str, str], ...] = ()
    """The text for each Python API. They are tried in turn, until the release has all that one calls."""
    command: str | None = None
    """A line for the shell, to run in place of the script. It finds the script's path in `{}` and $FUSEIR_SCRIPT."""
    env: Variables = ()
    """Variables to set. nvFuser's options reach a probe only in this way."""
    limits: Limits = Limits()
    inputs: bytes | None = None
    """A `.pt` file with inputs that replace the script's own."""
    reference: Fusion | None = None
    """The scripts' fusion, with its sizes, if the results are to be compared with torch."""
    timed_runs: int = 0
    """Each is a process of its own, since times vary more between processes than within one."""
    keep: tuple[Extra, ...] = ()
    """The bulky parts that the outcome is to have."""
    repeat: int = 0
    """Tells runs apart that are meant to be separate, as of a flaky failure."""
    context: str = ""
    """Stands for what it depends on and does not hold, such as the user's own build or programs."""
    types: tuple[tuple[OutputType, ...] | None, ...] = ()
    """What each of the script's calls must return, or None where that is not known."""
    heat: Heat | None = None
    """Runs in place of `scripts`, and is compared with `reference` on the device."""

    def key(self) -> str:
        """Its name in the cache and the journal."""
        plain = self._replace(
            scripts=tuple((api, script_key(script)) for api, script in self.scripts), inputs=None, reference=None
        )
        # The types follow from the scripts, and an outcome from the journal is judged by them anew.
        fields = {name: value for name, value in plain._asdict().items() if name not in ("types", "heat")}
        fields |= {"heat": self.heat} if self.heat else {}
        inputs = self.inputs and hashlib.sha256(self.inputs).hexdigest()
        return digest(fields, inputs, self.reference is not None, host_of(self.device), *self.device.revision())

    def with_env(self, **variables: str) -> Job:
        return self._replace(env=tuple(sorted({**dict(self.env), **variables}.items())))

    def with_options(self, options: Mapping[str, str]) -> Job:
        """Add to the lists of options in these variables."""
        return self.with_env(**_joined(dict(self.env), options))

    def in_shared_process(self) -> Job:
        """The job, allowed to follow others like it in one process, which spares it CUDA's start.

        What they leave behind may bear on its outcome, so a failure counts only once it has shown without this.
        """
        return self.with_env(**{SHARING_VARIABLE: "1"})

    def up_to_segments(self) -> Job:
        """The job, ended once nvFuser has printed its first segments. Its `ok` says no more than that it got there."""
        unchecked = self._replace(inputs=None, reference=None, types=(), timed_runs=0, keep=("output",))
        return unchecked.with_env(**{STOP_VARIABLE: "1"})


def _joined(variables: Mapping[str, str], options: Mapping[str, str]) -> dict[str, str]:
    return {**variables, **{name: f"{variables.get(name, '')},{more}".lstrip(",") for name, more in options.items()}}


def script_key(script: str) -> str:
    """Text that is equal for scripts which differ only in their comments and the names of their variables."""
    names: dict[str, str] = {}
    code = re.sub(r"^#.*\n", "", script, flags=re.MULTILINE)
    return _VARIABLE.sub(lambda found: names.setdefault(found[0], f"v{len(names)}"), code)


def host_of(device: Device) -> str | None:
    """This machine's name, if the device's results depend on the machine."""
    return platform.node() if device.is_hardware else None


def nvfuser_settings() -> dict[str, str]:
    """The user's variables that change what nvFuser does."""
    names = (name for name in sorted(os.environ) if name.startswith("NVFUSER_") and name != "NVFUSER_DUMP")
    return {name: os.environ[name] for name in names}


def nvfuser_options() -> dict[str, str]:
    """Of those variables, the ones that enable or disable options."""
    return {name: value for name, value in nvfuser_settings().items() if name.endswith("ABLE")}


def options_for_shell(more: Mapping[str, str] | None = None) -> list[str]:
    """The options that the user has enabled or disabled, and `more`, as words to put before a command."""
    settings = _joined(nvfuser_settings(), more or {})
    return [f"{name}={shlex.quote(value)}" for name, value in settings.items() if name.endswith("ABLE")]
