"""A script that defines a fusion and runs it, with nothing but torch and nvFuser."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from fuseir.analysis.caveats import prepare
from fuseir.analysis.check.storage import Storage
from fuseir.analysis.check.versions import affected_releases, version_hazards
from fuseir.analysis.replay import Replay, caveats, replays
from fuseir.analysis.sizes import Sized, Sizes
from fuseir.analysis.validate import assumptions
from fuseir.diagnostics import Diagnostic, FuseirError, note, warning
from fuseir.emit.executions import call_lines, obstacles, omissions
from fuseir.emit.formats import Request
from fuseir.emit.guards import script_preamble
from fuseir.emit.targets import targets_for
from fuseir.emit.writer import Writer
from fuseir.ir import Example, Fusion, Layout, Op, Scalar, Tensor
from fuseir.ir.arithmetic import constant
from fuseir.ir.graph import in_order, is_printed, number, pruned
from fuseir.ir.layout import layout_of, memory_order
from fuseir.ops.calls import DataType, Defined, ops_call
from fuseir.ops.target import Target
from fuseir.releases.versions import is_label

MODULES = {"direct": "nvfuser_direct", "legacy": "nvfuser"}


def declaration(fusion: Fusion, tensor: Tensor, example: Example, writer: Writer) -> tuple[list[int], Layout]:
    """The sizes that an input is defined with, -1 for a symbolic one, and its layout."""
    shape = [-1 if (size := constant(writer.expanded(axis.size))) is None else size for axis in tensor.dims]
    broadcast = [axis.kind == "b" or size == 1 for axis, size in zip(tensor.dims, shape, strict=True)]
    known = fusion.layouts.get(tensor.name)
    if known is None:
        return shape, layout_of(example.shape or (), example.stride or (), broadcast)
    flags = zip(memory_order(known.stride_order, tensor.rank), known.contiguity, strict=True)
    return shape, known._replace(contiguity=tuple(None if broadcast[axis] else bool(flag) for axis, flag in flags))


def _definition(fusion: Fusion, value: Tensor | Scalar, example: Example, writer: Writer) -> str:
    if isinstance(value, Scalar):
        return f"fd.define_scalar(None, dtype={writer.text(DataType(value.dtype))})"
    shape, layout = declaration(fusion, value, example, writer)
    options = (
        f"shape={writer.text(list(shape))}, contiguity={writer.text(list(layout.contiguity))}, "
        f"dtype={writer.text(DataType(value.dtype))}"
    )
    if example.device == "cpu":
        options += ", is_cpu=True"
    if layout.stride_order:
        options += f", stride_order={writer.text(list(layout.stride_order))}"
    return f"fd.define_tensor({options})"


def as_written(fusion: Fusion) -> Sequence[Op]:
    """Its ops in the order of their calls. A dump is in dependency order, and tensor numbers give that one back."""
    if not is_printed(fusion):
        return fusion.ops
    return in_order(fusion.ops, lambda op: number(op.out.name) if isinstance(op.out, Tensor) else -1)[0]


def _body(fusion: Fusion, sizes: Sizes, target: Target) -> list[str]:
    writer = Writer(fusion, sizes, target)
    for value, example in zip(fusion.inputs, sizes.examples, strict=True):
        writer.define_input(value, _definition(fusion, value, example, writer))
    for op in as_written(fusion):
        writer.define(op)
    for value, into, order in fusion.outputs:
        if into is not None:
            arguments = f"{writer.text(Defined(value))}, {into}"
        elif order is None:
            arguments = writer.text(Defined(value))
        elif target.api == "direct":
            arguments = writer.text(ops_call("stride_order", Defined(value), stride_order=list(order)))
        else:
            arguments = f"{writer.text(Defined(value))}, stride_order={writer.text(list(order))}"
        writer.lines.append(f"fd.add_output({arguments})")
    return writer.lines


def definition_lines(fusion: Fusion, sizes: Sizes, target: Target) -> list[str]:
    """The statements that define the fusion, without its dead code if that cannot be written."""
    try:
        return _body(fusion, sizes, target)
    except FuseirError:
        return _body(pruned(fusion), sizes, target)


def changes(given: Sized, calls: Sequence[Replay], target: Target) -> Iterator[Diagnostic]:
    """What keeps the script for this target from being the program that was filed."""
    yield from obstacles(calls, target)
    later = [(call.line, own) for call, _, own, _ in calls[1:] if own is not None]
    first = definition_lines(*given, target) if later else []
    for line, own in later:
        if definition_lines(given.fusion, own.sizes, target) != first:
            message = (
                "the definition for this release holds sizes of the first call as numbers, and this call has others"
            )
            yield warning("call-changed", message, line)


def require_replayable(given: Sized, calls: Sequence[Replay], target: Target) -> None:
    """Raise FuseirError unless the script for this target makes the calls that were filed."""
    for change in changes(given, calls, target):
        raise FuseirError("unsupported-op", f"the script cannot be replayed: {change.message}", change.line)


def header_lines(release: str | None, gpu: str | None) -> list[str]:
    """The comments with which nvFuser heads a repro. A name that could be more than a comment is left out."""
    lines = ["# CUDA devices:", f"#  0: {gpu}"] if gpu and re.fullmatch(r"[\w ().,+/-]+", gpu) else []
    return lines + ([f"# nvfuser version: {release}"] if release and re.fullmatch(r"[\w.+]+", release) else [])


def note_lines(said: Iterable[Diagnostic]) -> list[str]:
    """Comments that repeat the warnings, so that those stay with the program."""
    guesses = [found.message for found in said if found.severity == "warning"]
    return [f"# {line}" for guess in guesses for line in textwrap.wrap(f"Note: {guess.partition('. ')[0]}.", 108)]


def emit_script(
    given: Sized,
    target: Target | None = None,
    *,
    empty: bool = False,
    preamble: Sequence[str] = (),
    calls: Sequence[Replay] | None = None,
) -> str:
    """Write the script. With `empty`, its inputs' elements are left unset. `preamble` runs after the imports.

    `calls` are the fusion's own, for a caller that has worked them out already.
    """
    fusion, sizes = given
    target, calls = target or Target(), calls or replays(given)
    said = (*assumptions(fusion), *sizes.diagnostics, *omissions(calls, target, False))
    lines = [
        *note_lines(said),
        "import torch",
        f"from {MODULES[target.api]} import DataType, FusionDefinition",
        *(["", *preamble] if preamble else []),
        "",
        "",
        "def nvfuser_fusion(fd: FusionDefinition) -> None:",
        *(f"    {line}" for line in definition_lines(fusion, sizes, target)),
        "",
        "",
        "with FusionDefinition() as fd:",
        "    nvfuser_fusion(fd)",
        "",
        "torch.manual_seed(0)",
        *call_lines(calls, target, empty),
    ]
    return "\n".join(lines) + "\n"


def write(fusion: Fusion, request: Request) -> str:
    """The script for a user, with its header and a guard against the releases that are known to get it wrong."""
    given = prepare(fusion, request.say)
    target, calls = targets_for(fusion, request.api, request.release)[0], replays(given)
    storage = Storage(given.fusion)
    request.say([*caveats(calls), *dict.fromkeys(changes(given, calls, target)), *omissions(calls, target, False)])
    if request.release is not None:
        request.say(list(version_hazards(storage, request.release)))
    elif request.api is None and target.api == "direct":
        request.say(list(old_release(fusion)))
    header = header_lines(None if request.release else fusion.release, fusion.gpu)
    guard = script_preamble(affected_releases(storage), MODULES[target.api])
    return "\n".join([*header, emit_script(given, target, preamble=guard, calls=calls)])


def old_release(fusion: Fusion) -> Iterator[Diagnostic]:
    """A note, if the release that the fusion came from may lack the direct API."""
    if not fusion.style.typed or fusion.style.spaced:
        message = "this dump is from a release with only the legacy API; --api legacy writes for that"
        yield note("old-release", message)
    elif fusion.api == "legacy" and fusion.release and is_label(fusion.release):
        message = f"the script is written for the direct API; --nvfuser {fusion.release} writes for the release filed"
        yield note("old-release", message)
