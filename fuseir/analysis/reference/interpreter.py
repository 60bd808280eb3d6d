"""Runs a fusion on the CPU with each op's torch reference."""

import contextlib
import math
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from fuseir.analysis.reference.inputs import describe, flattened, make_inputs
from fuseir.analysis.sizes import Sized, Sizes, sized
from fuseir.analysis.updates import views_of
from fuseir.analysis.validate import validate
from fuseir.diagnostics import FuseirError
from fuseir.ir import Const, Expr, Fusion, Op, Output, Scalar, Tensor, dtypes
from fuseir.ir.arithmetic import NoValue, compute, literal_value
from fuseir.ir.graph import defined, require_count
from fuseir.ir.layout import packed_axis, packed_inputs, storage_size
from fuseir.ir.values import fold
from fuseir.ops import SPECS, has_trait, refusal, scalar_op
from fuseir.ops.copies import converted
from fuseir.ops.narrow import pack, unpack
from fuseir.ops.spec import Unsupported, torch, torch_dtype, working_device
from fuseir.ops.traits import Trait
from fuseir.records import Evaluation


def _available_memory() -> int:
    if (device := working_device()).type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    import psutil

    bounds: list[int] = [psutil.virtual_memory().total]
    if sys.platform == "linux" and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        bounds.append(cap)
    with contextlib.suppress(OSError, ValueError):
        bounds.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(bounds)


