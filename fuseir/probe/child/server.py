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
import socket
import sys
import time
import traceback
from collections import defaultdict
from typing import Any, NamedTuple, NoReturn

PROBE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "probe.py")
CHECK_SECONDS, IDLE_SECONDS = 0.1, 20
MOST_IN_ONE_PROCESS = 200
Request = dict[str, Any]


class Resident(NamedTuple):
    """A probe's process that may go on to further requests of one `kind`. It sends a byte as it finishes each."""

    kind: str
    line: socket.socket


residents: dict[int, Resident] = {}
idle_since: dict[int, float] = {}


def start(request: Request, answers: int) -> int:
    preload(request["preload"])
    request["started"] = time.monotonic()
    for pid in [pid for pid in idle_since if residents[pid].kind == request.get("kind")]:
        del idle_since[pid]
        try:
            residents[pid].line.sendall(json.dumps(request).encode() + b"\n")
            return pid
        except OSError:
            end(pid)
    ours, theirs = socket.socketpair()
    pid = os.fork()
    if pid == 0:
        os.close(answers)
        for line in (ours, *(other.line for other in residents.values())):
            line.close()
        become_probe(request, theirs)
    theirs.close()
    if "kind" in request:
        residents[pid] = Resident(request["kind"], ours)
    else:
        ours.close()
    return pid


def preload(modules: list[str]) -> None:
    for module in modules:
        # The probe meets the same failure, and reports it.
        with contextlib.suppress(Exception):
            importlib.import_module(module)


def enter(request: Request) -> None:
    folder = request["folder"]
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(opened := os.open(os.path.join(folder, name), os.O_WRONLY | os.O_CREAT), descriptor)
        os.close(opened)
    os.environ.update(request["environment"])
    os.chdir(request["cwd"])


def become_probe(request: Request, line: socket.socket) -> NoReturn:
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        enter(request)
        if command := request["command"]:
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.execvp(command[0], command)
        torch = sys.modules.get("torch")
        if torch and torch.cuda._is_in_bad_fork():
            os.execv(sys.executable, [sys.executable, PROBE])
        further = line.makefile("rb")
        for left in reversed(range(MOST_IN_ONE_PROCESS)):
            runpy.run_path(PROBE, {"may_go_on": "kind" in request and left > 0}, run_name="__main__")
            line.sendall(b".")
            if not (text := further.readline()):
                os._exit(0)
            enter(json.loads(text))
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
    idle_since.pop(pid, None)
    if pid in residents:
        residents.pop(pid).line.close()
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


def has_finished(pid: int) -> bool:
    """Whether a resident has said that it is through with its request."""
    if pid not in residents or not select.select([residents[pid].line], [], [], 0)[0]:
        return False
    with contextlib.suppress(OSError):
        if residents[pid].line.recv(1):
            return True
    residents.pop(pid).line.close()
    return False


def supervise(running: dict[int, Request], answers: int) -> None:
    for pid in [pid for pid, since in idle_since.items() if time.monotonic() - since > IDLE_SECONDS]:
        end(pid)
    members = sessions() if running else {}
    for pid, request in list(running.items()):
        seconds = time.monotonic() - request["started"]
        if has_finished(pid):
            limit, idle_since[pid] = None, time.monotonic()
        elif os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) or has_printed(request):
            limit = None
        elif seconds > request["seconds"]:
            limit = "time"
        elif sum(resident for _, resident in members.get(pid, ())) > request["bytes"]:
            limit = "memory"
        else:
            continue
        del running[pid]
        code = 0 if pid in idle_since else end(pid)
        answer = {"folder": request["folder"], "code": code, "limit": limit, "seconds": seconds}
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
            lines_in_use = [residents[pid].line.fileno() for pid in running if pid in residents]
            readable = select.select(
                [0, woken, *lines_in_use], [], [], CHECK_SECONDS if running or idle_since else None
            )[0]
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
        for pid in [*running, *idle_since]:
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
