"""Each instruction that the CPU device takes, against the PTX manual's meaning and against a real GPU."""

import math
from functools import partial

import numpy as np
import pytest
from batches import module, run
from driver import Stopped, launch
from formats import FLOATS, decoded, rounded, wrapped
from forms import FAMILIES, Form, Within

from fuseir.ptx.kernel import Kernel
from fuseir.ptx.operations import OPERATIONS
from fuseir.ptx.syntax import parse

CASES, CASES_ON_A_GPU = 512, 16384
ON_HOPPER = [name for name in FAMILIES if name != "blackwell"]


def agrees(kind, got, wanted):
    if isinstance(wanted, Within):
        return abs(got - wanted.value) <= wanted.error
    if isinstance(got, tuple):
        return all(map(partial(agrees, kind[:-2]), got, wanted))
    if isinstance(got, int):
        return wanted is None or got == wrapped(kind, wanted)
    # The sign of a zero counts, and that of a NaN does not.
    return wanted is None or repr(got) == repr(wanted)


def meanings(form, operands, count):
    rows = [[decoded(kind, bits) for bits in row] for kind, row in zip(form.operands, operands, strict=True)]
    for at in range(count):
        own = [row[at] for row in rows]
        if form.sees_warp:
            wanted = form.meaning(at % 32, *(row[at - at % 32 :][:32] for row in rows))
        else:
            wanted = form.meaning(*own)
        yield own, wanted if len(form.results) > 1 else (wanted,)


def departures(form, operands, results):
    for (own, wanted), *bits in zip(
        meanings(form, operands, len(results[0])), *map(np.ndarray.tolist, results), strict=True
    ):
        got = list(map(decoded, form.results, bits))
        if not all(map(agrees, form.results, got, wanted)):
            yield f"{form.text} of {own} gives {got}, not {list(wanted)}"


@pytest.mark.parametrize(
    ("family", "on"),
    [*((name, "cpu") for name in FAMILIES), *(pytest.param(name, "gpu", marks=pytest.mark.gpu) for name in ON_HOPPER)],
)
def test_each_form_gives_what_the_manual_says(family, on):
    """On a GPU, this checks our reading of the manual."""
    wrong = [next(departures(*ran), None) for ran in run(list(FAMILIES[family]()), CASES, on)]
    assert not any(wrong), "\n".join(filter(None, wrong))


@pytest.mark.gpu
@pytest.mark.parametrize("family", [name for name in ON_HOPPER if name != "approximations"])
def test_each_form_gives_the_bits_that_a_gpu_gives(family):
    forms, wrong = list(FAMILIES[family]()), []
    for (form, operands, theirs), (_, _, ours) in zip(
        *(run(forms, CASES_ON_A_GPU, on) for on in ("gpu", "cpu")), strict=True
    ):
        for kind, got, wanted in zip(form.results, ours, theirs, strict=True):
            for at in np.flatnonzero(got != wanted):
                values = [decoded(kind, int(row[at])) for row in (got, wanted)]
                if not agrees(kind, *values):
                    own = [decoded(kind, row[at]) for kind, row in zip(form.operands, operands, strict=True)]
                    wrong.append(f"{form.text} of {own} gives {values[0]}, and {values[1]} on a GPU")
                    break
    assert not wrong, "\n".join(wrong)


def test_each_row_of_the_table_is_tried():
    tried = set()
    for family in FAMILIES.values():
        parsed = parse(module(list(family())))
        tried |= {step.operation for step in Kernel(parsed, parsed.functions["forms"]).builder.steps}
    assert sorted(set(OPERATIONS) - tried) == []


