"""`explain` on a log, with no run."""

import gzip
import io
import json
import re
import subprocess
import tempfile
import textwrap

import pytest
import real
from repros import NEG, call, repro
from samples import CORPORA, DUMPS

import fuseir as api
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.devices.device import environment
from fuseir.read.lines import Lines

release = pytest.mark.release
pytestmark = pytest.mark.filterwarnings("ignore:the log has no dump of the segments")
LOGS = "segmenter_logging,pre_segmenter_logging,fusion_ir_concretized"


def printed(source, options=LOGS):
    """The log of a script, or of the corpus's script of that name."""
    script = source if "\n" in source else (CORPORA / f"{source}.py").read_text()
    runner = real.runner(real.release(), CompileOnly(nvrtc=False))
    return runner.run(script, env={"NVFUSER_DUMP": options}).dump


@pytest.fixture(scope="module")
def log():
    return printed("cat_norm")


@pytest.fixture(scope="module")
def decisions(tmp_path_factory):
    """The segmenter's log by itself. A runner would add the dump of the segments."""
    variables = {**environment(real.release(), CompileOnly(nvrtc=False)), "NVFUSER_DUMP": "segmenter_logging"}
    command = [real.release().python, CORPORA / "cat_norm.py"]
    return subprocess.check_output(command, env=variables, cwd=tmp_path_factory.mktemp("run"), text=True)


def answers(found):
    segments = sorted((one.scheduler, sorted(one.ops)) for one in found.segments)
    return segments, sorted((cut.tensors, cut.reasons) for cut in found.cuts)


def prefixed(text, prefix):
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


@pytest.mark.parametrize("path", DUMPS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_healthy_log_has_no_blame_and_no_verdict(path):
    found = api.explain(path)
    assert (found.outcome, found.blame, found.nvfuser, found.checked) == (None, None, None, "log")
    assert len(found.segments) == len(found.stages[-1].segments) > 0


def test_a_guess_is_called_one_and_sizes_come_from_the_user(fuseir):
    path = CORPORA / "dumps/0.2.36/two_reductions.log"
    ran = fuseir("explain", path)
    assert "Probably, the reductions T4 and T8" in ran.out and "size unknown" in ran.out
    assert ran.code == 0 and "Nothing was run. The log lacks nvFuser's own reasons." in ran.out
    (cut,) = json.loads(fuseir("explain", path, "--shape", "T0=10,20", "--shape", "T1=20", "--json").out)["cuts"]
    assert (cut["tensors"], cut["bytes"], cut["details"][0]["basis"]) == (["T6"], 800, "guess")


@release
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("pre_segmenter_logging", "MarkAliasesPreparePass put it there"),
        ("fusion_ir_concretized", "a pass put it there, and the log does not show which"),
        ("fusion_ir_preseg", "the log does not show whether"),
    ],
)
def test_a_segment_set_is_traced_as_far_as_the_log_allows(options, words):
    script = repro(NEG.replace("fd.ops.neg(x)", "fd.ops.permute(fd.ops.neg(x), [1, 0])"), call(3, 5))
    (cut,) = api.explain(printed(script, options)).cuts
    assert words in cut.reasons[0].text


def test_broken_ir_is_blamed(fuseir):
    ran = fuseir("explain", CORPORA / "failing/shared_axis.txt", "--json")
    assert (ran.code, json.loads(ran.out)["blame"]["tensor"]) == (1, "T2")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(("--on", "torch"), "bad-usage"), ((), "no-dump"), (("--timeout", "0"), "bad-usage")],
)
def test_refusals(arguments, code, fuseir):
    ran = fuseir("explain", *arguments, stdin="ValueError: a loader failed\n")
    assert (ran.code, ran.out) == (2, "") and (f"[{code}]" in ran.err or "torch" in ran.err)