def _bytes(tensor: Tensor, sizes: Sizes) -> int:
    stored = [sizes.value_of(axis.size) for axis in tensor.dims if axis.kind != "b"]
    return math.prod(size or 0 for size in stored) * max(dtypes.DTYPES[tensor.dtype].bits // 8, 1)


def random_inputs(given: Sized, seed: int = 0) -> list[Any]:
    """Inputs of a fusion's sizes. Raises FuseirError if there is not enough memory to evaluate it."""
    require_memory(*given)
    return make_inputs(given.sizes.examples, seed)


def _last_reads(fusion: Fusion) -> Iterator[tuple[Op, list[Tensor]]]:
    """Each op, with the tensors that are no longer needed after it."""
    returned = {output.value.name for output in fusion.outputs}
    last = {tensor.name: op for op in fusion.ops for tensor in op.tensors if tensor.name not in returned}
    for op in fusion.ops:
        yield op, list({tensor.name: tensor for tensor in op.tensors if last.get(tensor.name) is op}.values())


def require_memory(fusion: Fusion, sizes: Sizes, copies: int = 1) -> None:
    """Raise FuseirError unless there is room to evaluate it, with so many `copies` of each tensor."""
    held = sum(
        storage_size(example.shape, example.stride) * max(dtypes.DTYPES[value.dtype].bits // 8, 1)
        for value, example in zip(fusion.inputs, sizes.examples, strict=True)
        if example.shape is not None and example.stride is not None
    )
    inputs, peak = {value.name for value in fusion.inputs}, held
    for op, done in _last_reads(fusion):
        held += sum(_bytes(tensor, sizes) for tensor in op.results)
        # A reference may widen its operand to double, and fill in its expanded axes.
        elements = (math.prod(size or 0 for size in sizes.shape_of(x)) for x in (*op.results, *op.tensors))
        peak = max(peak, copies * (held + 8 * max(elements, default=0)))
        held -= sum(_bytes(tensor, sizes) for tensor in done if tensor.name not in inputs)
    if peak > (memory := _available_memory()):
        message = (
            f"these sizes need about {min(peak >> 30, 10**12):,} GiB, and {memory >> 30} GiB is all there "
            "is. Pass smaller ones with --shape T0=2,3 or --inputs; "
            "sizes that the fusion fixes must be edited in the file"
        )
        raise FuseirError("too-large", message)


class Deadline(NamedTuple):
    """When to give up. It is looked at between ops."""

    seconds: float = math.inf
    start: float = 0.0

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        return cls(math.inf if seconds is None else seconds, time.monotonic())

    def check(self) -> None:
        if time.monotonic() - self.start > self.seconds:
            message = f"torch took more than {self.seconds:g} s. Raise --timeout, or pass smaller sizes with --shape"
            raise FuseirError("reference-timeout", message)


NEVER = Deadline()


class Stepper(Protocol):
    def step(self, op: Op) -> None: ...

    def forget(self, name: str) -> None: ...


class Machine:
    """The values of one evaluation, as far as it has come."""

    def __init__(self, given: Sized, inputs: Sequence[Any]) -> None:
        self.fusion, self.sizes = given
        self.inputs = list(map(_at_hand, flattened(inputs)))
        self.env = dict(self.sizes.env)
        packing = packed_inputs(self.fusion)
        self.tensors: dict[str, Any] = {
            value.name: unpack(x, packing[value.name]) if value.name in packing else x
            for value, x in zip(self.fusion.inputs, self.inputs, strict=True)
            if isinstance(value, Tensor)
        }
        self.changed: dict[str, Any] = {}

    def forget(self, name: str) -> None:
        del self.tensors[name]

    def results(self) -> Evaluation:
        """The outputs, and the inputs afterwards. It ends the evaluation."""
        return _results(self.fusion, self, self.inputs)

    def read(self, arg: Any) -> Any:
        if type(arg) is tuple:
            return tuple(map(self.read, arg))
        if isinstance(arg, Tensor):
            return self.tensors[arg.name]
        if isinstance(arg, Const):
            return literal_value(arg)
        if isinstance(arg, Scalar):
            if arg.name not in self.env:
                raise FuseirError("undefined-value", f"{arg.name} has no value")
            return self.env[arg.name]
        return fold(arg, self.read, self._scalar, self.env) if isinstance(arg, Expr) else arg

    def _scalar(self, expr: Expr, operands: list[Any]) -> Any:
        try:
            return compute(expr.kind, operands, expr.dtype)
        except NoValue:
            constants = tuple(Const(value, arg.dtype) for value, arg in zip(operands, expr.args, strict=True))
            return self._reference(
                scalar_op(Expr(expr.kind, constants, expr.dtype), Scalar("a size", expr.dtype))
            ).item()

    def _reference(self, op: Op) -> Any:
        reference = SPECS[op.kind].reference
        if isinstance(reference, Unsupported):
            raise refusal(op, "evaluate", reference)
        return reference({name: self.read(arg) for name, arg in op.args.items()}, op)

    def step(self, op: Op) -> None:
        if isinstance(op.out, Scalar):
            if op.tensors or not has_trait(op, Trait.POINTWISE):
                self._reference(op)
            operands: Any = tuple(op.operands)
            self.env[op.out.name] = self.read(Expr(op.kind, operands, op.out.dtype))
            return
        changes = SPECS[op.kind].changes
        if changes and (operand := changes(op)):
            self.changed[operand.name] = self.tensors[operand.name] = self.tensors[operand.name].clone()
        results = self._reference(op)
        for value, result in zip(op.results, results if isinstance(results, tuple) else (results,), strict=True):
            declared = self.sizes.shape_of(value)
            if tuple(result.shape) != declared and None not in declared:
                result = _fitted(result, value, declared, op)
            self.tensors[value.name] = result.to(torch_dtype(value.dtype))


def _fitted(result: Any, tensor: Tensor, declared: tuple[int, ...], op: Op) -> Any:
    """Accept a result whose shape differs only where an undecided axis was printed as 1. Raises otherwise."""
    axes = zip(tensor.dims, declared, result.shape, strict=False)
    if result.dim() == len(declared) and all(
        want == have or (axis.kind == "?" and want == 1) for axis, want, have in axes
    ):
        return result
    message = (
        f"{tensor.name} = {op.kind}(...) gives the shape {list(result.shape)}, but is declared as {list(declared)}"
    )
    raise FuseirError("type-mismatch", message, op.line)


def evaluate(fusion: Fusion, inputs: Sequence[Any] | None = None, *, seed: int = 0) -> Evaluation:
    """Compute a fusion's results with torch, on the CPU. The inputs are never changed.

    With no inputs, it makes random ones from `seed`, of the fusion's own sizes or of sizes that it picks.
    """
    given = sized_for(fusion, inputs)
    machine = Machine(given, make_inputs(given.sizes.examples, seed) if inputs is None else inputs)
    run(given.fusion, machine, seed=seed)
    return machine.results()


def sized_for(fusion: Fusion, inputs: Sequence[Any] | None) -> Sized:
    """The fusion with the sizes of these inputs. Raises FuseirError if they do not fit it, or are too large."""
    valid = validate(fusion)
    if inputs is not None:
        valid = valid.with_examples(describe(inputs))
        _check_dtypes(valid)
    given = sized(valid)
    require_memory(*given)
    return given


def run(fusion: Fusion, machine: Stepper, deadline: Deadline = NEVER, seed: int = 0) -> None:
    """Take a machine through the ops."""
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(seed + 1)
        for op, done in _last_reads(fusion):
            deadline.check()
            try:
                machine.step(op)
            except FuseirError as failure:
                raise failure.at(op.line) from None
            except (RuntimeError, ArithmeticError, LookupError, TypeError, ValueError, MemoryError) as failure:
                why = str(failure).partition("\n")[0]
                why = why.replace("ZeroDivisionError", "an integer is divided by 0, which has no defined result")
                raise FuseirError("cannot-evaluate", f"torch cannot compute {op.summary}: {why}", op.line) from None
            for tensor in done:
                machine.forget(tensor.name)


def intermediates(fusion: Fusion, inputs: Sequence[Any], names: Sequence[str]) -> dict[str, Any]:
    """Compute the values of these names inside a fusion."""
    known = {value.name: value for value in defined(fusion)}
    part = fusion._replace(outputs=tuple(Output(known[name]) for name in names))
    return dict(zip(names, evaluate(part, inputs).outputs, strict=True)) if names else {}


def _at_hand(value: Any) -> Any:
    return value.detach().to(working_device()) if hasattr(value, "cpu") else value


def _check_dtypes(fusion: Fusion) -> None:
    require_count(fusion, len(fusion.examples))
    for value, example in zip(fusion.inputs, fusion.examples, strict=True):
        wanted = dtypes.torch_name(value.dtype)
        if isinstance(value, Tensor) and example and example.dtype not in (None, wanted):
            raise FuseirError("input-mismatch", f"the input {value.name} must be {wanted}, not {example.dtype}")


def _packed(result: Any, value: Tensor, dim: int) -> Any:
    if not value.rank or result.shape[dim] % 2:
        why = "torch packs it in pairs, so its innermost size must be even"
        raise FuseirError("cannot-evaluate", f"no tensor can hold {value.name}: {why}")
    return pack(result, dim)


def _results(fusion: Fusion, machine: Machine, inputs: list[Any]) -> Evaluation:
    targets, packing = {value.name: value for value in fusion.input_tensors}, packed_inputs(fusion)
    written = {into: machine.read(value) for value, into, _ in fusion.outputs if into is not None}
    written = {
        into: (x if x.dtype == torch_dtype(targets[into].dtype) else converted(x, targets[into].dtype)).clone()
        for into, x in written.items()
    }
    after = [
        _packed(written[value.name], targets[value.name], packing[value.name])
        if value.name in written.keys() & packing.keys()
        else written.get(value.name, machine.changed.get(value.name, x))
        for value, x in zip(fusion.inputs, inputs, strict=True)
    ]
    if written:
        # An output that shares storage with an updated input shows what was written into it.
        machine.tensors.update(written)
        for op in views_of(fusion.ops, written):
            machine.step(op)
    outputs = []
    for value, _, order in (output for output in fusion.outputs if output.into is None):
        result = machine.read(value)
        if isinstance(value, Tensor) and dtypes.is_packed(value.dtype):
            result = _packed(result, value, packing.get(value.name, packed_axis(value.rank, order)))
        outputs.append(result.clone(memory_format=torch.contiguous_format) if isinstance(value, Tensor) else result)
    return Evaluation(outputs, after)