@pytest.mark.parametrize(
    ("kind", "dtype"), [("f16", "float16"), ("bf16", "bfloat16"), ("e4m3", "float8_e4m3fn"), ("e5m2", "float8_e5m2")]
)
def test_the_exact_formats_are_torchs(kind, dtype):
    import torch

    dtype = getattr(torch, dtype)
    every = torch.arange(256**dtype.itemsize).to(torch.int16 if dtype.itemsize == 2 else torch.uint8)
    values = every.view(dtype).float()
    assert [repr(decoded(kind, bits)) for bits in every.tolist()] == list(map(repr, values.tolist()))
    finite = values[values.isfinite()].sort().values
    assert finite[-1] == FLOATS[kind].largest
    ties = (finite[:-1] / 2 + finite[1:] / 2)[:: 1 + len(finite) // 2000 * 2]
    near = torch.cat([ties, ties.nextafter(torch.tensor(math.inf)), ties.nextafter(torch.tensor(-math.inf))])
    assert [rounded(kind, value) for value in near.tolist()] == near.to(dtype).float().tolist()


REFUSED = [
    # Forms of PTX that are not modelled.
    *("add.sat.s32 w, w, w", "mad.hi.sat.s32 w, w, w, w", "add.u16x2 w, w, w", "min.relu.s32 w, w, w"),
    *("add.ftz.f16 h, h, h", "add.f16x2 w, w, w", "fma.rn.relu.f16 h, h, h, h", "add.f32.f16 w, h, w"),
    *("min.xorsign.abs.f32 w, w, w", "max.f32 w, w, w, w", "tanh.approx.f16 h, h", "prmt.b32.f4e w, w, w, w"),
    *(
        "setp.lt.ftz.f16 p, h, h",
        "setp.lt.f16x2 p|p, w, w",
        "set.lt.u32.f16x2 w, w, w",
        "lop3.or.b32 w|p, w, w, w, 1, p",
    ),
    *("cvt.rz.f16.f32 h, w", "cvt.rn.relu.f16.f32 h, w", "cvt.rn.satfinite.bf16.f32 h, w", "cvt.rna.tf32.f32 w, w"),
    *("cvt.rs.f16x2.f32 w, w, w, w", "cvt.pack.sat.u16.s32 w, w, w", "cvt.rn.satfinite.relu.e4m3x2.f32 h, w, w"),
    *("vote.sync.uni.pred p, p, -1", "redux.sync.add.u32 w, w, -1", "atom.add.noftz.f16x2 w, [wide], w"),
    *("cvt.rz.ue8m0x2.f32 h, w, w", "cvta.shared::cluster.u64 wide, wide", "bar.arrive 1, 32", "st.bulk [near], 8, 0"),
    "cp.async.bulk.global.shared::cta.bulk_group.cp_mask [far], [near], 16, h",
    "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [near], w, [near]",
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [near], [far], 16, [near], h",
    # A modifier that a later PTX may bring, on each way of lowering.
    *("add.new.f32 w, w, w", "add.cc.new.u32 w, w, w", "addc.new.u32 w, w, w", "madc.lo.new.u32 w, w, w, w"),
    *(
        "setp.lt.new.f32 p, w, w",
        "setp.lt.and.new.f32 p, w, w, p",
        "set.lt.new.u32.f32 w, w, w",
        "selp.new.b32 w, w, w, p",
    ),
    *("mov.new.b32 w, w", "cvt.new.f32.f16 w, h", "add.rz.s32 w, w, w", "set.lt.f16x2.f32 w, w, w"),
    *("ld.new.b32 w, [far]", "st.new.b32 [far], w", "atom.new.add.u32 w, [far], w", "mbarrier.init.new.b64 [far], 1"),
    *("bar.sync.new 0", "shfl.sync.new.b32 w, w, 1, 31, -1", "vote.sync.any.new.pred p, p, -1"),
]


@pytest.mark.parametrize("instruction", REFUSED)
def test_a_form_that_is_not_modelled_is_refused_by_name(instruction):
    parsed = parse(module([Form(f".reg .b32 w; .reg .b16 h; {instruction};", (), (), None)]))
    steps = Kernel(parsed, parsed.functions["forms"]).builder.steps
    assert [step.source for step in steps if step.kind == "unmodelled"] == [f"the instruction `{instruction}`"]


def test_a_copy_of_part_of_its_size_is_refused_when_it_is_reached():
    text = "mov.u32 t, 3; cp.async.ca.shared.global [near], [far], 8, t;"
    with pytest.raises(Stopped, match=r"not modelled: .*cp\.async"):
        launch(module([Form(text, (), (), None)]), *[np.zeros(8, np.uint64)] * 3, np.uint64(0))
