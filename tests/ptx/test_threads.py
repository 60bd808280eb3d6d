"""Threads that branch, call, wait for each other and share memory. The same values are expected of a real GPU."""

import operator
import random

import numpy as np
import pytest
from driver import launch
from kernels import BOTH, kernel

WORDS = {"add.u32": operator.add, "xor.b32": operator.xor, "mul.lo.u32": operator.mul, "sub.u32": operator.sub}


def run(body, x, before="", outputs=None, **options):
    x = np.asarray(x, np.uint32)
    return launch(kernel(body, before), x, np.zeros(outputs or len(x), np.uint32), **options)[1].tolist()


def tangle(rng):
    """Blocks that branch anywhere. Registers 0 to 3 are written often, and the others once, as a compiler's are."""
    blocks, once = [], list(range(4, 40))
    for _ in range(8):
        steps = []
        for _ in range(rng.randint(1, 4)):
            # What was written once is read in its own block or, if that was the first, in any.
            known = [0, 1, 2, 3, *(step[1] for step in (*steps, *(blocks[0][0] if blocks else ())))]
            target = once.pop() if rng.random() < 0.6 else rng.randrange(4)
            steps.append((rng.choice([*WORDS, "mov.u32", "mov.u32"]), target, rng.choice(known), rng.choice(known)))
        blocks.append((steps, rng.randrange(4), 1 << rng.randrange(6), rng.randrange(9)))
    return blocks


def text_of(blocks):
    lines = ["ld.global.u32 %r0, [%xi]; mov.u32 %r1, %t; mov.u32 %r2, %b; mov.u32 %r3, 7; mov.u32 %r60, 0;"]
    for at, (steps, tested, bit, target) in enumerate(blocks):
        lines.append(f"B{at}:")
        lines += [f"{op} %r{d}, %r{a}{'' if op == 'mov.u32' else f', %r{b}'};" for op, d, a, b in steps]
        lines.append("add.u32 %r60, %r60, 1; setp.lt.u32 %p0, %r60, 20;")
        lines.append(f"and.b32 %r61, %r{tested}, {bit}; setp.ne.and.u32 %p1, %r61, 0, %p0; @%p1 bra B{target};")
    lines.append("B8: mad.lo.u32 %r0, %r0, 3, %r1; mad.lo.u32 %r0, %r0, 5, %r2; mad.lo.u32 %r0, %r0, 7, %r3;")
    return "\n".join([*lines, "st.global.u32 [%yi], %r0;"])


def one_thread(blocks, value, thread, block):
    registers, at, turns = {0: value, 1: thread, 2: block, 3: 7}, 0, 0
    while at < len(blocks):
        steps, tested, bit, target = blocks[at]
        for op, d, a, b in steps:
            registers[d] = WORDS[op](registers[a], registers[b]) % 2**32 if op in WORDS else registers[a]
        turns += 1
        at = target if turns < 20 and registers[tested] & bit else at + 1
    return (((registers[0] * 3 + registers[1]) * 5 + registers[2]) * 7 + registers[3]) % 2**32


