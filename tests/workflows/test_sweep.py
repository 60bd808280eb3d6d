"""What a sweep reads, runs, keeps and concludes. An executor stands in for nvFuser: test_sweep_real.py has that."""

import gzip
import itertools
import json
import os
import shutil
import time
import zipfile
from pathlib import Path

import pytest
import real
from samples import CORPORA
from swept import LACKS, THREE, Scripted, by_table, error, ok, own_journals, script, write  # noqa: F401

import fuseir
from fuseir.probe.outcome import Outcome, resources_in
from fuseir.records import Kernel
from fuseir.sweeps import Cell
from fuseir.workflows.sweep.baseline import Baseline
from fuseir.workflows.sweep.timing import is_slower

pytestmark = pytest.mark.release
STORED = Path(__file__).parents[1] / "stored"
OTHER = "b.cpp: something else went wrong"


def passing():
    return Scripted(lambda size, job: ok())


def by_name(found):
    return {Path(row.file).stem: row for row in found.rows}


def test_a_folder_gives_each_fusion_one_probe_and_each_file_its_row(tmp_path):
    write(tmp_path / "deep" / "er", a=8, b=9)
    (tmp_path / "renamed.py").write_text("# The same as a.py\n" + script(8, name="other"))
    (tmp_path / "two.py").write_text(script(9) + script(10))
    (tmp_path / "as_json.json").write_text(fuseir.emit(fuseir.read(script(10)), format="json"))
    (tmp_path / "packed.log.gz").write_bytes(gzip.compress(script(8).encode()))
    with zipfile.ZipFile(tmp_path / "ci.zip", "w") as archive:
        archive.writestr("first.py", script(8))
        archive.writestr("logs/second.py", script(11))
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    found = fuseir.sweep([tmp_path, tmp_path / "two.py"], [real.NEWEST], executor=(executor := passing()))
    places = [(os.path.relpath(row.file, tmp_path), row.fusion) for row in found.rows]
    assert places == [
        *[("as_json.json", 0), ("ci.zip", 0), ("ci.zip", 1), ("deep/er/a.py", 0), ("deep/er/b.py", 0)],
        *[("packed.log.gz", 0), ("renamed.py", 0), ("two.py", 0), ("two.py", 1)],
    ]
    assert len(executor.jobs) == found.fusions == found.probes == 4
    assert {row.last.outcome for row in found.rows} == {"ok"}
    assert "logs/second.py" in found.rows[2].notes[0]


def test_what_is_no_input_is_skipped_and_what_cannot_be_read_is_a_row(tmp_path):
    write(tmp_path, good=8), write(tmp_path / ".git", hidden=9), write(tmp_path / "venv", library=9)
    dump = (CORPORA / "dumps/0.2.36/pad_fill.log").read_text()
    skipped = {"README.md": "Hello\n", "helper.py": "x = 1\n", "__init__.py": "", "weights.bin": "\0\1" * 999}
    rows = {
        "prose.py": ("this is no Python at all\n", "no-dump"),
        "noise.txt": ("\0\1\2\3" * 99, "binary-input"),
        "silent.log": ("step 1\n", "no-dump"),
        "unknown.py": (script(op="frobnicate"), "unknown-op"),
        "cut.log": (dump[: dump.index("%kernel_math") + 60], "cut-off"),
        "bad.json": ('{"version": 1, "fusions": [', "bad-json"),
    }
    for name, text in {**skipped, **{name: text for name, (text, _) in rows.items()}, "venv/pyvenv.cfg": "x"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "gone.py").symlink_to("nowhere")
    (tmp_path / "short.log.gz").write_bytes(gzip.compress(dump.encode())[:40])
    os.mkfifo(tmp_path / "pipe")
    found = fuseir.sweep(tmp_path, THREE, executor=passing())
    assert {Path(one.file).name for one in found.skipped} == {*skipped, ".git", "venv", "pipe"}
    problems = {Path(row.file).name: row.problem.rpartition("[")[2][:-1] for row in found.rows if row.problem}
    assert problems == {name: code for name, (_, code) in rows.items()} | {
        "gone.py": "cannot-read",
        "short.log.gz": "bad-archive",
    }
    assert {outcome for row in found.rows if row.problem for outcome in row.outcomes.values()} == {"unavailable"}
    assert by_name(found)["good"].last.outcome == "ok" and not found.findings
    named = fuseir.sweep([tmp_path / "good.py", tmp_path / "README.md"], THREE, executor=passing())
    assert "found no nvFuser dump" in named.rows[1].problem


