"""Forks probes from one warm process, and holds each to its limits.

Reads one JSON request a line, and answers each with a line when its process has ended. When its input
closes, as it does however fuseir ends, it kills whatever is still running and removes its folder.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import resource
import runpy
import select
import shutil
import signal
import sys
import time
import traceback
from collections import defaultdict
from typing import Any, NoReturn

PROBE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "probe.py")
CHECK_SECONDS = 0.1
Request = dict[str, Any]


def start(request: Request, answers: int) -> int:
    preload(request["preload"])
    request["started"] = time.monotonic()
    pid = os.fork()
    if pid == 0:
        os.close(answers)
        become_probe(request)
    return pid


def preload(modules: list[str]) -> None:
    for module in modules:
        # The probe meets the same failure, and reports it.
        with contextlib.suppress(Exception):
            importlib.import_module(module)


def become_probe(request: Request) -> NoReturn:
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        folder = request["folder"]
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            os.dup2(os.open(os.path.join(folder, name), os.O_WRONLY | os.O_CREAT), descriptor)
        os.environ.update(request["environment"])
        os.chdir(request["cwd"])
        if command := request["command"]:
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.execvp(command[0], command)
        torch = sys.modules.get("torch")
        if torch and torch.cuda._is_in_bad_fork():
            os.execv(sys.executable, [sys.executable, PROBE])
        runpy.run_path(PROBE, run_name="__main__")
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    os._exit(127)


def sessions() -> dict[int, list[tuple[int, int]]]:
    """The id and resident bytes of every process, by session."""
    found = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stream:
            fields = stream.read().rpartition(b")")[2].split()
            found[int(fields[3])].append((int(name), int(fields[21]) * resource.getpagesize()))
    return found


def end(pid: int) -> int:
    """Kills a probe and what it started, and returns its exit code. Its id stays ours until the wait."""
    for kill, victim in [(os.kill, pid), (os.killpg, pid), *((os.kill, p) for p, _ in sessions()[pid])]:
        with contextlib.suppress(OSError):
            kill(victim, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def has_printed(request: Request) -> bool:
    """Whether a probe has printed the text at which it is to be stopped. Each call reads on from the last."""
    if "until" not in request:
        return False
    wanted = request["until"].encode()
    with contextlib.suppress(OSError), open(os.path.join(request["folder"], "stdout"), "rb") as stream:
        stream.seek(request.get("searched", 0))
        found = wanted in stream.read()
        request["searched"] = max(0, stream.tell() - len(wanted))
        return found
    return False


def supervise(running: dict[int, Request], answers: int) -> None:
    members = sessions() if running else {}
    for pid, request in list(running.items()):
        seconds = time.monotonic() - request["started"]
        if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) or has_printed(request):
            limit = None
        elif seconds > request["seconds"]:
            limit = "time"
        elif sum(resident for _, resident in members.get(pid, ())) > request["bytes"]:
            limit = "memory"
        else:
            continue
        del running[pid]
        answer = {"folder": request["folder"], "code": end(pid), "limit": limit, "seconds": seconds}
        os.write(answers, json.dumps(answer).encode() + b"\n")


def serve(root: str, modules: list[str]) -> None:
    answers = os.dup(1)
    os.dup2(2, 1)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    running: dict[int, Request] = {}
    pending = b""
    try:
        preload(modules)
        while True:
            readable = select.select([0, woken], [], [], CHECK_SECONDS if running else None)[0]
            if woken in readable:
                os.read(woken, 4096)
            if 0 in readable:
                if not (received := os.read(0, 1 << 16)):
                    return
                *lines, pending = (pending + received).split(b"\n")
                for request in map(json.loads, lines):
                    running[start(request, answers)] = request
            supervise(running, answers)
    finally:
        for pid in running:
            end(pid)
        shutil.rmtree(root, ignore_errors=True)


if __name__ == "__main__":
    del sys.path[0]
    try:
        serve(sys.argv[1], sys.argv[2:])
    except BaseException:
        traceback.print_exc()
    # torch takes a noticeable time to shut down.
    os._exit(0)
