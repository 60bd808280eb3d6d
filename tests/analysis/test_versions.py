"""Known miscompilations: `check --nvfuser`, the guard in emitted scripts, and the real releases behind both."""

import json
from contextlib import closing

import pytest
import real
from updates import HAZARDS, SAFE, fusion_of, script

from fuseir.analysis.sizes import sized
from fuseir.emit.script import emit_script
from fuseir.ops.target import Target
from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.runner import Runner

COPY, RACE = "out(y, x)", HAZARDS["race with a broadcast"][0]
RETURNED, THROUGH_SET = HAZARDS["t into x and returned"][0], SAFE["written through a set and returned"]
BEFORE, AFTER = "0.2.6.dev20240709", "0.2.7.dev20240722"


def reported(fuseir, body, *options, header=""):
    diagnostics = json.loads(fuseir("check", "--json", *options, stdin=header + script(body)).out)["diagnostics"]
    return {found["code"]: found["message"] for found in diagnostics if found["code"].startswith("version-")}


@pytest.mark.parametrize(
    ("body", "release", "codes"),
    [
        (COPY, "0.2.6", ["version-lost-copy"]),
        (COPY, "0.2.7", ["version-lost-copy"]),
        (COPY, "2024-07-18", ["version-lost-copy"]),
        (COPY, "0.2.7+git612b6d7", ["version-lost-copy"]),
        (COPY, "0.2.7+gite1a3019", []),
        (COPY, AFTER, []),
        (COPY, "0.2.8", []),
        (COPY, "0.2.10", []),
        (COPY, "latest", []),
        ("out(o.set(y), x)", "0.2.6", ["version-lost-copy"]),
        (THROUGH_SET, "0.2.6", ["version-lost-copy"]),
        (RETURNED, "0.2.6", ["version-lost-output"]),
        (RETURNED, "2024-07-17", []),
        (RACE, "0.2.9", ["version-broadcast-race"]),
        (RACE, "0.2.22", []),
        (SAFE["update"], "0.1.1", []),
    ],
)
def test_check_reports_what_a_release_gets_wrong(fuseir, body, release, codes):
    assert list(reported(fuseir, body, "--nvfuser", release)) == codes


def test_a_version_with_builds_on_both_sides_says_so(fuseir):
    assert "some builds of nvFuser 0.2.7" in reported(fuseir, COPY, "--nvfuser", "0.2.7")["version-lost-copy"]


def test_a_script_that_states_its_release_is_checked_against_it(fuseir):
    assert reported(fuseir, COPY) == {}
    assert list(reported(fuseir, COPY, header="# nvfuser version: 0.2.6+git65c562a\n")) == ["version-lost-copy"]


def test_only_a_script_that_needs_a_guard_has_one_and_it_reads_back(fuseir):
    assert "version()" not in fuseir("emit", stdin=script(SAFE["update"])).out
    assert "version()" not in emit_script(sized(fusion_of(COPY)))
    guarded = fuseir("emit", stdin=script(COPY)).out
    again = fuseir("emit", stdin=guarded)
    assert "version()" in guarded and again.out == guarded and "warning" not in again.err


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--nvfuser", "0.1.1"], "from nvfuser import"),
        (["--nvfuser", "0.2.35"], "from nvfuser import"),
        (["--nvfuser", "0.2.35", "--api", "direct"], "from nvfuser_direct import"),
        (["--nvfuser", "latest"], "from nvfuser_direct import"),
        (["--nvfuser", "0.2.36", "--api", "legacy"], "no working legacy API"),
        (["--nvfuser", "0.2.6", "--api", "direct"], "no working direct API"),
    ],
)
def test_emit_picks_the_api_of_a_release(fuseir, options, expected):
    ran = fuseir("emit", *options, stdin=script(SAFE["update"]))
    assert expected in (ran.err if ran.code else ran.out)


def test_emit_picks_the_spelling_of_a_release(fuseir):
    source = script("out(o.squeeze(o.broadcast(x, [True, False, False]), [0]))")
    assert "dims=[0]" in fuseir("emit", "--nvfuser", "0.2.26", stdin=source).out
    assert "[1, 4, 4], [0]" in fuseir("emit", "--nvfuser", "0.1.1", stdin=source).out


def run(runner, body):
    return runner.run(
        emit_script(sized(fusion_of(body)), Target("legacy", runner.release.date), empty=True), kernels=True
    )


def run_guarded(runner, fuseir, body):
    return runner.run(fuseir("emit", "--nvfuser", runner.release.name, stdin=script(body)).out)


@pytest.mark.release
def test_before_the_fixes_nvfuser_is_wrong_and_the_guard_refuses(fuseir):
    with closing(Runner(real.release(BEFORE), CompileOnly())) as runner:
        copy = run(runner, COPY)
        assert (copy.kind, copy.kernels) == ("ok", ())
        returned = run(runner, RETURNED)
        assert (returned.kind, returned.outputs) == ("ok", ())
        for body, source in ((COPY, "#2638"), (RETURNED, "#2566"), (RACE, "#2999")):
            message = run_guarded(runner, fuseir, body).message
            assert "nvFuser 0.2.6+git65c562a would give a wrong result" in message and source in message


@pytest.mark.release
def test_a_later_build_of_the_same_version_passes_the_guard(fuseir):
    with closing(Runner(real.release(AFTER), CompileOnly())) as runner:
        copy = run_guarded(runner, fuseir, COPY)
        assert (copy.kind, [segment.scheduler for segment in copy.segments]) == ("ok", ["pointwise"])
        assert len(run_guarded(runner, fuseir, RETURNED).outputs) == 1
        assert len(run(runner, RACE).segments) == 1, "one kernel both reads and writes"


@pytest.mark.release
@pytest.mark.parametrize("name", [real.OLD, real.NEWEST])
def test_later_releases_pass_the_guard_and_split_the_race(fuseir, name):
    with closing(Runner(real.release(name), CompileOnly())) as runner:
        outcome = run_guarded(runner, fuseir, RACE)
    assert outcome.kind == "ok" and len(outcome.segments) > 1
