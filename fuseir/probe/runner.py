"""Runs scripts and commands under one release, each in a process and a folder of its own."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

from fuseir.diagnostics import FuseirError
from fuseir.probe.classify import Remains, command_outcome, script_outcome
from fuseir.probe.devices.device import Device, environment
from fuseir.probe.job import SHARING_VARIABLE, STOP_VARIABLE, Limits, nvfuser_settings
from fuseir.probe.outcome import SEGMENTS_END, Outcome, failed_while_printing, segments_in
from fuseir.probe.signature import hides_its_cause
from fuseir.probe.stacks import crash_handler, with_names
from fuseir.releases.cache import Notify, quiet
from fuseir.releases.release import Release

START_SECONDS = 300
"""Allowed for the import of torch, on top of a probe's own limit."""
_PROGRESS_SECONDS = 1
_NO_SEGMENTS = "nvFuser fails as it prints this fusion's segments, so they are not known"
_MOST_BYTES = 64 << 20
_under_way: set[Path] = set()
"""The folders of the probes that this process is running, in any runner."""


class Closed(Exception):
    """The runner was closed while this probe ran, so it has no outcome."""


class Runner:
    """Imports torch once, and forks every script from there. Any number of threads may use it at once.

    Closing it, or the end of this process by any means, ends every probe and removes every folder.
    """

    def __init__(
        self, release: Release, device: Device, limits: Limits | None = None, progress: Notify = quiet
    ) -> None:
        self._progress = progress
        self.release, self.device, self.limits = release, device, limits or Limits()
        self._environment = environment(release, device)
        for name in nvfuser_settings():
            del self._environment[name]
        self._lock = threading.Lock()
        self._server: _Server | None = None
        self._closed = False

    def warm(self) -> None:
        """Starts to import torch now, and returns at once."""
        self._running_server(self._preload())

    def _preload(self, script: str = "") -> list[str]:
        """The modules to import before forking. Not torch 2.1: it loads nvFuser, which then reads its options."""
        is_early = any(any(site.glob("torch-2.1.*")) for site in self.release.paths)
        more = ["torch.distributed.tensor"] if _module_of(script) == "nvfuser_direct" else []
        return [] if is_early else ["torch", *more]

    def run(
        self,
        script: str,
        *,
        env: Mapping[str, str] | None = None,
        inputs: Path | None = None,
        results: Path | None = None,
        kernels: bool = False,
        stack: bool = False,
        timed: bool = False,
        seconds: float | None = None,
        dumps: bool = True,
    ) -> Outcome:
        """Runs the text of a script that defines a fusion and executes it.

        `env` adds variables; its NVFUSER_DUMP adds to `segmented_fusion`. `inputs` is a saved list that
        replaces the script's own, and `results` receives `{outputs, inputs_after}`. Those two need
        a device with values, and `timed` a real GPU. `kernels` keeps the CUDA source, and `seconds` replaces the
        time limit. With `stack`, a crash leaves its native frames in stderr, and all frames there are named.
        Without `dumps`, nvFuser prints nothing, so the segments are not known.
        """
        if (inputs or results) and not self.device.has_values:
            raise ValueError(f"the device {self.device} has no values")
        if timed and not self.device.is_hardware:
            raise ValueError(f"the device {self.device} has no times")
        options = {
            "module": _module_of(script),
            "inputs": inputs and str(inputs.absolute()),
            "results": results and str(results.absolute()),
            "timed": timed,
            "crash_handler": stack and str(crash_handler()),
        }
        variables, preload = _dumping(env or {}, *["cuda_to_file"] if kernels else []), self._preload(script)
        variables |= {} if dumps else {"NVFUSER_DUMP": "cuda_to_file" if kernels else ""}
        server = self._running_server(preload)
        with server.probe_folder({"script.py": script, "options.json": json.dumps(options)}) as folder:
            request = {"command": None, "cwd": str(folder), "preload": preload}
            request |= {"until": SEGMENTS_END} if STOP_VARIABLE in variables else {}
            if SHARING_VARIABLE in variables:
                # nvFuser reads its variables once.
                request["kind"] = json.dumps([options["module"], variables], sort_keys=True)
            remains = self._probe(server, folder, request, variables, seconds)
            sources = tuple((path.name.lstrip("_"), _text(path)) for path in sorted(folder.glob("*.cu")))
        remains = remains._replace(stderr=with_names(remains.stderr)) if stack else remains
        outcome = replace(script_outcome(remains, self.device), kernels=sources)
        if "until" in request and SEGMENTS_END in remains.stdout:
            # How much further it came before it was stopped is chance.
            dump = "".join(remains.stdout.partition(SEGMENTS_END)[:2]) + "\n"
            return Outcome("ok", segments=segments_in(dump), device=outcome.device, seconds=outcome.seconds, dump=dump)
        run = functools.partial(self.run, script, inputs=inputs, kernels=kernels, stack=stack, seconds=seconds)
        if dumps and "until" not in request and failed_while_printing(outcome):
            # The user's own run prints nothing.
            plain = run(env=env, results=results, timed=timed, dumps=False)
            return replace(plain, message=_NO_SEGMENTS) if plain.kind == "ok" else plain
        disabled = (env or {}).get("NVFUSER_DISABLE", "")
        if hides_its_cause(outcome.message) and "parallel_compile" not in disabled:
            serial = {**(env or {}), "NVFUSER_DISABLE": f"{disabled},parallel_compile".lstrip(",")}
            again = run(env=serial, dumps=dumps)
            return again if again.failed else outcome
        return outcome

    def run_heat(
        self, first: str, files: Mapping[str, str | bytes], heat: dict[str, Any], env: Mapping[str, str], seconds: float
    ) -> Remains:
        """Runs child/heat.py on these files, with `heat` for its options. `first` is the text of its first script."""
        server = self._running_server(preload := self._preload(first))
        options = {"module": _module_of(first), "crash_handler": None, "heat": heat}
        with server.probe_folder({**files, "options.json": json.dumps(options)}) as folder:
            request = {"command": None, "cwd": str(folder), "preload": preload}
            return self._probe(server, folder, request, _dumping(env), seconds)

    def run_command(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        seconds: float | None = None,
    ) -> Outcome:
        """Runs a program, with no shell, for which `python` on PATH is this release's.

        Exit code 0 is `ok`, 125 to 127 are `unavailable` and others `error`; see `Outcome.exit_code`.
        """
        server = self._running_server([])
        launcher = f'#!/bin/sh\nexec {shlex.quote(str(self.release.python))} "$@"\n'
        # The user's own Python may have another name, or a neighbour of that name.
        launchers = dict.fromkeys(("python", "python3"), launcher) if self.release.stamp else {}
        with server.probe_folder(launchers) as folder:
            for name in launchers:
                (folder / name).chmod(0o700)
                env = {**(env or {}), "PATH": f"{folder}{os.pathsep}{self._environment['PATH']}"}
            request = {"command": list(command), "cwd": str(Path.cwd()), "preload": []}
            return command_outcome(self._probe(server, folder, request, env or {}, seconds), self.device)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._server:
                self._server.stop()

    def _running_server(self, preload: list[str]) -> _Server:
        with self._lock:
            if self._closed:
                raise Closed
            if self._server is None or self._server.ended:
                if self._server:
                    self._server.stop()
                self._server = _Server(self.release.python, self._environment, preload)
            return self._server

    def _probe(
        self,
        server: _Server,
        folder: Path,
        request: dict[str, Any],
        env: Mapping[str, str],
        seconds: float | None,
    ) -> Remains:
        limits = self.limits._replace(seconds=seconds or self.limits.seconds)
        own = {f"FUSEIR_{name.upper()}": str(folder / name) for name in ("unmodelled", "fault", "progress")}
        own["TMPDIR"] = str(folder / "tmp")
        request |= {"folder": str(folder), "environment": {**env, **own}}
        request |= {"seconds": limits.seconds, "bytes": limits.gigabytes * 1e9}
        heard = ""

        def pass_on_progress() -> None:
            nonlocal heard
            if (latest := _progress_in(folder)) not in ("", heard):
                self._progress(heard := latest)

        with _share_of_cores(folder) as cores:
            own_choice = self._environment.get("FUSEIR_THREADS")
            request["environment"].setdefault("FUSEIR_THREADS", own_choice or str(cores))
            answer = server.ask(request, limits.seconds + START_SECONDS, pass_on_progress)
        remains = Remains(
            exit_code=answer.get("code"),
            exceeded={"time": f"{limits.seconds:g} s", "memory": f"{limits.gigabytes:g} GB"}.get(answer["limit"]),
            limit=answer["limit"],
            seconds=answer.get("seconds", 0.0),
            report=json.loads(_text(folder / "report.json") or "{}"),
            stdout=_text(folder / "stdout"),
            stderr=_text(folder / "stderr") or answer.get("stderr", ""),
            unmodelled=tuple(dict.fromkeys(_text(folder / "unmodelled").splitlines())),
            faults=_text(folder / "fault"),
            progress=_progress_in(folder) or heard,
        )
        # Closing removes the folder, so what was just read may be incomplete.
        if self._closed:
            raise Closed
        return remains


