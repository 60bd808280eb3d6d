"""The options that commands share."""

import functools
import inspect
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

_WHICH, _FACTS = "Which fusion", "What a dump leaves out"


class ApiChoice(str, Enum):
    auto = "auto"
    direct = "direct"
    legacy = "legacy"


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


class Selection(NamedTuple):
    """The file, and the options that say which fusion in it is meant and what its text leaves out."""

    file: File = "-"
    fusion: FusionNumber = None
    segment: SegmentNumber = None
    inputs: InputsPath = None
    shapes: Shapes = None
    fills: Fills = None
    permutations: Permutations = None
    aliases: Aliases = None


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """typer has no groups of options. A parameter whose type is a NamedTuple stands for that tuple's fields."""
    declared = inspect.signature(command).parameters.values()
    groups = {one.name: one.annotation for one in declared if hasattr(one.annotation, "_fields")}
    parameters = [
        field.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for one in declared
        for field in (inspect.signature(one.annotation).parameters.values() if one.name in groups else [one])
    ]

    @functools.wraps(command)
    def run(**given: Any) -> Any:
        grouped = {name: group(*map(given.pop, group._fields)) for name, group in groups.items()}
        return command(**given, **grouped)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run
