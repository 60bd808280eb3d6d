"""False alarms and detection on values that a real GPU gave, for `judge` and for one tolerance per fusion.

    python benchmarks/comparison.py NAME.pt...

Each file holds `inputs`, `outputs` and `inputs_after`. Its fusion is the dump NAME.math, or the script NAME.direct.py
or NAME.legacy.py where the flags in NAME.json say that a dump leaves something out. A script prints its constants
with only 6 digits, so it is not quite the fusion that ran.
"""

import json
import random
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

from fuseir.analysis.reference.compare import depends_on_chance, first_difference
from fuseir.analysis.reference.inputs import flattened, restored
from fuseir.analysis.reference.interpreter import sized_for
from fuseir.analysis.reference.judge import Expectation
from fuseir.analysis.reference.leeway.span import is_inexact, unequal
from fuseir.diagnostics import FuseirError
from fuseir.read import read_text
from fuseir.records import Evaluation


def load(path: Path) -> tuple[Expectation, Evaluation] | None:
    flags = set(json.loads(path.with_suffix(".json").read_text())["flags"])
    suffixes = [*([] if flags & {"in-place", "pad fill"} else [".math"]), ".direct.py", ".legacy.py"]
    source = next(filter(Path.exists, map(path.with_suffix, suffixes)), None)
    if source is None:
        return None
    recorded = restored(path.read_bytes())
    inputs = flattened(recorded["inputs"])
    try:
        expected = Expectation(sized_for(read_text(source.read_text())[0], inputs), inputs)
        expected.own()
    except FuseirError:
        return None
    return expected, Evaluation(list(recorded["outputs"]), flattened(recorded.get("inputs_after") or inputs))


def corruptions(output: Any, source: random.Random) -> Iterator[tuple[str, Any]]:
    flat = output.reshape(-1)
    at, other = source.randrange(len(flat)), source.randrange(len(flat))
    values = {"0": 0, "another's value": flat[other], "5% off": flat[at] * 1.05, "1 in 2,000 off": flat[at] * 1.0005}
    if not output.is_complex():
        values["1 ulp off"] = flat[at].nextafter(2 * flat[at])
    for name, value in values.items():
        changed = flat.clone()
        changed[at] = value
        yield f"one element is {name}", changed.view(output.shape)
    yield "all are 1% off", output * 1.01
    yield "all are shifted by 1", flat.roll(1).view(output.shape)


def variants(expected: Expectation, got: Evaluation, seed: str) -> Iterator[tuple[str, Evaluation]]:
    """The recorded results, and then each corruption that changes one output of floats."""
    yield "as recorded", got
    fusion, source = expected.given.fusion, random.Random(seed)
    loose = [flag for flag, output in zip(depends_on_chance(fusion), fusion.outputs, strict=True) if not output.into]
    usable = [
        at for at, x in enumerate(got.outputs) if x.numel() and is_inexact(x) and x.itemsize > 1 and not loose[at]
    ]
    if usable and not first_difference(fusion, got, expected.own()):
        at = source.choice(usable)
        for name, changed in corruptions(got.outputs[at], source):
            if unequal(changed, got.outputs[at]).any():
                yield name, got._replace(outputs=[*got.outputs[:at], changed, *got.outputs[at + 1 :]])


def main() -> None:
    tried, by_spans, by_tolerance = Counter[str](), Counter[str](), Counter[str]()
    for path in map(Path, sys.argv[1:]):
        if case := load(path):
            expected, got = case
            for name, results in variants(expected, got, f"{path.parent.name}/{path.stem}"):
                tried[name] += 1
                by_spans[name] += bool(expected.judge(results).difference)
                by_tolerance[name] += bool(first_difference(expected.given.fusion, results, expected.own()))
    print("| results | cases | mismatches | with one tolerance |\n|---|---|---|---|")
    for name, count in tried.items():
        print(f"| {name} | {count} | {by_spans[name]} | {by_tolerance[name]} |")


if __name__ == "__main__":
    main()
