"""Takes the release and the GPU from a repro's header, where the user names none."""

import contextlib
import sys
from collections.abc import Callable
from datetime import date
from importlib.util import find_spec
from pathlib import Path

from fuseir.diagnostics import Diagnostic, FuseirError, note, warning
from fuseir.ir import Fusion
from fuseir.probe.devices.models import DEFAULT_MODEL, model_for
from fuseir.probe.service import Probes
from fuseir.releases.catalog import Build, bundled_builds
from fuseir.releases.release import Release, installed_builds, own_release
from fuseir.releases.spec import choose, period_of
from fuseir.releases.versions import commit_of, is_build_name, is_label, number_of
from fuseir.workflows.options import Listener, Probing

Say = Callable[[Diagnostic], None]


def as_filed(probing: Probing, fusion: Fusion, source: str, listener: Listener, release: bool = True) -> Probing:
    """The user's options, completed from the header. With `release`, the header's is installed if need be.

    `probing.on` must name the device, or be None for the compile-only one.
    """

    def say(found: Diagnostic) -> None:
        listener.say([found], source)

    if fusion.gpu and probing.gpu is None and probing.on != "gpu":
        probing = probing._replace(gpu=_model(fusion.gpu, say))
    if fusion.release and probing.nvfuser is None and release:
        probing = probing._replace(
            nvfuser=_release(fusion.release, say, Probes(probing.executor, notify=listener.notify))
        )
    return probing


def other_hardware(fusion: Fusion, actual: str) -> list[Diagnostic]:
    """A warning, if the real GPU that a fusion ran on is not the one in its header."""
    if fusion.gpu is None or fusion.gpu.split() == actual.split():
        return []
    return [warning("other-gpu", f"it was filed on {fusion.gpu} and ran on {actual}, where it may behave otherwise")]


def _model(gpu: str, say: Say) -> str:
    model, is_exact = model_for(gpu)
    if not is_exact:
        message = f"it was filed on {gpu}, which is not modelled; using the {model}, where it may behave otherwise"
        say(warning("other-gpu", f"{message}. --gpu names another"))
    elif model != DEFAULT_MODEL:
        say(note("as-filed", f"modelling {gpu}, on which it was filed; --gpu names another"))
    return model


def _release(filed: str, say: Say, probes: Probes) -> str | None:
    """The name of the release to run in place of the one that was filed. None stands for the default."""
    # Only a version is taken from a file, and never the path of a program.
    version, commit = number_of(filed), commit_of(filed)
    label = filed if is_label(filed) or is_build_name(filed) else version
    if label is None or not (is_label(label) or is_build_name(label)):
        say(warning("other-build", f"{filed[:60]!r} is not a version of nvFuser; using the default release"))
        return None
    own = _own_release()
    if own and own.version == version and (commit is None or (own.commit or "")[:7] == commit[:7]):
        say(note("as-filed", f"using this Python's nvFuser, which is the {filed} on which it was filed"))
        return own.name
    build = _build(label, say)
    try:
        probes.obtain(build)
    except FuseirError as failure:
        at_hand: list[Build | Release] = [*installed_builds(), *filter(None, [own])]
        why = f"it was filed on nvFuser {filed}, and {failure.diagnostic.message.rstrip('.')}"
        if not at_hand:
            raise FuseirError(failure.diagnostic.code, f"{why}. --nvfuser names another release") from None
        nearest = min(at_hand, key=lambda other: abs(other.date - build.date))
        say(warning("other-build", f"{why}. Using {nearest.name}, the nearest that is installed"))
        return nearest.name
    if build.name == filed or (commit and (build.commit or "")[:7] == commit[:7]):
        say(note("as-filed", f"using nvFuser {build.name}, the {filed} on which it was filed; --nvfuser names another"))
    else:
        kin = "of the same version" if build.version == version else "the nearest"
        message = f"it was filed on nvFuser {filed}, and no build is known to be that one; using {build.name}, {kin}"
        say(warning("other-build", f"{message}. --nvfuser names another"))
    return build.name


def _own_release() -> Release | None:
    if find_spec("nvfuser") or find_spec("nvfuser_direct"):
        with contextlib.suppress(FuseirError):
            return own_release(Path(sys.executable))
    return None


def _build(label: str, say: Say) -> Build:
    """The build of that commit, or else the last of that version, or else the nearest in time."""

    def say_other(found: Diagnostic) -> None:
        if found.code != "other-build":
            say(found)

    with contextlib.suppress(FuseirError):
        if isinstance(build := choose(label, say_other), Build) and build.pythons:
            return build
    _, first, last = period_of(label)

    def days_off(day: date) -> int:
        return max((first - day).days, (day - last).days)

    return min((*bundled_builds(), *installed_builds()), key=lambda build: days_off(build.date))
