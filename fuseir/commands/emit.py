from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fuseir.commands import common
from fuseir.diagnostics import FuseirError
from fuseir.report.terminal import say

if TYPE_CHECKING:
    from fuseir.ir import Fusion
    from fuseir.ops.target import Target

_LAST_WITH_LEGACY = (0, 2, 35)


def _target_of(release: str, api: common.ApiChoice) -> "Target":
    """The API and the spelling of a release. A bare version gets those of its first day, which all its builds take."""
    from fuseir.ops.target import Target
    from fuseir.releases.catalog import version_key
    from fuseir.releases.release import DIRECT_API_USABLE
    from fuseir.releases.spec import period_of

    version, first, last = period_of(release)
    has = {"legacy": version_key(version) <= _LAST_WITH_LEGACY, "direct": last >= DIRECT_API_USABLE}
    chosen = api.value if api is not common.ApiChoice.auto else "legacy" if has["legacy"] else "direct"
    if not has[chosen]:
        raise FuseirError("bad-usage", f"nvFuser {release} has no working {chosen} API; leave --api out")
    return Target("legacy" if chosen == "legacy" else "direct", first)


def write_script(
    fusion: "Fusion", source: str, api: common.ApiChoice, output: Path | None, release: str | None = None
) -> None:
    from fuseir.check.storage import Storage
    from fuseir.check.versions import version_guard, version_hazards
    from fuseir.emit.script import MODULES, emit_script

    fusion, sizes = common.prepare(fusion, source)
    target = common.target_for(api, fusion) if release is None else _target_of(release, api)
    if release is not None:
        say(version_hazards(Storage(fusion, fusion.ops), release), source)
    with common.located_in(source):
        script = emit_script(fusion, target, sizes=sizes, preamble=version_guard(fusion, MODULES[target.api]))
    common.write(script, output)


def emit(
    file: common.File = "-",
    api: common.Api = common.ApiChoice.auto,
    nvfuser: Annotated[
        str | None, typer.Option(metavar="RELEASE", help="Write for this release's API and spelling. Installs nothing.")
    ] = None,
    output: common.OutputPath = None,
    fusion: common.FusionNumber = None,
    segment: common.SegmentNumber = None,
    inputs: common.InputsPath = None,
    shape: common.Shapes = None,
    fill: common.Fills = None,
    permute: common.Permutations = None,
    alias: common.Aliases = None,
) -> None:
    """Write a script that defines the fusion and runs it, with only torch and nvFuser.

    Example: fuseir emit model.log --segment 2 -o repro.py
    """
    common.refuse_to_overwrite(output, file, inputs)
    loaded = common.load(common.Selection(file, fusion, segment, inputs, shape, fill, permute, alias))
    write_script(loaded.fusion, loaded.source, api, output, nvfuser)