class _Server:
    """The parent's end of child/server.py."""

    def __init__(self, python: Path, variables: dict[str, str], preload: list[str]) -> None:
        self.ended = False
        self._waiting: dict[str, Future[dict[str, Any]]] = {}
        self._lock = threading.Lock()
        with _temporary_files():
            # It also removes what a probe made read-only, and goes as Python exits if nobody has stopped the server.
            self._folder = tempfile.TemporaryDirectory(prefix="fuseir-", ignore_cleanup_errors=True)
            self._root = Path(self._folder.name)
            self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by the reader)
        program = Path(__file__).with_name("child") / "server.py"
        try:
            self._process = subprocess.Popen(
                [python, program, self._root, *preload],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                # Importing torch can make folders too.
                env={**variables, "TMPDIR": str(self._root)},
                # Out of reach of Ctrl-C, which must not pass for a crash of the probe.
                start_new_session=True,
            )
        except OSError as failure:
            self._folder.cleanup()
            raise FuseirError("bad-python", f"cannot run {python}: {failure.strerror}") from None
        self._reader = threading.Thread(target=self._read_answers, daemon=True)
        self._reader.start()

    @contextlib.contextmanager
    def probe_folder(self, files: Mapping[str, str | bytes]) -> Iterator[Path]:
        folder = self._root / os.urandom(6).hex()
        try:
            with _temporary_files():
                (folder / "tmp").mkdir(parents=True)
                for name, content in files.items():
                    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            if self.ended:
                self._folder.cleanup()

    def ask(self, request: dict[str, Any], patience: float, meanwhile: Callable[[], None]) -> dict[str, Any]:
        answer: Future[dict[str, Any]] = Future()
        assert self._process.stdin
        with self._lock:
            if self.ended:
                return {"limit": None}
            self._waiting[request["folder"]] = answer
        with contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        watchdog = threading.Timer(min(patience, threading.TIMEOUT_MAX), self.stop)
        watchdog.daemon = True
        watchdog.start()
        try:
            while not wait([answer], _PROGRESS_SECONDS).done:
                meanwhile()
            return answer.result()
        finally:
            watchdog.cancel()

    def stop(self) -> None:
        assert self._process.stdin
        self._process.terminate()
        self._reader.join(5)
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self.ended = True
        self._folder.cleanup()

    def _read_answers(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines, self._log:
            for line in lines:
                # A sitecustomize may print before the server takes over its output.
                with contextlib.suppress(ValueError, KeyError, TypeError):
                    answer = json.loads(line)
                    self._waiting.pop(answer["folder"]).set_result(answer)
            self._log.seek(0)
            said = self._log.read()[-2000:].decode(errors="replace")
        with self._lock:
            self.ended = True
            for waiting in self._waiting.values():
                waiting.set_result({"limit": None, "stderr": said})


def _module_of(script: str) -> str:
    return "nvfuser_direct" if re.search(r"^\s*(from|import) nvfuser_direct\b", script, re.MULTILINE) else "nvfuser"


def _dumping(env: Mapping[str, str], *more: str) -> dict[str, str]:
    """The variables, with the dump of the segments added, from which an outcome is read."""
    return {**env, "NVFUSER_DUMP": ",".join(filter(None, ["segmented_fusion", *more, env.get("NVFUSER_DUMP")]))}


@contextlib.contextmanager
def _share_of_cores(folder: Path) -> Iterator[int]:
    """How many threads a probe that starts now may use, beside those that are under way."""
    _under_way.add(folder)
    try:
        yield max(1, len(os.sched_getaffinity(0)) // len(_under_way))
    finally:
        _under_way.discard(folder)


def _progress_in(folder: Path) -> str:
    found = re.fullmatch(r"(\S+) (\d+) (\d+)\s*", _text(folder / "progress"))
    return f"block {int(found[2]):,} of {int(found[3]):,} in the kernel {found[1]}" if found else ""


@contextlib.contextmanager
def _temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        message = f"cannot write a probe's temporary files: {failure.strerror}. Set TMPDIR to a folder with room."
        raise FuseirError("cannot-write", message) from None


def _text(path: Path) -> str:
    """A file that may be missing. Of a huge one, the start and the end: the passes come first, the segments last."""
    try:
        with path.open("rb") as stream:
            start = stream.read(_MOST_BYTES // 2)
            left_out = max(0, path.stat().st_size - _MOST_BYTES)
            stream.seek(left_out, os.SEEK_CUR)
            gap = f"\n[{left_out:,} bytes left out]\n".encode() if left_out else b""
            return (start + gap + stream.read(_MOST_BYTES // 2)).decode(errors="replace")
    except OSError:
        return ""
