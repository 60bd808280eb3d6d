"""The fusions that are measured, and how many bytes each must move."""

import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import fuseir
from benchmarks.tuning.record import FOLDER, NAMES
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.validate import validate
from fuseir.rewrite.kernels.dataflow import Dataflow

LEAST_INPUT_BYTES = 10_000_000


class Case(NamedTuple):
    group: str
    name: str
    fusion: fuseir.Fusion


def input_bytes(fusion: fuseir.Fusion) -> int:
    return sum(map(Dataflow(validate(fusion)).bytes, fusion.input_tensors))


def boundary_bytes(fusion: fuseir.Fusion) -> int:
    """Those of the inputs that are computed with, and of the outputs. Views of one tensor count once."""
    flow, storage = Dataflow(validate(fusion)), Storage(fusion)
    computing = [op for op in storage.ops if op.out.name not in storage.viewed]
    read = {storage.base(x.name) for op in computing for x in op.tensors}
    total = sum(flow.bytes(x) for x in fusion.input_tensors if x.name in read)
    written: dict[str, int] = {}
    for _, value in storage.returns():
        if (base := storage.base(value.name)) not in storage.inputs:
            written[base] = max(written.get(base, 0), flow.bytes(value))
    return total + sum(written.values()) + sum(flow.bytes(value) for _, value, _ in storage.writes())


def of_test_module(path: Path) -> Iterator[Case]:
    """The fusions with large inputs, named after their tests."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fuseir.FuseirWarning)
        fusions = fuseir.read_all(path)
    seen: Counter[str] = Counter()
    for fusion in fusions:
        if input_bytes(fusion) >= LEAST_INPUT_BYTES:
            name = (fusion.name or path.stem).partition("::")[0].removeprefix("test_")
            seen[name] += 1
            yield Case(path.name, name if seen[name] == 1 else f"{name}_{seen[name]}", fusion)


def of_block() -> Iterator[Case]:
    for name in NAMES:
        yield Case("the transformer block", name, fuseir.read(FOLDER / f"{name}.py"))
