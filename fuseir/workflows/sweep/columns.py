"""The releases, GPU models and options under which a sweep tries each fusion."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fuseir.diagnostics import FuseirError, note, warning
from fuseir.probe.devices.device import Device
from fuseir.probe.job import Job, Limits, Variables
from fuseir.probe.outcome import RESOURCES
from fuseir.probe.service import Probes
from fuseir.releases.install import download_megabytes, size_text
from fuseir.releases.release import Release
from fuseir.releases.spec import Choice, choose, choose_range, is_range, name_of
from fuseir.sweeps import Swept
from fuseir.workflows.options import Listener, Probing
from fuseir.workflows.placement import device_of

_OPTION = re.compile(r"(NVFUSER_[A-Z0-9_]+)=([^\0]+)")


class Setting(NamedTuple):
    """All that a row's probes share, besides its fusion."""

    device: Device
    gpu: str | None
    variables: Variables

    @property
    def options(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.variables)


@dataclass(frozen=True, eq=False)
class Column:
    """One release under one setting."""

    release: Release | None
    blank: Job | None
    obstacle: str = ""
    """Why it has no release, or no job."""


def settings_of(probing: Probing, options: Sequence[str]) -> list[Setting]:
    """Each GPU model, first with no options and then with each set of them."""
    models = [name.strip() for name in (probing.gpu or "").split(",") if name.strip()]
    devices = dict.fromkeys(device_of(probing._replace(gpu=model or None)) for model in models or [""])
    variants = dict.fromkeys([(), *map(_variables, options)])
    return [Setting(device, getattr(device, "model", None), variables) for device in devices for variables in variants]


def _variables(text: str) -> Variables:
    try:
        found = [_OPTION.fullmatch(word) for word in shlex.split(text)]
    except ValueError:
        found = []
    if not found or not all(found):
        message = f"--options takes nvFuser's variables, such as NVFUSER_DISABLE=resize_scheduler, and not {text!r}"
        raise FuseirError("bad-usage", message)
    pairs = [(one[1], one[2]) for one in found if one]
    return tuple((name, ",".join(value for other, value in pairs if other == name)) for name in sorted(dict(pairs)))


def choices_of(versions: str, listener: Listener) -> dict[str, Choice]:
    """The releases in the order of `bisect`, by their keys in the report. Those of a list keep the user's spelling."""
    if "," not in versions and is_range(versions):
        ranged = choose_range(versions, listener.tell)
        choices = {name_of(choice): choice for choice in ranged if isinstance(choice, Path) or choice.pythons}
    else:
        order = choose_range(f"{versions},", lambda _: None)
        typed = {word: choose(word, listener.tell) for word in map(str.strip, versions.split(",")) if word}
        choices = dict(sorted(typed.items(), key=lambda pair: order.index(pair[1])))
        if list(choices) != list(typed):
            listener.tell(note("oldest-first", f"the releases are compared oldest first: {', '.join(choices)}"))
    if not choices:
        raise FuseirError("bad-release", f"{versions!r} holds no release that can be installed")
    return choices


def columns_of(
    choices: dict[str, Choice], settings: Sequence[Setting], limits: Limits, probes: Probes, listener: Listener
) -> tuple[list[Swept], dict[tuple[str, Setting], Column]]:
    """Install the releases. The columns of each are together, so that it is loaded once for each device."""
    builds = [choice for choice in choices.values() if not isinstance(choice, Path)]
    if settings and not probes.cluster and (megabytes := download_megabytes(builds)):
        listener.notify(f"installing releases: at most {size_text(megabytes)} to download")
    # Two spellings may mean one build.
    opened = {choice: _opened(choice, settings, limits, probes, listener) for choice in dict.fromkeys(choices.values())}
    swept, columns = list[Swept](), dict[tuple[str, Setting], Column]()
    for key, choice in choices.items():
        release, own = opened[choice]
        swept.append(Swept(key, release.title, release.commit) if release else Swept(key, name_of(choice)))
        columns |= {(key, setting): column for setting, column in zip(settings, own, strict=True)}
    return swept, columns


def _opened(
    choice: Choice, settings: Sequence[Setting], limits: Limits, probes: Probes, listener: Listener
) -> tuple[Release | None, list[Column]]:
    refusals = [None if isinstance(choice, Path) else setting.device.refusal(choice) for setting in settings]
    if all(refusals):
        return None, [Column(None, None, str(refusal)) for refusal in refusals]
    try:
        release = probes.obtain(choice)
    except FuseirError as failure:
        if failure.diagnostic.code != "install-failed":
            raise
        listener.tell(warning("install-failed", failure.diagnostic.message))
        return None, [Column(None, None, failure.diagnostic.message) for _ in settings]

    def blank(setting: Setting) -> Job:
        lists = {name: value for name, value in setting.variables if name.endswith(("ABLE", "DUMP"))}
        others = {name: value for name, value in setting.variables if name not in lists}
        job = probes.job(release, setting.device, limits)
        return job.with_env(**others).with_options(lists).with_options(RESOURCES)

    pairs = zip(settings, refusals, strict=True)
    return release, [Column(None, None, refusal) if refusal else Column(release, blank(one)) for one, refusal in pairs]
