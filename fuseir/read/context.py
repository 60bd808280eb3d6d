"""Fills in what one dump leaves out from the other stages and the scripts in the same log."""

from collections.abc import Iterator, Sequence

from fuseir.diagnostics import first_error, note, warning
from fuseir.ir import Const, Fusion, Layout, Op, Scalar, Tensor
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import is_printed, is_repeat, producers, tensors
from fuseir.ir.layout import memory_order
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.read.transforms import layout_from

_ORDER = (
    *("math", "before-concretization", "concretized", "before", "after"),
    *("preseg", "before-segmentation", "segmented"),
)
_FIRST_PASS, _LAST_PASS = "before:PreSegmenter", "after:PreSegmenter"
_MOST_SCRIPTS = 64
"""How many scripts with a dump's inputs and outputs are compared with it, the nearest first."""

Pairs = list[tuple[Op, Op]]


def _position(fusion: Fusion) -> int:
    stage = fusion.stage.partition(":")[0]
    return _ORDER.index(stage) if stage in _ORDER else len(_ORDER)


def _same_inputs(a: Fusion, b: Fusion, by_name: bool) -> bool:
    if len(a.inputs) != len(b.inputs) or len(a.outputs) != len(b.outputs):
        return False
    for x, y in zip(a.inputs, b.inputs, strict=True):
        if type(x) is not type(y) or (by_name and x.name != y.name):
            return False
        if isinstance(x, Tensor) and isinstance(y, Tensor):
            sizes = zip(map(constant, x.shape), map(constant, y.shape), strict=False)
            if (x.dtype, x.rank) != (y.dtype, y.rank) or any(p != q and None not in (p, q) for p, q in sizes):
                return False
    return True


def _same_outputs(a: Fusion, b: Fusion) -> bool:
    kinds = ([(getattr(x.value, "rank", None), x.value.dtype) for x in fusion.outputs] for fusion in (a, b))
    return next(kinds) == next(kinds)


def _shares_its_ops(a: Fusion, b: Fusion) -> bool:
    """Whether the tensors that two stages both name are made alike. If not, they are of two fusions."""
    made_by = producers(a.ops)
    pairs = ((made_by.get(op.out.name), op) for op in b.ops if isinstance(op.out, Tensor))
    return all(_is_alike(earlier, later) for earlier, later in pairs if earlier)


def _is_alike(earlier: Op, later: Op) -> bool:
    if earlier.kind != later.kind:
        # A pass may make an output in another way, but it never swaps one piece of arithmetic for another.
        return not all(has_trait(op, Trait.ARITHMETIC) and not has_trait(op, Trait.CASTS) for op in (earlier, later))
    constants = ((earlier.args.get(name), arg) for name, arg in later.args.items() if isinstance(arg, Const))
    return all(x == y or not isinstance(x, Const) for x, y in constants) or not has_trait(later, Trait.ARITHMETIC)


def _follows(a: Fusion, b: Fusion) -> bool:
    if a.stage.startswith(("before:", "after:")) and a.stage != _LAST_PASS and b.stage.startswith("after:"):
        # The headers vouch for these two, whatever a pass did to the ops or a crash to the text.
        names = ([value.name for value in fusion.inputs] for fusion in (a, b))
        return next(names) == next(names) or any(first_error(fusion.diagnostics) for fusion in (a, b))
    if (a.stage, b.stage) == ("concretized", _FIRST_PASS) and first_error(b.diagnostics):
        return True
    both_after_passes = a.stage.startswith("after:") and b.stage.startswith("after:")
    in_order = _position(a) < _position(b) < len(_ORDER) or both_after_passes
    return in_order and _same_inputs(a, b, by_name=True) and _shares_its_ops(a, b)


def stages_of(fusions: Sequence[Fusion], index: int) -> list[Fusion]:
    """The other stages of the same compilation. Its worker printed them next to it, in the order of the pipeline."""
    fusion = fusions[index]

    def chain(places: range) -> Iterator[Fusion]:
        last = fusion
        for other in (fusions[at] for at in places if fusions[at].worker == fusion.worker):
            if not (_follows(last, other) if places.step > 0 else _follows(other, last)):
                return
            yield (last := other)

    return [*reversed(list(chain(range(index - 1, -1, -1)))), *chain(range(index + 1, len(fusions)))]