@BOTH
@pytest.mark.parametrize("seed", range(12))
def test_each_thread_goes_its_own_way(on, seed):
    rng = random.Random(seed)
    blocks, threads = tangle(rng), rng.choice([5, 32, 100, 160])
    x = [rng.getrandbits(32) for _ in range(3 * threads)]
    wanted = [one_thread(blocks, value, at % threads, at // threads) for at, value in enumerate(x)]
    assert run(text_of(blocks), x, on=on, grid=3, block=threads, sanitize=seed % 4 == 0) == wanted


@BOTH
def test_a_copy_keeps_the_value_of_the_turn_before(on):
    body = """mov.u32 %r0, %t;
    AGAIN: add.u32 %r1, %r0, 3; setp.gt.u32 %p0, %r1, 40; @%p0 bra OUT; mov.u32 %r2, %r1; mov.u32 %r0, %r1; bra AGAIN;
    OUT: st.global.u32 [%yi], %r2;"""
    assert run(body, range(6), on=on, block=6) == [39, 40, 38, 39, 40, 38]


@BOTH
@pytest.mark.parametrize("sanitize", [False, True])
def test_a_barrier_holds_all_warps_and_does_not_wait_for_those_that_left(on, sanitize):
    body = """setp.ge.u32 %p0, %t, 288; @%p0 exit;
    ld.global.u32 %r0, [%xi]; mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 4, %r1; st.shared.u32 [%r2], %r0;
    bar.sync 0;
    mad.lo.u32 %r3, %t, -4, %r1; ld.shared.u32 %r4, [%r3+1148]; st.global.u32 [%yi], %r4;"""
    got = run(
        body, range(320), ".extern .shared .align 4 .b8 tile[];", on=on, block=320, shared=1152, sanitize=sanitize
    )
    assert got == [*range(287, -1, -1), *[0] * 32]


@BOTH
def test_lanes_that_parted_meet_again_at_a_shuffle(on):
    body = """mov.u32 %r0, %t; and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 1; @%p0 bra FAR;
    BACK: shfl.sync.bfly.b32 %r2, %r0, 1, 31, -1; st.global.u32 [%yi], %r2; ret;
    FAR: add.u32 %r0, %r0, 100; bra BACK;"""
    assert run(body, range(64), on=on, block=64) == [(t ^ 1) + 100 * (t % 2 == 0) for t in range(64)]


@BOTH
@pytest.mark.parametrize("options", [{}, {"sanitize": True}, {"variables": {"FUSEIR_THREADS": "3"}}])
def test_blocks_wait_for_each_other(on, options):
    """Each writes its element, waits for all, and reads that of the next. The padding makes it worth several cores."""
    body = """mad.wide.u32 %a0, %b, 4, %x; setp.ne.u32 %p0, %t, 0; @%p0 bra WAIT;
    mul.lo.u32 %r0, %b, %b; st.volatile.global.u32 [%a0+4], %r0; membar.gl; atom.global.add.u32 %r1, [%x], 1;
    POLL: nanosleep.u32 8; ld.volatile.global.u32 %r2, [%x]; setp.lt.u32 %p1, %r2, 100; @%p1 bra POLL;
    WAIT: bar.sync 0; ld.volatile.global.u32 %r3, [%a0+8];"""
    body += "add.u32 %r3, %r3, 1;" * 400 + "st.global.u32 [%yi], %r3;"
    got = run(body, [0] * 102, outputs=12800, on=on, grid=100, block=128, **options)
    assert got == [(b + 1) ** 2 % 10000 + 400 for b in range(100) for _ in range(128)]


@BOTH
def test_a_long_loop_over_volatile_memory_is_no_deadlock(on):
    body = """mov.u32 %r0, 0; mov.u32 %r1, 0;
    AGAIN: ld.volatile.global.u32 %r2, [%xi]; add.u32 %r1, %r1, %r2; add.u32 %r0, %r0, 1;
    setp.lt.u32 %p0, %r0, 1000; @%p0 bra AGAIN; st.global.u32 [%yi], %r1;"""
    assert run(body, [0, 2], on=on, block=2) == [0, 2000]


@BOTH
def test_calls_pass_values_and_local_memory(on):
    before = """.global .align 4 .u32 table[3] = {10, 20, 30};
    .func (.param .b32 result) look_up(.param .b32 index, .param .b64 also) {
      .reg .b32 %r<3>; .reg .b64 %a<3>; .reg .pred %p;
      ld.param.u32 %r0, [index]; ld.param.u64 %a0, [also]; st.u32 [%a0], %r0;
      st.param.b32 [result], 5; setp.gt.u32 %p, %r0, 2; @%p ret;
      mov.u64 %a1, table; mad.wide.u32 %a2, %r0, 4, %a1; ld.global.u32 %r1, [%a2]; st.param.b32 [result], %r1; ret;
    }"""
    body = """.local .align 4 .b8 depot[4]; mov.u64 %a0, depot; cvta.local.u64 %a1, %a0;
    { .param .b32 p0; .param .b64 p1; .param .b32 back; st.param.b32 [p0], %t; st.param.b64 [p1], %a1;
      call.uni (back), look_up, (p0, p1); ld.param.b32 %r0, [back]; }
    ld.local.u32 %r1, [depot]; add.u32 %r0, %r0, %r1; st.global.u32 [%yi], %r0;"""
    assert run(body, range(5), before, on=on, block=5) == [10, 21, 32, 8, 9]


@BOTH
def test_an_asynchronous_copy_fills_with_zeros_where_told_to(on):
    body = """mov.u32 %r0, tile; mad.lo.u32 %r1, %t, 4, %r0; setp.ge.u32 %p0, %t, 2;
    cp.async.ca.shared.global [%r1], [%xi], 4, %p0; cp.async.wait_all;
    ld.shared.u32 %r2, [%r1]; add.u32 %r2, %r2, 1; st.global.u32 [%yi], %r2;"""
    assert run(body, [5, 6, 7, 8], ".shared .align 16 .b8 tile[16];", on=on, block=4) == [6, 7, 1, 1]


MAILBOX = ".shared .align 16 .b8 box[128]; .shared .align 8 .b64 flag;"
OPEN_MAILBOX = """mov.u32 %r0, box; mov.u32 %r1, flag; mad.lo.u32 %r2, %t, 4, %r0; setp.eq.u32 %p0, %t, 0;
@%p0 mbarrier.init.shared.b64 [%r1], 1; @%p0 mbarrier.arrive.expect_tx.shared.b64 %a0, [%r1], 128; fence.proxy.async;"""
READ_MAILBOX = """WAIT: mbarrier.try_wait.parity.shared.b64 %p1, [%r1], 0; @!%p1 bra WAIT;
ld.shared.u32 %r8, [%r2]; st.global.u32 [%yi], %r8;"""


@BOTH
@pytest.mark.parametrize("sanitize", [False, True])
def test_the_blocks_of_a_cluster_write_to_each_other(on, sanitize):
    meet = "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"
    body = f"""{OPEN_MAILBOX} {meet} mov.u32 %r3, %cluster_ctarank; xor.b32 %r3, %r3, 1;
    mapa.shared::cluster.u32 %r4, %r2, %r3; mapa.shared::cluster.u32 %r5, %r1, %r3;
    st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r4], %i, [%r5]; {READ_MAILBOX} {meet}"""
    got = run(body, range(128), MAILBOX, on=on, grid=4, block=32, cluster=2, sanitize=sanitize)
    assert got == [at ^ 32 for at in range(128)]


@BOTH
def test_a_bulk_copy_completes_its_barrier(on):
    copy = "@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%r0], [%xi], 128, [%r1];"
    body = f"{OPEN_MAILBOX} bar.sync 0; {copy} {READ_MAILBOX}"
    assert run(body, range(100, 164), MAILBOX, on=on, grid=2, block=32) == list(range(100, 164))


@BOTH
def test_every_block_and_thread_of_three_dimensions_runs_once(on):
    body = """mov.u32 %r0, %ctaid.z; mov.u32 %r1, %ctaid.y; mov.u32 %r2, %tid.z; mov.u32 %r3, %tid.y;
    mad.lo.u32 %r4, %r0, 50, %r1; mad.lo.u32 %r4, %r4, 40, %b; mad.lo.u32 %r4, %r4, 2, %r2;
    mad.lo.u32 %r4, %r4, 5, %r3; mad.lo.u32 %r4, %r4, 3, %t; mad.wide.u32 %a0, %r4, 4, %y;
    red.global.add.u32 [%a0], 1;"""
    assert set(run(body, [0], outputs=180_000, on=on, grid=(40, 50, 3), block=(3, 5, 2))) == {1}


def test_what_was_never_written_is_the_same_in_every_block():
    body = """.local .align 4 .b8 depot[4]; ld.shared.u32 %r0, [cell]; ld.local.u32 %r1, [depot];
    add.u32 %r0, %r0, %r1; add.u32 %r0, %r0, %r2; st.global.u32 [%yi], %r0;
    st.shared.u32 [cell], %b; st.local.u32 [depot], %b; add.u32 %r2, %b, 1;
    setp.eq.u32 %p0, %b, 9; @%p0 st.global.u32 [%xi], %r2;"""
    assert run(body, range(4), ".shared .u32 cell;", grid=4) == [2 * 0x7FF97FF9] * 4
