"""Running uv, with the package index that the user has configured."""

import configparser
import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from fuseir.diagnostics import FuseirError
from fuseir.releases.cache import Notify, quiet

_running: set[subprocess.Popen[str]] = set()


class UvError(Exception):
    """A failure of uv, in its own words on one line."""


def uv(*arguments: str | Path, notify: Notify = quiet) -> str:
    """Run uv and return its standard output. Downloads are reported through `notify`."""
    environment = dict(os.environ)
    if (from_pip := _pip_index()) and not _uv_has_index():
        environment["UV_DEFAULT_INDEX"] = from_pip
    return _run(arguments, environment, notify)


def stop_uv() -> None:
    """End the uv processes of all threads, so that an interrupted command need not wait for a download."""
    for process in list(_running):
        process.kill()


def index_locations() -> list[str]:
    """The URLs of the indexes that uv would install from, in the order in which it asks them."""
    found = re.findall(r"^--(extra-)?index-url (\S+)", uv(*_SHOW_INDEXES), re.MULTILINE)
    return [url for extra, url in found if extra] + [url for extra, url in found if not extra]


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


# uv has no command that shows its settings, but it names its indexes above an empty resolution.
_SHOW_INDEXES = ("pip", "compile", "-", "--emit-index-url", "--no-header", "--python", sys.executable)


def _uv_has_index() -> bool:
    """Whether the user has set uv's own default index."""
    unconfigured = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    default = _run((*_SHOW_INDEXES, "--no-config", "--no-cache"), unconfigured, quiet)
    return _run(_SHOW_INDEXES, dict(os.environ), quiet).splitlines()[:1] != default.splitlines()[:1]


def _pip_index() -> str | None:
    """The index that pip is set to use, if any. Many users have set only that, and uv ignores it."""
    if chosen := os.environ.get("PIP_INDEX_URL"):
        return chosen
    user = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    files = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", os.path.expanduser("~/.pip/pip.conf")]
    files += [str(user / "pip/pip.conf"), f"{sys.prefix}/pip.conf", os.environ.get("PIP_CONFIG_FILE", "")]
    settings = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error, UnicodeError):
        settings.read([] if files[-1] == os.devnull else files)
    places = [(section, key) for section in ("install", "global") for key in ("index-url", "index_url")]
    return next((settings.get(*place) for place in places if settings.has_option(*place)), None)


def _binary() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        if found := shutil.which("uv"):
            return found
    raise FuseirError("no-uv", "uv is needed to list and install releases: run `pip install uv`")


def _run(arguments: tuple[str | Path, ...], environment: dict[str, str], notify: Notify) -> str:
    said = []
    with subprocess.Popen(
        [_binary(), "--color", "never", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        env=environment,
        # Away from the user's project, whose constraints and overrides are not meant for these environments.
        cwd="/",
    ) as process:
        assert process.stdout and process.stderr
        _running.add(process)
        try:
            for line in map(str.strip, process.stderr):
                if line.startswith("Downloading "):
                    notify(f"downloading {line.removeprefix('Downloading ')}")
                elif not line.startswith(("Downloaded ", "Using ", "Resolved ")):
                    said.append(line)
            output = process.stdout.read()
        except BaseException:
            process.kill()
            raise
        finally:
            _running.discard(process)
    if process.returncode:
        reason = re.sub(r"[^ -~]", "", " ".join(said[-12:])).strip().removeprefix("error: ")
        raise UvError(without_credentials(reason or f"uv ended with status {process.returncode}"))
    return output