def compilations(fusions: Sequence[Fusion]) -> list[list[int]]:
    """The positions of each compilation's printed stages, in the order in which the compilations began."""
    found: list[list[int]] = []
    latest: dict[str | None, list[int]] = {}
    for at, fusion in enumerate(fusions):
        if is_printed(fusion):
            if fusion.worker not in latest or not _follows(fusions[latest[fusion.worker][-1]], fusion):
                found.append([])
                latest[fusion.worker] = found[-1]
            latest[fusion.worker].append(at)
    return found


def _layouts_between_segments(fusion: Fusion, other: Fusion) -> dict[str, Layout]:
    """The layouts that a stage after the passes prints for what one segment hands to another."""
    if fusion.domains or other.stage not in ("preseg", "before-segmentation"):
        return {}
    handed = {value.name for segment in fusion.segments for value in (*segment.inputs, *segment.outputs)}
    found = ((x.name, layout_from(x, other.domains.get(x.name))) for x in tensors(other) if x.name in handed)
    return {name: layout for name, layout in found if layout}


def _from_stage(fusion: Fusion, other: Fusion) -> Fusion:
    """Take the arguments that had to be guessed, and the layouts, from another stage that shows them."""
    has_guesses = fusion.ops is not other.ops and any(op.assumed for op in fusion.ops)
    made_by = producers(other.ops) if has_guesses else {}

    def resolve(op: Op) -> Op:
        same = made_by.get(op.out.name) if op.assumed else None
        if same is None or same.kind != op.kind or not isinstance(same.out, Tensor) or same.out.rank != op.out.rank:
            return op
        known = {name: same.args[name] for name in op.assumed if name in same.args and name not in same.assumed}
        return op.knowing(**{name: value for name, value in known.items() if not isinstance(value, Scalar)})

    inputs = {value.name: other.layouts[value.name] for value in fusion.inputs if value.name in other.layouts}
    layouts = {**_layouts_between_segments(fusion, other), **inputs, **fusion.layouts}
    return fusion._replace(ops=tuple(map(resolve, fusion.ops)) if has_guesses else fusion.ops, layouts=layouts)


def _known_from(fusion: Fusion, script: Fusion, pairs: Pairs) -> dict[str, Op]:
    """The ops that had to be guessed, each with the arguments of the script's op that made it."""
    renamed = {theirs.name: ours for theirs, ours in zip(script.inputs, fusion.inputs, strict=True)}
    written: dict[str, list[Op]] = {}
    for ours, theirs in pairs:
        written.setdefault(ours.out.name, []).append(theirs)
    resolved = {}
    for op in fusion.ops:
        for name in {"fill", "dims"}.intersection(op.assumed):
            values = {one.args.get(name) for one in written.get(op.out.name, ()) if one.kind == op.kind}
            value = values.pop() if len(values) == 1 else None
            if isinstance(value, Scalar) and value.name in renamed:
                resolved[op.out.name] = op.knowing(**{name: renamed[value.name]})
            elif isinstance(value, Const) or (type(value) is tuple and len(value) == op.out.rank):
                resolved[op.out.name] = op.knowing(**{name: value})
    return resolved


def _from_script(fusion: Fusion, script: Fusion, pairs: Pairs) -> Fusion:
    """Take fills, permutations, in-place updates and inputs from the script that defines the same fusion."""
    renamed = {theirs.name: ours.name for theirs, ours in zip(script.inputs, fusion.inputs, strict=True)}
    resolved = _known_from(fusion, script, pairs)
    outputs = tuple(
        ours._replace(into=theirs.into and renamed[theirs.into], stride_order=theirs.stride_order)
        for ours, theirs in zip(fusion.outputs, script.outputs, strict=True)
    )
    layouts = {renamed[name]: layout for name, layout in script.layouts.items() if name in renamed}
    message = "took fill values, in-place updates and inputs from the script in the same text"
    return fusion._replace(
        ops=tuple(resolved.get(op.out.name, op) for op in fusion.ops),
        outputs=outputs,
        layouts={**fusion.layouts, **layouts},
        examples=fusion.examples or script.examples,
        executions=fusion.executions if fusion.examples else script.executions,
        knows_aliases=True,
        release=script.release,
        gpu=script.gpu,
        name=script.name,
        diagnostics=(*fusion.diagnostics, note("from-script", message, script.line)),
    )


def _may_be_one_worker(a: str | None, b: str | None) -> bool:
    """Whether two prefixes may mark one process. torch adds a rank of its own to those of a traceback."""
    return all(x == y for x, y in zip((a or "").split(), (b or "").split(), strict=False))


