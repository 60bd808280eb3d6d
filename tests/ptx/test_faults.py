"""What ends a launch: a kernel's fault, a finding of the sanitizer, or a gap in the device."""

import signal

import numpy as np
import pytest
from driver import HEADER, Stopped, launch
from kernels import kernel

POISON = 0x7FF97FF9
TILE = ".shared .align 16 .b8 tile[256];"
SHIFT = "ld.global.u32 %r0, [%xi+4]; st.global.u32 [%yi], %r0;"


def run(body, before="", count=64, **options):
    ptx = kernel(body, before).replace("\n", f"\n{HEADER}", 1)
    arrays = launch(ptx, np.arange(count, dtype=np.uint32), np.zeros(count, np.uint32), **{"block": 64, **options})
    return arrays[1].tolist()


def stop(body, before="", code=-signal.SIGABRT, **options):
    with pytest.raises(Stopped) as stopped:
        run(body, before, **options)
    assert stopped.value.code == code, stopped.value.said
    return stopped.value.said


def test_a_fault_names_the_kernel_the_thread_and_the_tensor():
    said = stop("setp.eq.u32 %p0, %i, 37; @%p0 ld.global.v2.u32 {%r0, %r1}, [%yi];", grid=2, block=32)
    assert said == (
        "fuseir-cpu: fault: misaligned address: in kernel example, thread (5, 0, 0) of block (1, 0, 0) reads 8 bytes "
        "at byte 148 of T1, which has 256, at `@%p0 ld.global.v2.u32 {%r0, %r1}, [%yi]`"
    )


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("st.global.u32 [%xi+8000000], 1;", "illegal address: .* writes 4 bytes at byte 8000000 of T0"),
        ("mov.u64 %a0, 0; ld.global.u32 %r0, [%a0];", "illegal address: .* near no tensor"),
        ("ld.shared.u32 %r0, [tile+4096];", "illegal address: .* byte 4096 of shared memory, which has 256"),
        ("atom.global.add.u32 %r0, [%x+2], 1;", "misaligned address: .* byte 2 of T0"),
        ("trap;", r"trap: .* thread \(0, 0, 0\)"),
        ("shr.u32 %r0, %t, 5; bar.sync %r0;", "deadlock: .* waits at a barrier"),
        (
            "L: ld.volatile.global.u32 %r0, [%y]; setp.eq.u32 %p0, %r0, 0; @%p0 bra L;",
            "deadlock: .* no thread will write",
        ),
        ("setp.eq.u32 %p0, %t, 3; @%p0 bar.sync 0; bar.warp.sync -1;", "deadlock: .* the rest of its warp"),
    ],
)
def test_what_a_gpu_would_not_survive(body, wanted):
    with pytest.raises(Stopped, match=f"^fuseir-cpu: fault: {wanted}"):
        run(body, TILE)


@pytest.mark.parametrize("options", [{"block": 1025}, {"grid": (1, 65536)}, {"shared": 300_000}, {"cluster": 2}])
def test_a_launch_beyond_the_gpus_limits(options):
    assert "fault: invalid launch: kernel example asks for" in stop("", **options)


def test_a_failed_assertion_gives_its_text():
    before = ".extern .func __assertfail(.param .b64 text); .global .b8 $str[6] = {105, 32, 60, 32, 57};"
    body = """setp.lt.u32 %p0, %i, 9; @%p0 ret; mov.u64 %a0, $str; cvta.global.u64 %a1, %a0;
    { .param .b64 p0; st.param.b64 [p0], %a1; call.uni __assertfail, (p0); }"""
    assert "assertion failed: in kernel example, thread (9, 0, 0) of block (0, 0, 0) finds `i < 9` false" in stop(
        body, before
    )


