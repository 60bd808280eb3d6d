"""The options that commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from fuseir.emit.formats import FORMATS
from fuseir.files import refuse_to_overwrite
from fuseir.probe.devices import DEVICES
from fuseir.workflows.options import REGRESSIONS, Executing, Probing, Selection, number_or_name

_WHICH, _FACTS, RUNNING = "Which fusion", "What a dump leaves out", "Running nvFuser"
_EXECUTING = "Running a script to get its fusions"


def choice(names: Iterable[str]) -> Any:
    """The type of an option that takes one of these words. A command gets the word as a plain string."""
    return Enum("Choice", {name: name for name in names}, type=str)


ApiChoice: Any = choice(("auto", "direct", "legacy"))
DeviceChoice: Any = choice(DEVICES)
PlaceChoice: Any = choice(("torch", *DEVICES))
FormatChoice: Any = choice(FORMATS)
ListingChoice: Any = choice(("summary", "ir", "json", "dot"))
RegressChoice: Any = choice(REGRESSIONS)


def option(usage: str, help: str, default: Any = None, panel: str | None = None, **settings: Any) -> Any:
    """Declare an option, as a parameter's default. `usage` has its flags and its value, as in `-o --output PATH`."""
    flags = [word for word in usage.split() if word.startswith("-")]
    metavar = " ".join(usage.split()[len(flags) :]) or None
    return typer.Option(default, *flags, metavar=metavar, help=help, rich_help_panel=panel, **settings)


def argument(metavar: str, help: str, default: Any = None) -> Any:
    return typer.Argument(default, metavar=metavar, help=help)


def _shared(usage: str, help: str, panel: str | None = None, **settings: Any) -> Any:
    return option(usage, help, ..., panel, **settings)


ANY_FILE = "A dump, a log, a repro script or fuseir's JSON. `-` is standard input."
_RELEASE = (
    "A version, a dated build, a date, `latest`, or the path of a Python. Installed if need be. "
    "The default is the one in a repro's header, or else this Python's nvFuser, or else `latest`."
)
_API = "nvFuser's Python API. `auto` is the one that the release at hand has, or else direct."
_FORMAT = (
    "What to write: a script that runs nvFuser, eager PyTorch, a test for pytest or for gtest, "
    "nvFuser's IR text or fuseir's JSON."
)
_MODEL = (
    "The GPU that `--on compile` or `--on cpu` models: H100, H200, A100, B200, GB200, L40S, RTX3090 or RTX6000Ada. "
    "The default is the one in a repro's header, or else H100."
)
_SANITIZE = "Also look for races, accesses out of bounds and outputs left unwritten. It implies `--on cpu`."
_FILL = "A pad's fill value. With no name, that of every such pad."
_FUSION = "Which fusion: its number, from 0, or the name of its function or test."
_EXECUTE = "Run the script or test module, with no GPU, and take its fusions. Use it only on code that you trust."
_EXECUTE_ARGS = "The arguments of the script, or of pytest."
_EXECUTE_TIMEOUT = "Run every case of a test, for up to this long. The default is a sample, in up to 120."
_EXECUTE_GPU = "The GPU that the script is told of. The default is the one in its header, or else H100."
_JOBS = "How many probes to run at once. The default is 1, or with --scheduler one for each of the cluster's threads."
_SCHEDULER = "Run the probes on this Dask cluster, as in tcp://10.0.0.1:8786. It needs the extra `dask`."
_SEGMENT = "Take one segment, from 0, as a fusion of its own."

