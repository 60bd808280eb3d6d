"""Inputs that the CPU device can't hold are refused at once, with sizes that it can."""

import re
import subprocess
import sys

import pytest
from repros import NEG, call, repro
from samples import CORPORA

from fuseir.analysis.sizes import sized
from fuseir.diagnostics import FuseirError
from fuseir.read import read_text
from fuseir.workflows import room
from fuseir.workflows.loading import load
from fuseir.workflows.options import Listener, Probing, Selection

HUGE = 1 << 20
OPEN = "fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)"


def script(body, *shapes):
    inputs = ", ".join(f"torch.randn({shape}, device='cuda')" for shape in shapes)
    return repro(body, f"fd.execute([{inputs}])")


TOO_LARGE = {
    "pointwise": repro(NEG, call(HUGE, HUGE)),
    "a later call": repro(NEG, call(2, 2), call(HUGE, HUGE)),
    "only the output": script(f"a = {OPEN}\nb = {OPEN}\nfd.add_output(fd.ops.matmul(a, b))", (HUGE, 2), (2, HUGE + 1)),
    "a size that is a sum": script(
        f"a = {OPEN}\nb = {OPEN}\nfd.add_output(fd.ops.add(fd.ops.cat([a, a], 1), b))", (3, HUGE**2), (3, 2 * HUGE**2)
    ),
    "an axis that must stay long": script(
        f"a = {OPEN}\nfd.add_output(fd.ops.reshape(a, [-1, 3, 1000]))", (HUGE * 64, 3000)
    ),
    "a size that is a scalar input": repro(
        f"a = {OPEN}\nn = fd.define_scalar(None, dtype=DataType.Int)\n"
        "fd.add_output(fd.ops.neg(fd.ops.reshape(a, [n, fd.ops.size(a, 0)])))",
        f"fd.execute([torch.randn({HUGE}, {HUGE * 3}, device='cuda'), {HUGE * 3}])",
    ),
    "one fixed axis": script(
        "a = fd.define_tensor(shape=[-1, 5000], contiguity=[True, True], dtype=DataType.Float)\n"
        "fd.add_output(fd.ops.sum(a, [1]))",
        (HUGE * 64, 5000),
    ),
}


def require_room(text, shapes=(), **options):
    given = load(Selection(content=text, shapes=shapes), Listener()).prepared(Listener())
    room.require_room(given, Probing(on="cpu", **options))


@pytest.mark.parametrize("text", TOO_LARGE.values(), ids=TOO_LARGE)
@pytest.mark.parametrize("options", [{}, {"memory": 2, "sanitize": True}])
def test_the_shape_that_is_offered_satisfies_the_fusion_and_fits(text, options):
    with pytest.raises(FuseirError, match="This would fit") as refusal:
        require_room(text, **options)
    require_room(text, re.findall(r"--shape (\w+=[\d,]*\d)", str(refusal.value)), **options)


def test_the_sizes_that_are_offered_are_not_needlessly_small(monkeypatch):
    monkeypatch.setattr(room, "free_memory", lambda: 10**12)
    with pytest.raises(FuseirError, match="--memory allows 16 GB") as refusal:
        require_room(TOO_LARGE["pointwise"])
    rows, columns = map(int, re.search(r"--shape T0=(\d+),(\d+)", str(refusal.value)).groups())
    assert 1 << 26 <= rows * columns <= 1 << 28


def test_fixed_sizes_are_said_to_be_fixed():
    with pytest.raises(FuseirError, match="sizes are fixed in the definition"):
        require_room(repro(NEG.replace("-1, -1", f"{HUGE}, {HUGE}"), call(HUGE, HUGE)))


def test_the_machines_own_memory_counts_too(monkeypatch):
    monkeypatch.setattr(room, "free_memory", lambda: 4 * 10**9)
    require_room(repro(NEG, call(1024, 1024)))
    with pytest.raises(FuseirError, match="this machine has 4 GB free"):
        require_room(repro(NEG, call(8192, 8192)), memory=1000)


def test_an_expanded_input_takes_only_what_is_stored():
    body = NEG.replace("[True, True]", "[None, True]")
    dense, expanded = (
        room.need_of(sized(read_text(text)[0]))
        for text in (
            repro(NEG, call(64, 64)),
            repro(body, "fd.execute([torch.randn(1, 64, device='cuda').expand(64, 64)])"),
        )
    )
    assert expanded.probe < dense.probe


@pytest.mark.parametrize(
    "command",
    [
        "run --on cpu",
        "run --sanitize --nvfuser 0.2.3",
        "rewrite --pad-hoist --on cpu",
        "reduce --on cpu",
        "bisect --versions 0.2.3..0.2.22 --regress mismatch --gpu A100",
        "diff --on cpu --nvfuser 0.2.3 --nvfuser 0.2.22",
    ],
)
def test_each_command_refuses_before_it_imports_torch_or_installs(command, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEIR_CACHE", str(tmp_path / "cache"))
    (path := tmp_path / "large.py").write_text(repro(NEG, call(HUGE, HUGE), release="0.2.22+gitc14d418"))
    without_torch = "import sys; sys.modules['torch'] = None; from fuseir.cli import app; app()"
    words = [sys.executable, "-c", without_torch, *command.split(), path]
    ran = subprocess.run(words, cwd=CORPORA.parent, capture_output=True, text=True)
    assert ran.returncode == 2 and re.search(r"--shape T0=\d+,\d+.*\[too-large\]", ran.stderr), ran.stderr
    assert not (tmp_path / "cache" / "releases").exists()