def test_just_past_a_tensor_is_poison_and_no_fault():
    assert run(SHIFT + "st.global.u32 [%yi+256], 1;") == [*range(1, 64), POISON]


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (SHIFT, r"out-of-bounds read: .* thread \(63, 0, 0\) .* at byte 256 of T0"),
        ("st.global.u32 [%yi-4], 1;", r"out-of-bounds write: .* thread \(0, 0, 0\) .* at byte -4 of T1"),
        ("st.shared.u32 [tile+256], 1;", "out-of-bounds write: .* of shared memory"),
        ("st.global.u32 [%y], %t;", "race: .* writes byte 0 of T1"),
        # Within one warp, where a GPU would hide it.
        ("xor.b64 %a0, %xi, 4; ld.global.u32 %r0, [%a0]; st.global.u32 [%xi], %r0;", "race: .* of T0"),
        ("st.shared.u32 [tile], %t; ld.shared.u32 %r0, [tile]; bar.sync 0; ld.shared.u32 %r0, [tile];"
         "st.global.u32 [%yi], %r0;", "race: .* of T1"),
    ],
)  # fmt: skip
def test_the_sanitizer_finds(body, wanted):
    run(body, TILE)
    with pytest.raises(Stopped, match=f"^fuseir-cpu: fault: {wanted}"):
        run(body, TILE, sanitize=True)


def test_a_race_between_the_blocks_of_a_large_launch():
    body = "ld.global.u32 %r0, [%x]; add.u32 %r0, %r0, 1; st.global.u32 [%xi], %r0;"
    assert "fault: race" in stop(body, count=1 << 15, grid=512, sanitize=True)


def test_no_race_in_equal_writes_an_update_in_place_or_a_sum_by_atomics():
    body = """ld.global.u32 %r0, [%xi]; add.u32 %r1, %r0, 1; st.global.u32 [%xi], %r1; st.global.u32 [%y+4], 7;
    cvt.rn.f32.u32 %r2, %r1; rcp.rn.f32 %r2, %r2; red.global.add.f32 [%y], %r2;"""
    total, seven, *_ = run(body, sanitize=True)
    assert (np.uint32(total).view(np.float32), seven) == (pytest.approx(sum(1 / n for n in range(1, 65))), 7)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("wgmma.fence.sync.aligned;", "the instruction `wgmma.fence.sync.aligned`"),
        ("mov.u32 %r0, %clock;", "the instruction `mov.u32 %r0, %clock`"),
        ("add.sat.s32 %r0, %t, %t;", "the instruction `add.sat.s32 %r0, %t, %t`"),
        ("call.uni vprintf, ();", "a call of vprintf"),
        ("call.uni again, ();", "a recursive call of again"),
        ("add.u32 %r0, %t, (1 << 2);", "the PTX at `add.u32 %r0, %t, (1 << 2);`"),
    ],
)
def test_a_gap_is_named_and_is_no_fault(body, named, tmp_path):
    notes = tmp_path / "notes"
    before = ".func again() { call.uni again, (); ret; }"
    said = stop(body, before, code=125, variables={"FUSEIR_UNMODELLED": str(notes)})
    assert (said, notes.read_text()) == (f"fuseir-cpu: not modelled: {named}", f"{named}\n")


def test_a_gap_that_no_thread_reaches_does_no_harm():
    assert run("setp.eq.u32 %p0, %t, 99; @%p0 wgmma.fence.sync.aligned; st.global.u32 [%yi], %t;") == list(range(64))


def test_a_kernel_is_translated_once_and_again_if_its_copy_is_damaged(tmp_path):
    cached = {"FUSEIR_KERNELS": str(tmp_path / "kernels")}
    without_translator = {**cached, "FUSEIR_TRANSLATOR": "exit 1"}
    wanted = run(SHIFT, variables=cached)
    assert run(SHIFT, variables=without_translator) == wanted
    (stored,) = (tmp_path / "kernels").iterdir()
    stored.write_text(stored.read_text()[:-40])
    assert "its translator failed" in stop(SHIFT, code=125, variables=without_translator)
    assert run(SHIFT, variables=cached) == wanted


def test_it_runs_where_nothing_can_be_cached():
    assert run("st.global.u32 [%yi], %t;", variables={"FUSEIR_KERNELS": "/dev/null/kernels"}) == list(range(64))
