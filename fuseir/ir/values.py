"""What ops take and give: constants, named scalars, inline expressions and tensors."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
from typing import Any, ClassVar, NamedTuple, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class Const:
    """A literal. Unlike Python's numbers, NaN equals itself and -0.0 differs from 0.0."""

    __slots__ = ("_key", "dtype", "value")

    def __init__(self, value: Any, dtype: str) -> None:
        self.value, self.dtype = value, dtype
        self._key = f"Const({value!r}, {dtype!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return self._key

    def __reduce__(self) -> tuple[object, ...]:
        return Const, (self.value, self.dtype)


class Scalar(NamedTuple):
    """An input, an input's extent, or the result of a scalar statement. Its name alone identifies it."""

    name: str
    dtype: str


class Expr:
    """Scalar arithmetic that is printed inline, as in an extent.

    Equal expressions are one object, so comparing and hashing them never walks a tree.
    """

    __slots__ = ("__weakref__", "args", "dtype", "kind", "names", "size", "spelling")
    _alive: ClassVar[WeakValueDictionary[tuple[object, ...], Expr]] = WeakValueDictionary()

    kind: str
    args: tuple[ScalarValue, ...]
    dtype: str
    spelling: str | None
    names: frozenset[str]
    size: int

    def __new__(cls, kind: str, args: tuple[ScalarValue, ...], dtype: str, spelling: str | None = None) -> Expr:
        key = (kind, args, dtype, spelling)
        self = cls._alive.get(key)
        if self is None:
            self = super().__new__(cls)
            self.kind, self.args, self.dtype, self.spelling = key
            self.size = min(1 + sum(arg.size if isinstance(arg, Expr) else 1 for arg in args), 1 << 60)
            names: frozenset[str] = frozenset()
            for arg in args:
                more = names_in(arg)
                names = more if names <= more else names if more <= names else names | more
            self.names = names
            # Only now, since another thread may find it there at once.
            self = cls._alive.setdefault(key, self)
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return Expr, (self.kind, self.args, self.dtype, self.spelling)

    def __repr__(self) -> str:
        return f"{self.kind}{self.args!r}" if self.size < 50 else f"{self.kind}(...)"


ScalarValue = Const | Scalar | Expr


class Axis(NamedTuple):
    """One IterDomain, such as `iS7{i2}rf`."""

    kind: str
    """`i` iteration, `b` broadcast, `r` reduction, `?` not yet decided; rarely `n`, `s`, `v` or `g`."""
    number: int
    extent: ScalarValue
    expanded: ScalarValue | None = None
    flags: str = ""
    parallel: str = "S"
    bounds: tuple[ScalarValue, ...] = ()
    """A start and a stop, where they are not 0 and the extent."""

    @property
    def size(self) -> ScalarValue:
        return self.extent if self.expanded is None else self.expanded

    @property
    def is_expanded(self) -> bool:
        """Whether it is a broadcast with a size. Before 2024 that printed as a broadcast whose extent is not 1."""
        return self.expanded is not None or (self.kind == "b" and self.extent != ONE)

    @property
    def is_unit(self) -> bool:
        """Whether it is a broadcast of size 1."""
        return self.kind == "b" and not self.is_expanded

    @property
    def rf(self) -> bool:
        return self.flags.startswith("rf")


class Tensor(NamedTuple):
    """One TensorView. Its name alone identifies it."""

    name: str
    dtype: str
    axes: tuple[Axis, ...]
    """What its brackets show: the loop domain."""
    memory: str = "l"
    suffix: str = ""
    """Compute-at positions and the device mesh, as printed."""
    logical: tuple[Axis, ...] | None = None
    """The logical domain, where it is known to differ from the loop domain."""

    @property
    def domain(self) -> tuple[Axis, ...]:
        return self.axes if self.logical is None else self.logical

    @property
    def dims(self) -> tuple[Axis, ...]:
        """The axes that its consumers see."""
        return tuple([axis for axis in self.domain if axis.kind != "r"])

    @property
    def shape(self) -> tuple[ScalarValue, ...]:
        return tuple([axis.size for axis in self.domain if axis.kind != "r"])

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def has_expanded(self) -> bool:
        return any(axis.is_expanded for axis in self.dims)


Value = Tensor | ScalarValue
_NO_NAMES: frozenset[str] = frozenset()


def integer(value: int) -> Const:
    return Const(value, "int64")


ZERO, ONE = integer(0), integer(1)


def names_in(value: Value) -> frozenset[str]:
    """The name of a value, or the names that an expression mentions."""
    if isinstance(value, Expr):
        return value.names
    return _NO_NAMES if isinstance(value, Const) else frozenset((value.name,))


def fold(
    value: ScalarValue,
    leaf: Callable[[Any], T],
    node: Callable[[Expr, list[T]], T],
    memo: MutableMapping[Any, T],
) -> T:
    """Reduce an expression from its leaves up, with no recursion and each shared part visited once."""
    if not isinstance(value, Expr):
        return leaf(value)
    pending = [value]
    while pending:
        expr = pending[-1]
        if expr in memo:
            pending.pop()
        elif waiting := [arg for arg in expr.args if isinstance(arg, Expr) and arg not in memo]:
            pending += waiting
        else:
            memo[expr] = node(expr, [memo[arg] if isinstance(arg, Expr) else leaf(arg) for arg in expr.args])
    return memo[value]


def substitute(value: ScalarValue, table: MutableMapping[Any, ScalarValue]) -> ScalarValue:
    """Replace the names (`str` keys) and expressions in `table`, which also serves as the memo."""
    return fold(
        value,
        lambda leaf: table.get(leaf.name, leaf) if isinstance(leaf, Scalar) else leaf,
        lambda expr, args: Expr(expr.kind, tuple(args), expr.dtype, expr.spelling),
        table,
    )