File = Annotated[str, argument("FILE", ANY_FILE, ...)]
OutputPath = Annotated[Path | None, _shared("-o --output PATH", "Write here, not to standard output.")]
AsJson = Annotated[bool, _shared("--json", "Report as JSON.")]
Api = Annotated[ApiChoice, _shared("--api", _API)]
Format = Annotated[FormatChoice, _shared("--format", _FORMAT)]
WhichFusion = Annotated[str | None, _shared("--fusion N|NAME", _FUSION, _WHICH)]
SegmentNumber = Annotated[int | None, _shared("--segment N", _SEGMENT, _WHICH)]
InputsPath = Annotated[Path | None, _shared("--inputs PATH", "The inputs, in a .pt or .json file.", _FACTS)]
Shapes = Annotated[list[str] | None, _shared("--shape T0=2,5,10", "An input's sizes, or a scalar's value.", _FACTS)]
Fills = Annotated[list[str] | None, _shared("--fill T3=VALUE", _FILL, _FACTS)]
Permutations = Annotated[list[str] | None, _shared("--permute T4=1,0,2", "The order of a permute.", _FACTS)]
Aliases = Annotated[list[str] | None, _shared("--alias T5=T0", "An output that updates an input in place.", _FACTS)]
Nvfuser = Annotated[str | None, _shared("--nvfuser RELEASE|PYTHON", _RELEASE, RUNNING)]
GpuModel = Annotated[str | None, _shared("--gpu MODEL", _MODEL, RUNNING)]
Sanitize = Annotated[bool, _shared("--sanitize", _SANITIZE, RUNNING)]
Timeout = Annotated[float, _shared("--timeout SECONDS", "The time limit of one probe.", RUNNING)]
Memory = Annotated[float, _shared("--memory GB", "The limit on one probe's host memory.", RUNNING)]
Jobs = Annotated[int | None, _shared("--jobs -j", _JOBS, min=1)]
Scheduler = Annotated[str | None, _shared("--scheduler ADDRESS", _SCHEDULER, RUNNING)]
Fresh = Annotated[bool, _shared("--fresh", "Forget the results of earlier runs.")]
_EXECUTE_OPTIONS = (
    Annotated[bool, _shared("--execute", _EXECUTE, _EXECUTING)],
    Annotated[str | None, _shared("--execute-args LINE", _EXECUTE_ARGS, _EXECUTING)],
    Annotated[float | None, _shared("--execute-timeout SECONDS", _EXECUTE_TIMEOUT, _EXECUTING)],
    Annotated[str | None, _shared("--execute-gpu MODEL", _EXECUTE_GPU, _EXECUTING)],
)

_GROUPS: dict[Any, tuple[Any, ...]] = {
    Selection: (File, WhichFusion, SegmentNumber, InputsPath, Shapes, Fills, Permutations, Aliases, Executing),
    Executing: _EXECUTE_OPTIONS,
    Probing: (Api, GpuModel, Timeout, Memory),
}
"""The options that fill the first fields of each record. One group may hold another."""


def _parameters_of(group: Any) -> Iterator[inspect.Parameter]:
    for name, annotation in zip(group._fields, _GROUPS[group], strict=False):
        default = "auto" if annotation is Api else group._field_defaults[name]
        if annotation is Executing:
            yield from _parameters_of(annotation)
        else:
            yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _filled(group: Any, given: dict[str, Any]) -> Any:
    """A group's record, whose options it takes out of `given`."""
    fields = zip(group._fields, _GROUPS[group], strict=False)
    return group(*(_filled(kind, given) if kind is Executing else given.pop(name) for name, kind in fields))


def _plain(value: Any) -> Any:
    """A choice as its word, with None for `auto`."""
    return value if not isinstance(value, Enum) else None if value.value == "auto" else value.value


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Let one parameter of a command stand for a group of options, which typer has no way to do.

    It also refuses to write a result over the selected files.
    """
    declared = inspect.signature(command).parameters.values()
    groups = {one.name: group for one in declared for group in _GROUPS if one.annotation is group}
    parameters = [
        field.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for one in declared
        for field in (_parameters_of(one.annotation) if one.name in groups else [one])
    ]

    @functools.wraps(command)
    def run(**options: Any) -> Any:
        given = {name: _plain(value) for name, value in options.items()}
        if (wanted := given.get("fusion")) is not None:
            given["fusion"] = number_or_name(wanted) if isinstance(wanted, str) else list(map(number_or_name, wanted))
        grouped = {name: _filled(group, given) for name, group in groups.items()}
        if selection := grouped.get("selection"):
            refuse_to_overwrite(given.get("output") or given.get("save"), selection.file, selection.inputs)
        return command(**given, **grouped)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run
