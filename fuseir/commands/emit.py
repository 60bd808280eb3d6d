from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fuseir.commands import errors, loading, options, writing
from fuseir.diagnostics import FuseirError
from fuseir.report.terminal import say

if TYPE_CHECKING:
    from fuseir.ir import Fusion
    from fuseir.ops.target import Target

_LAST_WITH_LEGACY = (0, 2, 35)


def _target_of(release: str, api: options.ApiChoice) -> "Target":
    """The API and the spelling of a release. A bare version gets those of its first day, which all its builds take."""
    from fuseir.ops.target import Target
    from fuseir.releases.catalog import version_key
    from fuseir.releases.release import DIRECT_API_USABLE
    from fuseir.releases.spec import period_of

    version, first, last = period_of(release)
    has = {"legacy": version_key(version) <= _LAST_WITH_LEGACY, "direct": last >= DIRECT_API_USABLE}
    chosen = api.value if api is not options.ApiChoice.auto else "legacy" if has["legacy"] else "direct"
    if not has[chosen]:
        raise FuseirError("bad-usage", f"nvFuser {release} has no working {chosen} API; leave --api out")
    return Target("legacy" if chosen == "legacy" else "direct", first)


def write_script(
    fusion: "Fusion", source: str, api: options.ApiChoice, output: Path | None, release: str | None = None
) -> None:
    from fuseir.analysis.check.storage import Storage
    from fuseir.analysis.check.versions import version_guard, version_hazards
    from fuseir.emit.script import MODULES, emit_script
    from fuseir.ir.graph import live_ops

    fusion, sizes = loading.prepare(fusion, source)
    target = loading.target_for(api, fusion) if release is None else _target_of(release, api)
    if release is not None:
        say(version_hazards(Storage(fusion, live_ops(fusion)), release), source)
    with errors.located_in(source):
        script = emit_script(fusion, target, sizes=sizes, preamble=version_guard(fusion, MODULES[target.api]))
    writing.write(script, output)


def emit(
    *,
    api: options.Api = options.ApiChoice.auto,
    nvfuser: Annotated[
        str | None, typer.Option(metavar="RELEASE", help="Write for this release's API and spelling. Installs nothing.")
    ] = None,
    output: options.OutputPath = None,
    selection: options.Selection,
) -> None:
    """Write a script that defines the fusion and runs it, with only torch and nvFuser.

    Example: fuseir emit model.log --segment 2 -o repro.py
    """
    writing.refuse_to_overwrite(output, selection.file, selection.inputs)
    loaded = loading.load(selection)
    write_script(loaded.fusion, loaded.source, api, output, nvfuser)
