"""Picks one fusion out of what was read, and applies what the user knows about it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fuseir.diagnostics import Diagnostic, FuseirError, note, warning
from fuseir.ir import Const, Example, Fusion, Op, Output, Scalar, Tensor, dtypes
from fuseir.read.context import with_context
from fuseir.read.examples import read_number


def first_error(fusion: Fusion) -> Diagnostic | None:
    return next((found for found in fusion.diagnostics if found.severity == "error"), None)


def _is_complete(fusion: Fusion) -> bool:
    return all(found.code != "cut-off" for found in fusion.diagnostics)


def choose(fusions: Sequence[Fusion], index: int | None, wants_segments: bool, said: list[Diagnostic]) -> Fusion:
    """The fusion at `index`, or else the first complete one, with what the rest of the log adds to it."""
    if index is not None:
        if not 0 <= index < len(fusions):
            raise FuseirError(
                "no-such-fusion", f"there is no fusion {index}: the input holds {len(fusions)}, counted from 0"
            )
        return with_context(fusions, index)
    index = min(
        range(len(fusions)),
        key=lambda at: (
            wants_segments and not fusions[at].segments,
            not _is_complete(fusions[at]),
            fusions[at].stage == "scheduled",
        ),
    )
    if len(fusions) > 1:
        others = [f"{at} ({fusion.stage})" for at, fusion in enumerate(fusions[:7]) if at != index]
        more = f" and {len(fusions) - 1 - len(others):,} more" if len(fusions) - 1 > len(others) else ""
        message = f"using fusion {index} ({fusions[index].stage}); --fusion N picks {', '.join(others)}{more}"
        said.append(note("other-fusions", message, fusions[index].line))
        for fusion in (fusions[0], fusions[-1]):
            if fusion is not fusions[index] and not _is_complete(fusion) and (cut := first_error(fusion)):
                said.append(warning("cut-off", cut.message, cut.line))
    return with_context(fusions, index)


def _pair(flag: str, text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise FuseirError("bad-option", f"{flag} takes NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def _whole_numbers(flag: str, text: str) -> tuple[int, ...]:
    parts = text.strip("[]()").replace("x", " ").replace(",", " ").split()
    if not all(part.isascii() and part.isdigit() and len(part) < 19 for part in parts):
        raise FuseirError("bad-option", f"{flag} takes whole numbers with commas between them, not {text!r}")
    return tuple(map(int, parts))


def _number(flag: str, text: str) -> Any:
    try:
        return read_number(text)
    except ValueError as why:
        raise FuseirError("bad-option", f"{flag}: {why}") from None


def _require_op(fusion: Fusion, flag: str, name: str, kind: str) -> None:
    names = [op.out.name for op in fusion.ops if op.kind == kind]
    if name not in names:
        raise FuseirError(
            "bad-option", f"{flag}: {name} is not made by a {kind}. Those that are: {', '.join(names[:12]) or 'none'}"
        )


def with_fills(fusion: Fusion, fills: Sequence[str]) -> Fusion:
    """Each is `T3=VALUE`, or a bare value for every pad whose fill is not known."""
    given = dict(_pair("--fill", text) if "=" in text else ("", text) for text in fills)
    for name in filter(None, given):
        _require_op(fusion, "--fill", name, "pad")
    scalars = {value.name: value for value in fusion.inputs if isinstance(value, Scalar)}

    def fill(op: Op) -> Op:
        text = given.get(op.out.name, given.get("") if "fill" in op.assumed else None)
        if text is None:
            return op
        try:
            return op.knowing(
                fill=scalars.get(text) or Const(dtypes.coerce(_number("--fill", text), op.out.dtype), op.out.dtype)
            )
        except (ArithmeticError, ValueError):
            raise FuseirError(
                "bad-option", f"--fill: {op.out.name} is {op.out.dtype}, which cannot hold {text}"
            ) from None

    return fusion._replace(ops=tuple(map(fill, fusion.ops))) if given else fusion


def with_permutations(fusion: Fusion, permutations: Sequence[str]) -> Fusion:
    for text in permutations:
        name, order = _pair("--permute", text)
        _require_op(fusion, "--permute", name, "permute")
        dims = _whole_numbers("--permute", order)
        fusion = fusion._replace(ops=tuple(op.knowing(dims=dims) if op.out.name == name else op for op in fusion.ops))
    return fusion


def with_aliases(fusion: Fusion, aliases: Sequence[str]) -> Fusion:
    outputs = list(fusion.outputs)
    for text in aliases:
        name, target = _pair("--alias", text)
        if not any(isinstance(value, Tensor) and value.name == target for value in fusion.inputs):
            raise FuseirError("bad-option", f"--alias: {target} is not an input tensor")
        listed = [at for at, output in enumerate(outputs) if output.value.name == name]
        if not listed:
            raise FuseirError("bad-option", f"--alias: {name} is not an output")
        free = next((at for at in listed if outputs[at].into in (None, target)), None)
        if free is None:
            outputs.append(outputs[listed[0]]._replace(into=target))
        else:
            outputs[free] = outputs[free]._replace(into=target)
    return fusion._replace(outputs=tuple(outputs), knows_aliases=True) if aliases else fusion


def with_shapes(fusion: Fusion, shapes: Sequence[str]) -> Fusion:
    """Each is `T0=2,5,10`, or `i3=4` for a scalar. Other inputs keep their sizes only if those still fit."""
    given = dict(_pair("--shape", text) for text in shapes)
    names = [value.name for value in fusion.inputs]
    for name in given.keys() - set(names):
        raise FuseirError(
            "bad-option", f"--shape: {name} is not an input. The inputs are {', '.join(names[:12]) or 'none'}"
        )
    if not given:
        return fusion
    examples = [
        before
        if value.name not in given
        else (before or Example())._replace(shape=_whole_numbers("--shape", given[value.name]), stride=None, data=None)
        if isinstance(value, Tensor)
        else Example(value=_number("--shape", given[value.name]))
        for value, before in zip(fusion.inputs, fusion.examples or [None] * len(names), strict=False)
    ]
    if any(example and example.shape for name, example in zip(names, examples, strict=False) if name not in given):
        from fuseir.check.usable import usable
        from fuseir.sizes import solve

        try:
            solve(usable(fusion._replace(examples=tuple(examples))))
        except FuseirError:
            examples = [
                example if name in given or not (example and example.shape) else None
                for name, example in zip(names, examples, strict=False)
            ]
    return fusion._replace(examples=tuple(examples))


def segment_of(fusion: Fusion, index: int, said: list[Diagnostic]) -> Fusion:
    """One segment, counted in printed order, as a fusion of its own with the sizes that it has in the whole."""
    from fuseir.check.usable import well_formed
    from fuseir.ir.graph import defined, live_ops, pruned
    from fuseir.sizes import solve
    from fuseir.sizes.extract import extract

    if not 0 <= index < len(fusion.segments):
        held = (
            f"it has {len(fusion.segments)}, counted from 0"
            if fusion.segments
            else "it has none. Dump with NVFUSER_DUMP=segmented_fusion"
        )
        raise FuseirError("no-such-segment", f"the fusion has no segment {index}: {held}", fusion.line)
    segment, whole = fusion.segments[index], pruned(well_formed(fusion))
    sizes = solve(whole)
    said += sizes.diagnostics
    known = {value.name: value for value in defined(whole)}
    own = set(segment.ops)
    listed = {value.name: known[value.name] for value in segment.inputs if value.name in known}
    targets = {output.value.name: output.into for output in whole.outputs}
    outputs = [Output(known[value.name], targets.get(value.name)) for value in segment.outputs if value.name in known]
    # A pad's fill and the target of an in-place update are not printed, so a group may not list them.
    needs = [
        value.name
        for op in live_ops(whole)
        if op.out.name in own
        for value in op.operands
        if isinstance(value, Tensor | Scalar)
    ]
    made = {value.name for op in whole.ops if op.out.name in own for value in op.outputs}
    for name in (*needs, *(output.into for output in outputs if output.into)):
        if name not in made and name in known and (isinstance(known[name], Tensor) or known[name] in whole.inputs):
            listed.setdefault(name, known[name])
    return extract(whole, sizes, list(listed.values()), outputs)._replace(stage="segment", line=segment.line)