def test_a_traceback_alone_is_explained(fuseir):
    text = (
        'RuntimeError:  INTERNAL ASSERT FAILED at "/src/Fuser/csrc/preseg_passes/remove_empty.cpp":7, please report a '
        "bug with repro script to NVFuser at https://github.com/NVIDIA/Fuser/issues. Inputs must be padded\n"
    )
    ran = fuseir("explain", "--json", stdin=text)
    found = json.loads(ran.out)
    assert (ran.code, found["outcome"], found["blame"]["stage"], found["segments"]) == (1, "error", "pass", [])
    assert "[no-dump]" in fuseir("explain", "--on", "compile", stdin=text).err


@release
def test_the_reasons_are_nvfusers_own(log):
    found = api.explain(log)
    assert [[(one.kind, one.basis) for one in cut.reasons] for cut in found.cuts] == 2 * [
        [("input-needed", "log"), ("resize-and-reduction", "log")]
    ]
    assert found.passes and not found.diagnostics


@release
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: prefixed(text, "2026-01-02T03:04:05.678Z ").encode(),
        lambda text: prefixed(text, "[rank0]: ").encode(),
        lambda text: textwrap.indent(text, "    ").join(["```\n", "```\n"]).encode(),
        lambda text: ("step 1 loss 0.5\n" * 9000).join(["", text, ""]).encode(),
        lambda text: re.sub(r"(.{80})(?=.)", "\\1\n", text).encode(),
    ],
    ids=["utf-16", "gzip", "time", "rank", "fenced", "buried", "wrapped"],
)
def test_a_log_as_people_save_it(saved, log, decisions, tmp_path):
    for text in (log, decisions):
        (tmp_path / "saved").write_bytes(saved(text))
        assert answers(api.explain(tmp_path / "saved")) == answers(api.explain(log))


@release
def test_workers_do_not_lend_each_other_reasons(log):
    lines = [prefixed(text, f"[rank{at}]: ").splitlines() for at, text in enumerate((log, printed("two_reductions")))]
    length = max(map(len, lines))
    mixed = "\n".join(own[at] for at in range(length) for own in lines if at < len(own))
    ends = [at for at, one in enumerate(api.read_all(mixed)) if one.segments]
    found = [{reason.kind for cut in api.explain(mixed, fusion=at).cuts for reason in cut.reasons} for at in ends]
    assert sorted(map(sorted, found)) == [
        ["inner-and-outer", "unlike-reductions"],
        ["input-needed", "resize-and-reduction"],
    ]


@release
def test_the_first_compilation_with_a_cut_is_picked(log):
    found = api.explain(printed("lookup") + log + printed("two_reductions"))
    assert answers(found) == answers(api.explain(log))
    assert [one.code for one in found.diagnostics] == ["other-fusions"]


@release
def test_segments_are_rebuilt_from_the_segmenters_log_unless_it_is_cut_off(decisions):
    assert "rebuilt-segments" in [one.code for one in api.explain(decisions).diagnostics]
    entries = decisions.split("**Segmenter**")
    for kept in range(2, len(entries)):
        with pytest.raises(api.FuseirError, match="before its segments are settled"):
            api.explain("**Segmenter**".join(entries[:kept]))


def test_a_log_of_one_kernel_and_no_ir():
    found = api.explain("***Runtime***: Try to schedule fusion un-segmented:\n\n***Accepted*** as: reduction\n")
    assert [(one.scheduler, one.runs_as) for one in found.segments] == [("reduction", "kernel")]


def test_any_range_of_lines_in_any_order():
    with tempfile.TemporaryFile() as spool:
        lines = Lines(io.BytesIO("".join(f"{at}\n" for at in range(1, 10_001)).encode()), spool)
        for start, stop in [(9000, 9003), (4095, 4099), (1, 2), (9999, 20_000), (20_000, 30_000)]:
            assert list(lines.between(start, stop)) == [(at, str(at)) for at in range(start, min(stop, 10_001))]
