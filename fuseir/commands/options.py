"""The options that commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fuseir.emit.formats import FORMATS
from fuseir.probe.devices import DEVICES
from fuseir.workflows.options import REGRESSIONS, Probing, Selection

_WHICH, _FACTS, _RUNNING = "Which fusion", "What a dump leaves out", "Running nvFuser"


def _choice(names: Iterable[str]) -> Any:
    """The type of an option that takes one of these words. A command gets the word as a plain string."""
    return Enum("Choice", {name: name for name in names}, type=str)


if TYPE_CHECKING:
    ApiChoice = str
    DeviceChoice = str
    PlaceChoice = str
    FormatChoice = str
    RegressChoice = str
else:
    ApiChoice = _choice(("auto", "direct", "legacy"))
    DeviceChoice = _choice(DEVICES)
    PlaceChoice = _choice(("torch", *DEVICES))
    FormatChoice = _choice(FORMATS)
    RegressChoice = _choice(REGRESSIONS)


File = Annotated[
    str, typer.Argument(metavar="FILE", help="A dump, a log, a repro script or fuseir's JSON. `-` is standard input.")
]
OutputPath = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="PATH", help="Write here, not to standard output.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Report as JSON.")]
Api = Annotated[
    ApiChoice,
    typer.Option(help="nvFuser's Python API. `auto` is the one that the release at hand has, or else direct."),
]
FusionNumber = Annotated[
    int | None, typer.Option("--fusion", metavar="N", help="Which fusion of a log, from 0.", rich_help_panel=_WHICH)
]
SegmentNumber = Annotated[
    int | None,
    typer.Option(
        "--segment", metavar="N", help="Take one segment, from 0, as a fusion of its own.", rich_help_panel=_WHICH
    ),
]
InputsPath = Annotated[
    Path | None,
    typer.Option("--inputs", metavar="PATH", help="The inputs, in a .pt or .json file.", rich_help_panel=_FACTS),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="T0=2,5,10", help="An input's sizes, or a scalar's value.", rich_help_panel=_FACTS),
]
Fills = Annotated[
    list[str] | None,
    typer.Option(
        "--fill",
        metavar="T3=VALUE",
        help="A pad's fill value. With no name, that of every such pad.",
        rich_help_panel=_FACTS,
    ),
]
Permutations = Annotated[
    list[str] | None,
    typer.Option("--permute", metavar="T4=1,0,2", help="The order of a permute.", rich_help_panel=_FACTS),
]
Aliases = Annotated[
    list[str] | None,
    typer.Option("--alias", metavar="T5=T0", help="An output that updates an input in place.", rich_help_panel=_FACTS),
]


Nvfuser = Annotated[
    str | None,
    typer.Option(
        metavar="RELEASE|PYTHON",
        help="A version, a dated build, a date, `latest`, or the path of a Python. Installed if need be. "
        "The default is this Python's nvFuser, or else `latest`.",
        rich_help_panel=_RUNNING,
    ),
]
_GpuModel = Annotated[
    str | None,
    typer.Option(
        "--gpu",
        metavar="MODEL",
        help="The GPU that `--on compile` models: H100 (the default), A100 or L40S.",
        rich_help_panel=_RUNNING,
    ),
]
_Timeout = Annotated[
    float, typer.Option(metavar="SECONDS", help="The time limit of one probe.", rich_help_panel=_RUNNING)
]
_Memory = Annotated[
    float, typer.Option(metavar="GB", help="The limit on one probe's host memory.", rich_help_panel=_RUNNING)
]
Jobs = Annotated[int, typer.Option("--jobs", "-j", min=1, help="How many probes to run at once.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Forget the results of earlier runs.")]

_GROUPS: dict[Any, tuple[Any, ...]] = {
    Selection: (File, FusionNumber, SegmentNumber, InputsPath, Shapes, Fills, Permutations, Aliases),
    Probing: (Api, _GpuModel, _Timeout, _Memory),
}
"""The options that fill the first fields of each record."""


def _parameters_of(group: Any) -> Iterator[inspect.Parameter]:
    for name, annotation in zip(group._fields, _GROUPS[group], strict=False):
        default = "auto" if annotation is Api else group._field_defaults[name]
        yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _plain(value: Any) -> Any:
    """A choice as its word, with None for `auto`."""
    return value if not isinstance(value, Enum) else None if value.value == "auto" else value.value


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Let one parameter of a command stand for a group of options, which typer has no way to do."""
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
        grouped = {name: group(*map(given.pop, group._fields[: len(_GROUPS[group])])) for name, group in groups.items()}
        return command(**given, **grouped)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run