def _layouts_agree(fusion: Fusion, script: Fusion) -> bool:
    for ours, theirs in zip(fusion.input_tensors, script.input_tensors, strict=True):
        a, b = fusion.layouts.get(ours.name), script.layouts.get(theirs.name)
        if a and b and _strided(a) != _strided(b):
            return False
    return True


def _strided(layout: Layout) -> list[tuple[int, bool]]:
    """The axes that are no broadcasts, in their order in memory, each with its flag."""
    order = memory_order(layout.stride_order, len(layout.contiguity))
    return [(axis, flag) for axis, flag in zip(order, layout.contiguity, strict=True) if flag is not None]


def _candidates(fusion: Fusion, fusions: Sequence[Fusion]) -> list[Fusion]:
    """The distinct scripts that its worker may have printed, and that take and give what it does."""
    scripts = (x for x in fusions if not is_printed(x) and _may_be_one_worker(fusion.worker, x.worker))
    alike = [x for x in scripts if _same_inputs(fusion, x, by_name=False) and _same_outputs(fusion, x)]
    return sorted(alike, key=lambda script: abs((script.line or 0) - (fusion.line or 0)))[:_MOST_SCRIPTS]


def _with_script(fusion: Fusion, earlier: Sequence[Fusion], scripts: Sequence[Fusion]) -> Fusion:
    """Take facts from a script that is the same fusion as this stage, or as one before the passes changed it."""
    from fuseir.read.sameness import paired_ops

    found = []
    for script in (script for script in scripts if _layouts_agree(fusion, script)):
        matches = (paired_ops(stage, script) for stage in (fusion, *earlier[:3]))
        if (pairs := next((pairs for pairs in matches if pairs is not None), None)) is not None:
            found.append(_from_script(fusion, script, pairs))
    if not found:
        message = "took nothing from this script: it has the dump's inputs, but was not found to be the same fusion"
        return fusion._replace(diagnostics=(*fusion.diagnostics, note("other-script", message, scripts[0].line)))
    if any((one.ops, one.outputs) != (found[0].ops, found[0].outputs) for one in found):
        message = "several scripts fit this dump and differ in what it does not print, so it took nothing from them"
        return fusion._replace(diagnostics=(*fusion.diagnostics, warning("other-script", message, fusion.line)))
    with_inputs = [one for one in found if one.examples]
    if len({repr([x and (x.shape, x.stride, x.value) for x in one.examples]) for one in with_inputs}) > 1:
        message = "several scripts fit this dump and have other inputs; took those of the nearest"
        said = warning("other-script", message, with_inputs[0].diagnostics[-1].line)
        return with_inputs[0]._replace(diagnostics=(*with_inputs[0].diagnostics, said))
    return (with_inputs or found)[0]


def with_context(fusions: Sequence[Fusion], index: int) -> Fusion:
    """One fusion of a log, with what the other stages and the scripts in that log add to it."""
    return _completed(fusions[index], stages_of(fusions, index), fusions) if len(fusions) > 1 else fusions[index]


def with_contexts(fusions: Sequence[Fusion]) -> list[Fusion]:
    """Every fusion as `with_context` gives it. The work is done once for a run of passes that changed nothing."""
    done = list(fusions)
    scripts = [fusion for fusion in fusions if not is_printed(fusion)]
    for places in compilations(fusions):
        for before, at in zip([None, *places], places, strict=False):
            fusion = fusions[at]
            if before is not None and _is_a_repeat(fusions[before], fusion):
                done[at] = done[before]._replace(stage=fusion.stage, line=fusion.line)
            else:
                done[at] = _completed(fusion, [fusions[other] for other in places if other != at], scripts)
    return done


def stages_in_context(fusions: Sequence[Fusion], places: Sequence[int]) -> list[Fusion]:
    """The stages of one compilation as `with_contexts` gives them, without the work for the others."""
    scripts = (fusion for fusion in fusions if not is_printed(fusion))
    return with_contexts([*(fusions[at] for at in places), *scripts])[: len(places)]


def _is_a_repeat(a: Fusion, b: Fusion) -> bool:
    return _position(a) == _position(b) and is_repeat(a, b)


def _completed(fusion: Fusion, stages: Sequence[Fusion], fusions: Sequence[Fusion]) -> Fusion:
    if fusion.knows_aliases or first_error(fusion.diagnostics):
        return fusion
    for other in stages:
        fusion = _from_stage(fusion, other)
    scripts = _candidates(fusion, fusions)
    earlier = [other for other in stages if _position(other) <= _position(fusion)]
    return _with_script(fusion, earlier, scripts) if scripts else fusion
