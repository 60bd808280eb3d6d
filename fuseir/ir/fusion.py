"""Ops, fusions and segments. Edit one with `_replace`, which returns a copy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fuseir.diagnostics import Diagnostic
from fuseir.ir.values import Axis, Const, Expr, Scalar, ScalarValue, Tensor, Value, fold
from fuseir.words import count, listing

Args = Mapping[str, Any]
"""An op's arguments by name: values, plain attributes (int, bool, str), or tuples of either."""

_VALUES = (Tensor, Scalar, Const, Expr)


def _collect(args: Iterable[Any], found: list[Value]) -> list[Value]:
    for arg in args:
        if type(arg) is tuple:
            _collect(arg, found)
        elif type(arg) in _VALUES:
            found.append(arg)
    return found


def _map(arg: Any, change: Callable[[Value], Value]) -> Any:
    if type(arg) is tuple:
        return tuple([_map(item, change) for item in arg])
    return change(arg) if isinstance(arg, _VALUES) else arg


class Op(NamedTuple):
    """One statement. `kind` names its spec in `fuseir.ops`; an op with no spec has the kind `opaque`."""

    kind: str
    outputs: tuple[Tensor | Scalar, ...]
    args: Args
    line: int | None = None
    spelling: str | None = None
    """The name that the text gave it, such as `view` for a reshape. None means the current spelling."""
    implied: tuple[str, ...] = ()
    """Arguments that were recovered, since the text does not print them."""
    assumed: tuple[str, ...] = ()
    """Arguments that could not be recovered, and hold a guess."""

    def __hash__(self) -> int:
        return hash((self.kind, self.outputs))

    @property
    def operands(self) -> list[Value]:
        return _collect(self.args.values(), [])

    @property
    def tensors(self) -> list[Tensor]:
        return [value for value in _collect(self.args.values(), []) if type(value) is Tensor]

    @property
    def uses(self) -> list[str]:
        """The names that it reads, once for each use."""
        names: list[str] = []
        for value in _collect(self.args.values(), []):
            if isinstance(value, Expr):
                names += sorted(value.names)
            elif not isinstance(value, Const):
                names.append(value.name)
        return names

    @property
    def out(self) -> Any:
        return self.outputs[0]

    @property
    def results(self) -> list[Tensor]:
        """The tensors among its outputs."""
        return [value for value in self.outputs if isinstance(value, Tensor)]

    @property
    def summary(self) -> str:
        """How a message names it, such as `T3 = pad(...)`."""
        return f"{self.out.name} = {self.spelling if self.kind == 'opaque' else self.kind}(...)"

    def map_operands(self, change: Callable[[Value], Value]) -> "Op":
        return self._replace(args={name: _map(arg, change) for name, arg in self.args.items()})

    def knowing(self, **args: Any) -> "Op":
        """This op with certain values for some of its arguments."""
        assumed = tuple(name for name in self.assumed if name not in args)
        return self._replace(args={**self.args, **args}, assumed=assumed)


class Output(NamedTuple):
    value: Tensor | Scalar
    into: str | None = None
    """The input that it updates in place. The caller does not receive such an output."""
    stride_order: tuple[int, ...] | None = None


class Layout(NamedTuple):
    """What a fusion demands of an input's memory, in the terms of `define_tensor`."""

    contiguity: tuple[bool | None, ...]
    """One flag per axis, from the outermost in memory to the innermost. None marks a broadcast."""
    stride_order: tuple[int, ...] | None = None
    is_cpu: bool | None = None
    """None where the source does not say."""


class Example(NamedTuple):
    """One actual argument: a tensor's sizes, or with `shape` None a scalar's value."""

    shape: tuple[int, ...] | None = None
    stride: tuple[int, ...] | None = None
    dtype: str | None = None
    device: str | None = None
    requires_grad: bool | None = None
    value: Any = None
    bounds: tuple[float, float] | None = None
    """The half-open range of a tensor's elements."""
    data: tuple[Any, ...] | None = None
    """A tensor's elements in row-major order, where a script spells them out."""
    pattern: tuple[str, int] | None = None
    """`("order", dim)` for positions that are distinct along an axis, `("offsets", total)` for group ends."""

    def __eq__(self, other: object) -> bool:
        # A NaN equals no NaN, and yet a copy must equal its original.
        return tuple.__eq__(self, other) is True or repr(self) == repr(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.shape)


class Execution(NamedTuple):
    """One call that runs a fusion, as its script makes it."""

    examples: tuple[Example | None, ...] = ()
    """One for each input, or none at all."""
    method: str = "execute"
    """Or `manual_execute`."""
    options: tuple[tuple[str, Any], ...] = ()
    """Its keywords, such as `device` and `_disable_options`. Each value is a number, a string or a tuple of strings."""
    line: int | None = None


class Transform(NamedTuple):
    """A split, merge or resize of axes, as a full dump prints it."""

    template: str
    """Its words, with `@` for each part."""
    parts: tuple[Axis | ScalarValue, ...]
    line: int | None = None


