"""In-place updates: whether one fits its target, what else shows it, and where a dump may hide one."""

from collections.abc import Iterable, Iterator

from fuseir.analysis.known import KnownSizes
from fuseir.diagnostics import Diagnostic, note
from fuseir.ir import Axis, Fusion, Op, Output, Tensor, dtypes
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait


def _shape_misfit(value: Tensor, target: Tensor, known: KnownSizes) -> str | None:
    if value.rank != target.rank:
        return f"it has {value.rank} axes and {target.name} has {target.rank}"
    for at, (have, want) in enumerate(zip(value.shape, target.shape, strict=True)):
        if gap := known.gap(have, want):
            if known.number(have) is None:
                return f"axis {at} is {abs(gap)} {'longer' if gap > 0 else 'shorter'} than that of {target.name}"
            return f"axis {at} has size {known.number(have)} in one and {known.number(want)} in the other"
    return None


def misfit_updates(fusion: Fusion) -> Iterator[tuple[Output, str]]:
    """Each in-place update that cannot fit its target, with the fusion's own inputs if it has any, and why."""
    updates = [output for output in fusion.outputs if output.into is not None]
    if not updates:
        return
    inputs, known = {value.name: value for value in fusion.input_tensors}, KnownSizes(fusion)
    for update in updates:
        if update.into in inputs and isinstance(update.value, Tensor):
            why = _shape_misfit(update.value, inputs[update.into], known)
        else:
            why = "only a tensor can be written, and only into an input tensor"
        if why:
            yield update, f"{update.value.name} cannot be written into {update.into}: {why}"


def views_of(ops: Iterable[Op], bases: Iterable[str]) -> list[Op]:
    """The ops whose results share storage with these tensors. A cast that undoes another comes as a `set`.

    `ops` come producers first. A reshape cannot merge axes in place once they are permuted, sliced or expanded.
    """
    is_dense, found = dict.fromkeys(bases, True), []
    widened: dict[str, Tensor] = {}
    for op in (op for op in ops if op.tensors):
        x = op.tensors[0]
        if has_trait(op, Trait.CASTS):
            if (narrow := widened.get(x.name, x)).dtype == op.out.dtype:
                op, x = Op("set", op.outputs, {"x": narrow}, op.line), narrow
            elif dtypes.widens(x.dtype, op.out.dtype):
                widened[op.out.name] = narrow
        if not has_trait(op, Trait.VIEW) or x.name not in is_dense:
            continue
        if not has_trait(op, Trait.RESHAPES) or is_dense[x.name] or op.out.rank > x.rank:
            keeps_order = has_trait(op, Trait.KEEPS_ORDER) or has_trait(op, Trait.COPIES)
            is_dense[op.out.name] = is_dense[x.name] and keeps_order
            found.append(op)
    return found


def _may_fit(have: Axis, want: Axis, known: KnownSizes) -> bool:
    # nvFuser refuses to write a broadcast into an ordinary axis, and the reverse.
    return {have.kind, want.kind} != {"b", "i"} and known.same(have.size, want.size) is not False


def unseen_update(fusion: Fusion) -> Iterator[Diagnostic]:
    """Give a note if the fusion is a dump with an output that could be an in-place update of an input."""
    if fusion.knows_aliases:
        return
    targets: dict[tuple[str, int], list[Tensor]] = {}
    for tensor in fusion.input_tensors:
        if not tensor.has_expanded:
            targets.setdefault((tensor.dtype, tensor.rank), []).append(tensor)
    known = None
    for value, into, _ in fusion.outputs:
        if into is not None or not isinstance(value, Tensor):
            continue
        for target in targets.get((value.dtype, value.rank), ()):
            known = known or KnownSizes(fusion)
            axes = zip(value.dims, target.dims, strict=True)
            if value.name != target.name and all(_may_fit(have, want, known) for have, want in axes):
                example = f"--alias {value.name}={target.name}"
                message = f"a dump shows an in-place update as an ordinary output; declare one as in {example}"
                yield note("no-aliases", message)
                return
