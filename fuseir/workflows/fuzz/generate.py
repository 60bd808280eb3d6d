"""Makes a valid fusion from the op specs."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Mapping
from random import Random

from fuseir.analysis.replay import replays
from fuseir.analysis.sizes import Sized, sized
from fuseir.diagnostics import FuseirError
from fuseir.ir import Example, Execution, Fusion, Op, Output, Scalar, Tensor
from fuseir.ir.graph import dead_ends, producers
from fuseir.ops import SPECS
from fuseir.ops.inference import Mismatch
from fuseir.ops.spec import OpSpec
from fuseir.workflows.fuzz.calls import add_as_sampled, add_varied
from fuseir.workflows.fuzz.draft import Draft
from fuseir.workflows.fuzz.style import draw_style

_FAMILY_WEIGHTS = {"shape": 30, "resize": 24, "binary": 22, "reduction": 12, "unary": 6, "set": 4, "index": 5}
"""Ops that change axes make the work of a compiler. Any other family has the weight 2."""
_PLAIN_OPS = ("add", "sub", "mul", "neg", "abs")
"""These let a misplaced element show, where another op may saturate or give NaN."""
_ATTEMPTS = 12
Seen = Mapping[str, int]
"""How many fusions had each feature."""


def op_class(op: Op | OpSpec) -> str:
    """What counts as one kind of op in a pair: its family if that has dozens that a scheduler treats alike."""
    family = SPECS[op.kind].family
    return family if family in ("unary", "binary") else op.kind


def pair(producer: str, consumer: str) -> str:
    return f"pair {producer} {consumer}"


def lacks(call: str) -> str:
    """The feature of a fusion that could not be tried, since the release has no such function in `fd.ops`."""
    return f"lacks {call}"


@functools.cache
def _lacks_that_bar(samples: tuple[str, ...]) -> list[str]:
    shared = set.intersection(*(set(re.findall(r"fd\.ops\.(\w+)", sample)) for sample in samples))
    return list(map(lacks, shared))


class Palette:
    """The ops of one fusion, with their weights. It leaves some out, so that the others meet more often."""

    def __init__(self, chance: Random, seen: Seen) -> None:
        self._chance, self._seen = chance, seen
        specs = [spec for spec in SPECS.values() if spec.samples and callable(spec.reference) and callable(spec.emit)]
        specs = [spec for spec in specs if not any(map(seen.get, _lacks_that_bar(spec.samples)))]
        is_plain = chance.random() < 0.7
        shares = {spec.kind: 200 if is_plain and spec.kind in _PLAIN_OPS else len(spec.samples) for spec in specs}
        totals = Counter[str]()
        for spec in specs:
            totals[spec.family] += shares[spec.kind]
        kept = {name: name == "binary" or chance.random() < 0.6 for name in dict.fromkeys(map(op_class, specs))}
        self._specs = [spec for spec in specs if kept[op_class(spec)]]
        self._weights = [_FAMILY_WEIGHTS.get(s.family, 2) * shares[s.kind] / totals[s.family] for s in self._specs]

    def after(self, producer: str) -> OpSpec:
        """An op to read the result of another. The less often the two have met, the likelier it is."""
        counts = (self._seen.get(pair(producer, op_class(spec)), 0) for spec in self._specs)
        weights = [weight * (1 + 3 / (1 + count)) for weight, count in zip(self._weights, counts, strict=True)]
        return self._chance.choices(self._specs, weights)[0]


def grow(draft: Draft, palette: Palette, x: Tensor) -> list[Tensor]:
    """Add one call that reads `x`, if one is found that fits, and give its results."""
    made = producers(draft.ops).get(x.name)
    spec = palette.after(op_class(made) if made else "input")
    for _ in range(_ATTEMPTS):
        with contextlib.suppress(Mismatch, FuseirError), draft.undone_on_failure():
            return add_varied(draft, spec, x)
    if draft.chance.random() < 0.1:
        with contextlib.suppress(Mismatch, FuseirError), draft.undone_on_failure():
            return add_as_sampled(draft, spec)
    return []


def extend(draft: Draft, palette: Palette, calls: int) -> None:
    chance = draft.chance
    for _ in range(3 * calls):
        x = draft.tensors[-1] if chance.random() < 0.65 else chance.choice(draft.tensors)
        if not (calls := calls - bool(grow(draft, palette, x))):
            return


def finished(draft: Draft) -> Sized:
    """The draft with its outputs, and by chance an update in place and a second call. Raises FuseirError."""
    chance, fusion = draft.chance, draft.finish()
    made = [x for x in draft.tensors if x not in draft.inputs]
    returned = [x for x in dead_ends(fusion) if x in made]
    returned += chance.sample(made, min(len(made), chance.choice((0, 0, 0, 1, 2))))
    outputs = list(dict.fromkeys([*fusion.outputs, *map(Output, returned)]))
    if chance.random() < 0.15:
        outputs = _with_update(draft, made, outputs)
    draft.outputs = outputs
    given = sized(draft.finish())
    return _with_second_call(draft, given) if chance.random() < 0.4 else given


def _with_update(draft: Draft, made: list[Tensor], outputs: list[Output]) -> list[Output]:
    taken = [name for output in outputs if output.into for name in (output.into, output.value.name)]
    targets = [x for x in draft.inputs if isinstance(x, Tensor) and not any(axis.is_expanded for axis in x.dims)]
    pairs = [
        (x, target)
        for x in made
        for target in targets
        if (x.dtype, draft.shape(x)) == (target.dtype, draft.shape(target))
        and x.name not in taken
        and target.name not in taken
    ]
    if not pairs:
        return outputs
    x, target = draft.chance.choice(pairs)
    return [*(output for output in outputs if output.value.name != x.name), Output(x, target.name)]


def _with_second_call(draft: Draft, given: Sized) -> Sized:
    """The fusion, run again with other values for the sizes that may vary, if any are found that fit."""
    fusion, sizes = given
    for _ in range(6):
        drawn: dict[str, int] = {}
        examples = []
        for value, example in zip(fusion.inputs, sizes.examples, strict=True):
            if isinstance(value, Tensor):
                shape = list(example.shape or ())
                for dim, size in enumerate(value.shape):
                    if isinstance(size, Scalar):
                        other = draft.chance.choice((shape[dim], 2 * shape[dim], shape[dim] + 1, draft.size()))
                        shape[dim] = drawn.setdefault(sizes.equal.root(size.name), other)
                example = example if tuple(shape) == example.shape else Example(tuple(shape))
            examples.append(example)
        if tuple(examples) != sizes.examples and (both := _called_again(draft, fusion, tuple(examples))):
            return both
    return given


def _called_again(draft: Draft, fusion: Fusion, examples: tuple[Example, ...]) -> Sized | None:
    with contextlib.suppress(FuseirError, Mismatch):
        second = sized(fusion._replace(examples=examples))
        draft.require_same_fit(second)
        both = sized(fusion.with_calls([Execution(fusion.examples), Execution(second.sizes.examples)]))
        return both if all(replay.reference for replay in replays(both)) else None
    return None


def generate(chance: Random, seen: Seen) -> Sized:
    """A new fusion, which depends on nothing but `chance` and what has been `seen`."""
    while True:
        draft = Draft(chance, draw_style(chance))
        with contextlib.suppress(Mismatch, FuseirError):
            rank = chance.choice((0, *(1,) * 6, *(2,) * 14, *(3,) * 10, *(4,) * 3))
            draft.new_input([draft.size() for _ in range(rank)], chance.choice(draft.style.dtypes))
            extend(draft, Palette(chance, seen), chance.randint(3, 11))
            if draft.ops:
                return finished(draft)