class Domains(NamedTuple):
    """One tensor's block under `TransformPrinter`."""

    root: tuple[Axis, ...] | None = None
    logical: tuple[Axis, ...] | None = None
    allocation: tuple[Axis, ...] | None = None
    loop: tuple[Axis, ...] | None = None
    contiguity: tuple[bool | None, ...] | None = None
    transforms: tuple[Transform, ...] = ()


class Segment(NamedTuple):
    id: int
    scheduler: str | None
    inputs: tuple[Tensor | Scalar, ...]
    outputs: tuple[Tensor | Scalar, ...]
    ops: tuple[str, ...]
    """Its ops, each by the name of its first output."""
    line: int | None = None


class Edge(NamedTuple):
    """A value that passes between segments, which are given by their position."""

    producer: int
    consumer: int
    value: str


class Style(NamedTuple):
    """How the release that printed a fusion spells tensors."""

    typed: bool = True
    spaced: bool = False


class Fusion(NamedTuple):
    """One printed body of a dump, or one definition in a script. It compares, hashes, copies and pickles."""

    inputs: tuple[Tensor | Scalar, ...]
    outputs: tuple[Output, ...]
    ops: tuple[Op, ...]
    stage: str = "math"
    """Where in nvFuser's pipeline it was printed, or `script` or `capture` if it was not printed."""
    line: int | None = None
    segments: tuple[Segment, ...] = ()
    edges: tuple[Edge, ...] = ()
    domains: Mapping[str, Domains] = {}
    layouts: Mapping[str, Layout] = {}
    examples: tuple[Example | None, ...] = ()
    """One for each input, or none at all."""
    knows_aliases: bool = False
    """False for a dump, which shows an in-place update as an ordinary output."""
    style: Style = Style()
    release: str | None = None
    """The nvFuser version that it came from, where the source says."""
    api: str | None = None
    """`direct` or `legacy`, where the source says."""
    diagnostics: tuple[Diagnostic, ...] = ()
    """What reading it brought up. An error here makes it unusable."""
    name: str | None = None
    """The name of the function or the test that defines it."""
    gpu: str | None = None
    """The GPU that it ran on, as a repro's header names it."""
    executions: tuple[Execution, ...] = ()
    """Every call that runs it, in order. `examples` start out as those of the first, and `calls` joins the two."""
    worker: str | None = None
    """What marks the lines of the process that printed it, such as `rank1`, in a log with such marks."""
    also_named: tuple[str, ...] = ()
    """Other names that pick it: the function that a test calls to define it, and the ids of the test's cases."""
    input_lines: Mapping[str, int] = {}
    """The line that lists or defines each input, where the source has one. Equality ignores it."""

    @property
    def calls(self) -> tuple[Execution, ...]:
        """The calls that a replay makes: at least one, and the first with `examples` as they now are."""
        first, *later = self.executions or (Execution(),)
        return (first._replace(examples=self.examples), *later)

    def with_calls(self, calls: Sequence[Execution]) -> "Fusion":
        """This fusion, run by these calls. There must be at least one."""
        is_plain = not self.executions and tuple(calls) == (Execution(calls[0].examples),)
        return self._replace(examples=calls[0].examples, executions=() if is_plain else tuple(calls))

    def called_once(self, examples: tuple[Example | None, ...]) -> "Fusion":
        """This fusion with other inputs. Its first call keeps its method and options, and the later calls go."""
        return self.with_calls([self.calls[0]._replace(examples=examples)])

    @property
    def input_tensors(self) -> list[Tensor]:
        return [value for value in self.inputs if isinstance(value, Tensor)]

    def __eq__(self, other: object) -> bool:
        # JSON that was stored without the inputs' lines must still equal the text that it was made from.
        if isinstance(other, Fusion) and self.input_lines != other.input_lines:
            other = other._replace(input_lines=self.input_lines)
        return tuple.__eq__(self, other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.inputs, self.outputs, self.ops))

    def __repr__(self) -> str:
        inputs = listing([value.name for value in self.inputs], 6)
        outputs = listing([output.value.name for output in self.outputs], 6)
        segments = f", {count(len(self.segments), 'segment')}" if self.segments else ""
        return f"<Fusion {self.stage} ({inputs}) -> ({outputs}), {count(len(self.ops), 'op')}{segments}>"

    def __deepcopy__(self, memo: object) -> "Fusion":
        return self

    def __reduce__(self) -> tuple[object, ...]:
        # pickle recurses, and a size may be nested thousands deep. It remembers parts that it has met before.
        parts: dict[Expr, None] = {}
        for value in (*self.inputs, *(value for op in self.ops for value in (*op.outputs, *op.operands))):
            for size in [axis.size for axis in value.axes + value.domain] if isinstance(value, Tensor) else [value]:
                fold(size, lambda leaf: None, lambda expr, args: None, parts)
        return _unpickled, (list(parts), tuple(self))


def _unpickled(parts: list[Expr], fields: tuple[Any, ...]) -> Fusion:
    return Fusion(*fields)