@pytest.mark.parametrize("log", ["dumps/0.2.22/cat_relu.log", "passes/0.2.36/split_heads.log"])
def test_the_stages_and_repeats_of_a_log_are_one_row(log, tmp_path):
    (path := tmp_path / "run.log").write_text((CORPORA / log).read_text() * 3)
    (row,) = fuseir.sweep(path, [real.NEWEST], executor=passing()).rows
    assert len(row.lines) >= 3 and row.last.outcome == "ok"


def test_a_capture_with_its_segments_is_one_row():
    (row,) = fuseir.sweep(STORED / "capture/pad_fill.direct.json", [real.NEWEST], executor=passing()).rows
    assert (row.fusion, row.notes) == (0, ())


def test_guesses_are_said_in_the_row():
    dump = (CORPORA / "dumps/0.2.36/pad_fill.log").read_text()
    (row,) = fuseir.sweep(dump[dump.index("Segmented_Fusion Dump") :], [real.NEWEST], executor=passing()).rows
    assert any("fill" in note for note in row.notes) and any("size" in note for note in row.notes)


def test_execute_runs_only_what_mentions_nvfuser(tmp_path):
    (tmp_path / "opaque.py").write_text(script("len(open(__file__).read(12))"))
    (tmp_path / "setup.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    seen = []
    fuseir.sweep(tmp_path, [real.NEWEST], execute=True, executor=Scripted(lambda size, _: seen.append(size) or ok()))
    assert seen == [12] and not (tmp_path / "ran").exists()


def test_changes_and_causes(tmp_path):
    spilling = ok(resources=(Kernel("pointwise", 255, 8, 8, 4),))
    table = {
        2: ("broke", [ok(), ok(), error()]),
        3: ("fixed", [error("moved.cpp: it went wrong here"), ok(), ok()]),
        4: ("segments", [ok(2), ok(2), ok(1)]),
        5: (None, [ok(), error("SIGSEGV", "crash"), ok()]),
        6: (None, [error(OTHER), error(OTHER), error()]),
        7: (None, [LACKS, ok(), error()]),
        8: (None, [error(), error(), LACKS]),
        9: (None, [ok(resources=(Kernel("pointwise", 32, 0, 0, 0),)), ok(), spilling]),
    }
    write(tmp_path, **{f"f{size}": size for size in table})
    executor = by_table({size: outcomes for size, (_, outcomes) in table.items()})
    found = fuseir.sweep(tmp_path, THREE[::-1], executor=executor)
    rows = by_name(found)
    assert [row.change for row in found.rows] == [change for change, _ in table.values()]
    assert [job.release for job in executor.jobs] == [name for name in THREE for _ in table]
    assert [step.changes for step in rows["f5"].steps] == [("broke",), ("fixed",)]
    assert (rows["f6"].changes, rows["f9"].changes, rows["f9"].last.spills) == (("cause",), ("registers", "spills"), 12)
    assert found.findings == [rows["f2"], rows["f6"], rows["f7"]]
    causes = [(cause.signature, cause.rows, cause.vague) for cause in found.causes]
    assert causes[0] == (error().signature, (0, 1, 4, 5, 6), False)
    assert sorted(causes[1:]) == [("SIGSEGV", (3,), True), (OTHER, (4,), False)]


def test_a_first_release_that_tests_nothing_is_warned_of():
    with pytest.warns(fuseir.FuseirWarning, match="untested"):
        found = fuseir.sweep(script(2), THREE, executor=by_table({2: [LACKS, ok(), ok()]}))
    assert found.rows[0].change is None


def test_the_keys_are_the_releases_as_they_were_given():
    spellings = ["2024-10-30", real.OLD, "0.2.36+git7e04d26"]
    found = fuseir.sweep(script(), spellings, executor=(executor := passing()))
    assert list(found.rows[0].outcomes) == spellings
    assert [one.build for one in found.releases] == [real.OLD, real.OLD, real.NEWEST] and len(executor.jobs) == 2


def test_each_model_and_set_of_options_has_a_row(monkeypatch):
    monkeypatch.setenv("NVFUSER_DISABLE", "own")

    def answer(_, job):
        return error() if dict(job.env)["NVFUSER_DISABLE"] == "own,fma" else ok(1 + (job.device.model == "A100"))

    found = fuseir.sweep(
        script(), [real.NEWEST], gpu="H100,a100", options="NVFUSER_DISABLE=fma", executor=Scripted(answer)
    )
    assert [(row.gpu, row.options, row.setting_changes, row.change) for row in found.rows] == [
        ("H100", "", (), None),
        ("H100", "NVFUSER_DISABLE=fma", ("broke",), None),
        ("A100", "", ("segments",), None),
        ("A100", "NVFUSER_DISABLE=fma", ("broke",), None),
    ]


def test_the_journal_spares_all_but_what_is_new(tmp_path, monkeypatch):
    folder = write(tmp_path / "first", a=2, b=3)

    def probes(versions=THREE[:2], **options):
        return fuseir.sweep(folder, versions, executor=passing(), **options).probes

    assert probes() == 4
    with monkeypatch.context() as patch:
        patch.setattr("fuseir.workflows.sweep.reading.places_in", None)
        folder = Path(shutil.move(folder, tmp_path / "moved"))
        assert probes() == 0
    write(folder, c=4)
    assert [probes(), probes(THREE), probes(timeout=5), probes(fresh=True), probes(THREE)] == [2, 3, 6, 6, 0]


def test_an_interrupted_sweep_goes_on(tmp_path):
    def answer(size, job):
        if size == 4:
            raise KeyboardInterrupt
        return ok()

    write(tmp_path, a=2, b=3, c=4)
    with pytest.raises(KeyboardInterrupt):
        fuseir.sweep(tmp_path, [real.NEWEST], executor=Scripted(answer))
    found = fuseir.sweep(tmp_path, [real.NEWEST], executor=passing())
    assert (found.resumed, found.probes) == (2, 1)


def test_a_fault_or_an_obstacle_costs_one_cell_and_is_not_kept(tmp_path):
    def answer(size, job):
        return ok(1 // (size - 3)) if size < 5 else Outcome("unavailable", message="No space left on device")

    found = fuseir.sweep(write(tmp_path, a=3, b=4, c=5), [real.NEWEST], executor=Scripted(answer))
    assert [row.last.outcome for row in found.rows] == ["unavailable", "ok", "unavailable"]
    assert "ZeroDivisionError" in found.rows[0].last.message
    assert fuseir.sweep(tmp_path, [real.NEWEST], executor=passing()).probes == 2


def test_no_more_than_jobs_run_at_once_and_what_lacked_memory_runs_alone():
    def answer(size, job):
        time.sleep(0.002)
        is_first = sum(job.scripts == other.scripts for other in executor.jobs) == 1
        return Outcome("unavailable", message="CUDA out of memory") if size == 7 and is_first else ok()

    executor = Scripted(answer)
    found = fuseir.sweep([script(size) for size in range(2, 42)], [real.NEWEST], jobs=8, executor=executor)
    assert 1 < executor.most_at_once <= 8 and len(executor.jobs) == 41
    assert {row.last.outcome for row in found.rows} == {"ok"}


def test_a_baseline_leaves_only_what_is_new(tmp_path):
    table = {
        2: [error(), error(), error("moved.cpp: it went wrong here")],
        3: [error(), error(), error(OTHER)],
        4: [error(), ok(), error()],
        5: [ok(), ok(), LACKS],
        6: [error(), error(), error()],
        7: [error(), error(), error()],
        8: [error(), error(), error()],
        9: [ok(), ok(), ok()],
    }
    write(tmp_path / "old", same=2, other=3, back=4, lost=5, edited=6, spoilt=9)
    earlier = fuseir.sweep(tmp_path / "old", THREE[:2], executor=by_table(table))
    (saved := tmp_path / "baseline.json").write_text(json.dumps(earlier.to_json(), indent=2), encoding="utf-16")
    folder = write(tmp_path / "old", edited=7, added=8)
    (folder / "moved").mkdir()
    (folder / "same.py").rename(folder / "moved/renamed.py")
    (folder / "spoilt.py").write_text("no Python any more\n")
    for baseline in (earlier, saved):
        found = fuseir.sweep(folder, [real.NEWEST], baseline=baseline, executor=by_table(table))
        new = {Path(row.file).stem: row.finding for row in found.findings}
        assert new == {"other": "fails", "back": "fails", "added": "fails", "lost": "untested", "spoilt": "untested"}
        assert {name for name, row in by_name(found).items() if row.known} == {"renamed", "edited"}
    assert not fuseir.sweep(folder, THREE, baseline=found, executor=by_table(table)).findings


def test_a_stored_report_still_serves_as_a_baseline(tmp_path):
    def sweep(outcome):
        path, baseline = CORPORA / "failing/scaled_cat.py", STORED / "sweep/report.json"
        return fuseir.sweep(path, [real.OLD], baseline=baseline, fresh=True, executor=Scripted(lambda *_: outcome))

    assert not sweep(error("SIGSEGV", "crash")).findings and sweep(error()).findings
    newer = {**json.loads((STORED / "sweep/report.json").read_text()), "format": 2}
    for content, code in ((json.dumps(newer), "baseline-version"), ("[]", "bad-baseline"), ("{", "bad-baseline")):
        (path := tmp_path / "other.json").write_text(content)
        with pytest.raises(fuseir.FuseirError) as raised:
            Baseline(path)
        assert raised.value.diagnostic.code == code


def timed(microseconds, device="H100"):
    return Outcome("ok", entrants=(ok(microseconds=(microseconds,) * 5, device=device),))


def test_slower_is_confirmed_with_nothing_else_running(tmp_path):
    later = {
        2: itertools.repeat(timed(150)),
        3: itertools.chain([timed(300)], itertools.repeat(timed(101))),
        4: itertools.repeat(timed(105)),
        5: itertools.repeat(timed(300, "A100")),
        6: itertools.cycle([timed(150), timed(150), timed(99)]),
    }
    executor = Scripted(lambda size, job: timed(100) if job.release == real.OLD else next(later[size]))

    def sweep(**options):
        return fuseir.sweep(tmp_path, [real.OLD, real.NEWEST], on="gpu", jobs=4, executor=executor, **options)

    write(tmp_path, **{f"f{size}": size for size in later})
    found = sweep()
    assert [row.change for row in found.rows] == ["slower", None, None, None, None]
    assert found.findings == [found.rows[0]] and found.rows[0].last.microseconds == (150,) * 3
    again = sweep(baseline=found)
    assert again.resumed == 0 and again.rows[0].known and not again.findings
    later[2] = itertools.repeat(timed(200))
    assert sweep(baseline=found).findings


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [([10, 10, 10], [12, 12, 12], True), ([2, 2, 2], [2.6, 2.6, 2.6], False), ([10, 14, 15], [15.5, 16, 16], False)],
)
def test_noise_is_not_slower(before, after, expected):
    assert is_slower(before, after, 0.1) == expected


def test_what_a_gpu_cannot_time_is_still_run_and_said_so():
    def answer(_, job):
        if job.heat:
            return Outcome("unavailable", message="cannot run: no profiler")
        return Outcome("unavailable", message="torch gives no reference: why") if job.reference else ok()

    cell = fuseir.sweep(script(), [real.NEWEST], on="gpu", executor=Scripted(answer)).rows[0].last
    assert (cell.outcome, cell.compared, cell.microseconds) == ("ok", False, ())
    assert [note.rpartition(" ")[2] for note in cell.notes] == ["[not-timed]", "[not-compared]"]


def test_tensors_that_the_cpu_device_cannot_hold_are_unavailable():
    found = fuseir.sweep([script(10**11), script()], [real.NEWEST], on="cpu", executor=passing())
    assert [row.last.outcome for row in found.rows] == ["unavailable", "ok"] and "too-large" in found.rows[
        0
    ].last.message


def test_a_sweep_that_tests_nothing_raises(tmp_path):
    for paths, code in (
        (tmp_path, "no-dump"),
        ([script(), tmp_path / "typo"], "cannot-read"),
        (script(), "untestable"),
    ):
        with pytest.raises(fuseir.FuseirError) as raised:
            fuseir.sweep(paths, [real.NEWEST], executor=Scripted(lambda *_: LACKS))
        assert raised.value.diagnostic.code == code


def test_the_figures_of_ptxas_are_those_of_each_kernel_and_not_of_its_callees():
    def log(name, registers, frame):
        return (
            f"ptxas info    : Compiling entry function '{name}' for 'sm_90a'\n"
            "ptxas info    : Function properties for helper\n"
            "ptxas         .     1 bytes stack frame, 1 bytes spill stores, 1 bytes spill loads\n"
            f"ptxas info    : Function properties for {name}\n"
            "ptxas         .     {} bytes stack frame, {} bytes spill stores, {} bytes spill loads\n".format(*frame)
            + f"ptxas info    : Used {registers} registers, used 0 barriers\n"
        )

    dump = log("_Z9nvfuser_inner_persistent_f0_c1_r0_g10E", 255, (24, 16, 8))
    dump += log("_Z9nvfuser_pointwise_f0_c1_r0_g2E", 17, (0, 0, 0))
    kernels = resources_in(dump)
    assert kernels == (Kernel("pointwise", 17, 0, 0, 0), Kernel("inner_persistent", 255, 24, 16, 8))
    assert Cell.from_json(json.loads(json.dumps((cell := Cell("ok", kernels=kernels)).to_json()))) == cell
