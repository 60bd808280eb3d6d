"""The command line. Each command is a function in fuseir/commands."""

import atexit
import copy
import gc
import sys
from typing import Any

import typer

from fuseir.commands import releases
from fuseir.commands.bisect import bisect
from fuseir.commands.check import check
from fuseir.commands.diff import diff
from fuseir.commands.dump import dump
from fuseir.commands.emit import emit
from fuseir.commands.errors import reporting_errors
from fuseir.commands.guard import guard
from fuseir.commands.options import option, with_groups
from fuseir.commands.parse import parse
from fuseir.commands.reduce import reduce
from fuseir.commands.rewrite import rewrite
from fuseir.commands.run import run
from fuseir.commands.view import view
from fuseir.version import __version__


class _App(typer.Typer):
    def __call__(self, *args: Any, **options: Any) -> Any:
        """Build only the command that is named, since building them all takes as long as parsing a small dump."""
        words = (args[0] if args else options.get("args")) or sys.argv[1:]
        named = [found for found in self.registered_commands if [found.name] == list(words[:1])]
        narrowed = copy.copy(self)
        if named:
            narrowed.registered_commands, narrowed.registered_groups = named, []
        return typer.Typer.__call__(narrowed, *args, **options)


app = _App(
    no_args_is_help=True, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"fuseir {__version__}")
        raise typer.Exit


@app.callback()
def main(version: bool = option("--version", "Show the version.", False, callback=_version, is_eager=True)) -> None:
    """Read, check, rewrite, reduce and bisect nvFuser fusions, mostly without a GPU."""
    # The IR is many small records with no cycles, and by default the collector walks them again and again.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)


for _command in (parse, check, guard, emit, run, rewrite, diff, view, bisect, reduce, dump):
    app.command(_command.__name__)(reporting_errors(with_groups(_command)))
app.add_typer(releases.app, name="releases")
