"""The command line. Each command is the function of its name, in the module of its name in fuseir/commands."""

import atexit
import gc
import importlib
from collections.abc import Iterator, Mapping
from typing import Any

import typer

from fuseir.commands.errors import reporting_errors
from fuseir.commands.options import option, with_groups
from fuseir.commands.process import prepare_streams
from fuseir.commands.writing import checking_outputs, write
from fuseir.version import __version__

COMMANDS = (
    "parse",
    "check",
    "guard",
    "emit",
    "run",
    "explain",
    "rewrite",
    "diff",
    "view",
    "bisect",
    "reduce",
    "sweep",
    "fuzz",
    "dump",
    "releases",
)


class _Commands(Mapping[str, Any]):
    """Builds a command when it is asked for, since building them all takes as long as parsing a small dump."""

    def __getitem__(self, name: str) -> Any:
        if name not in COMMANDS:
            raise KeyError(name)
        found = getattr(importlib.import_module(f"fuseir.commands.{name}"), name)
        if isinstance(found, typer.Typer):
            return typer.main.get_group(found)
        alone = typer.Typer(add_completion=False)
        alone.command(name)(reporting_errors(checking_outputs(with_groups(found))))
        return typer.main.get_command(alone)

    def __iter__(self) -> Iterator[str]:
        return iter(COMMANDS)

    def __len__(self) -> int:
        return len(COMMANDS)


class _Group(typer.core.TyperGroup):
    def __init__(self, **settings: Any) -> None:
        # The IR is many small records with no cycles, and by default the collector walks them again and again.
        gc.set_threshold(200_000, 50, 100)
        atexit.register(gc.freeze)
        super().__init__(**settings)
        self.commands = _Commands()  # type: ignore[assignment]

    def main(self, *args: Any, **settings: Any) -> Any:
        prepare_streams()
        return super().main(*args, **settings)


_SETTINGS = {"help_option_names": ["-h", "--help"]}
app = typer.Typer(cls=_Group, no_args_is_help=True, pretty_exceptions_enable=False, context_settings=_SETTINGS)


@reporting_errors
def _version(wanted: bool) -> None:
    if wanted:
        write(f"fuseir {__version__}\n")
        raise typer.Exit


@app.callback()
def main(version: bool = option("--version", "Show the version.", False, callback=_version, is_eager=True)) -> None:
    """Read, check, rewrite, reduce and bisect nvFuser fusions, mostly without a GPU."""
