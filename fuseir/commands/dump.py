import itertools
from pathlib import Path

import typer

from fuseir.commands import options
from fuseir.commands.options import argument, option
from fuseir.commands.writing import write
from fuseir.diagnostics import Diagnostic, note, warning
from fuseir.files import require_writable
from fuseir.probe.devices import DEVICES
from fuseir.report.terminal import Terminal, say
from fuseir.words import count
from fuseir.workflows.options import Probing

_WHERE = "`cpu` and `compile` need no GPU, and `compile` computes nothing. With --nvfuser, `gpu` or else `cpu`."
_MODEL = "The GPU that `--on compile` or `--on cpu` models. The default is H100."


def _unused_path() -> Path:
    names = (Path(f"fusions{f'-{count}' if count else ''}.json") for count in itertools.count())
    return next(path for path in names if not path.exists())


def dump(
    command: list[str] = argument("-- COMMAND...", "The program and its arguments.", ...),
    output: Path | None = option("-o --output PATH", "By default a new fusions.json."),
    segments: bool = option("--segments", "Also save each fusion as nvFuser segmented it.", False),
    nvfuser: str | None = option("--nvfuser RELEASE|PYTHON", "Make `python` this release's."),
    on: str | None = option(f"--on {'|'.join(DEVICES)}", _WHERE),
    gpu: str | None = option("--gpu MODEL", _MODEL),
    sanitize: options.Sanitize = False,
) -> None:
    """Run a program and save its fusions, with the inputs, fill values and aliases that a printed dump loses.

    Example: fuseir dump -o fusions.json -- python train.py --steps 1
    """
    import tempfile

    from fuseir.emit.json import emit_json
    from fuseir.probe.capture.program import run_watched
    from fuseir.probe.capture.records import collect
    from fuseir.workflows.dump import surroundings

    if output is None:
        require_writable(_unused_path())
    probing = Probing(gpu=gpu, on=on, nvfuser=nvfuser, sanitize=sanitize)
    said: list[Diagnostic] = []
    with tempfile.TemporaryDirectory(prefix="fuseir-dump-") as folder:
        with surroundings(probing, Terminal()) as environment:
            status = run_watched(command, Path(folder), environment, segments)
        fusions = collect(Path(folder), said)
    if fusions:
        path = output or _unused_path()
        write(emit_json(fusions, said), path)
        said.append(note("captured", f"saved {count(len(fusions), 'fusion')} to {path}"))
    else:
        hint = "" if segments else " For a C++ program, or a Python started with -I or -E, add --segments."
        said.append(warning("nothing-captured", f"the program ran no nvFuser fusion, so nothing was saved.{hint}"))
    say(said)
    raise typer.Exit(status)
