"""Python's built-in functions and methods, on plain data of bounded size."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fuseir.ir import Example
from fuseir.read.script.objects import UNKNOWN_TYPES, Builtin, Imported, Instance

FAILURES = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What evaluating plain data can raise. The script itself may be at fault, so the result is only unknown."""
LONGEST = 1 << 20
CONTAINERS = (list, tuple, range, str, dict)
_NUMBERS = (bool, int, float, complex)
_MOST_COMPARED = 4096

_LIST_MUTATORS = {"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"}
MUTATING = _LIST_MUTATORS | {"popitem", "setdefault", "update"}
"""The methods that change a list or a dict."""
_READING = ("copy", "index", "count", "items", "keys", "values", "get")


def comparable(value: Any) -> Any:
    """Return the value if it is plain data that is quick to compare and hash, and raise otherwise."""
    waiting, seen = [value], 0
    while waiting:
        part = waiting.pop()
        if isinstance(part, (*UNKNOWN_TYPES, Example, Instance)):
            raise TypeError("not plain data")
        if type(part) in (list, tuple, dict):
            if (seen := seen + len(part)) > _MOST_COMPARED:
                raise OverflowError
            waiting += [*part, *part.values()] if type(part) is dict else part
    return value


def items_of(value: Any) -> Sequence[Any]:
    """The items of a container of plain data. Raises TypeError for anything else."""
    if type(value) not in CONTAINERS or len(value) > LONGEST:
        raise TypeError("not a short sequence")
    return list(value)


def call_method(owner: Any, name: str, /, *args: Any, **options: Any) -> Any:
    if name not in MUTATING and name not in _READING:
        raise AttributeError(name)
    if type(owner) is dict:
        comparable(list(_dict(*args)) if name == "update" else args[:1])
    elif name in ("remove", "sort", "index", "count"):
        comparable([owner, args, options])
    elif name == "extend":
        args = (items_of(*args),)
        if len(owner) + len(args[0]) > LONGEST:
            raise OverflowError
    result = getattr(owner, name)(*args, **options)
    return list(result) if name in ("items", "keys", "values") else result


def _dict(pairs: Any = (), /, **named: Any) -> dict[Any, Any]:
    listed = pairs.items() if type(pairs) is dict else map(items_of, items_of(pairs))
    return {comparable(key): value for key, value in listed} | named


def _on_items(function: Callable[..., Any]) -> Builtin:
    def call(*args: Any, **options: Any) -> Any:
        result = function(*(arg if type(arg) is int else items_of(arg) for arg in args), **options)
        return list(result) if isinstance(result, Iterator) else result

    return Builtin(call)


def _length(value: Any) -> int:
    return len(value) if type(value) in CONTAINERS else int(value.shape[0])


def _bool(value: Any) -> bool:
    if type(value) not in _NUMBERS:
        raise TypeError("not a number")
    return bool(value)


def is_instance(value: Any, kinds: Any) -> bool:
    if isinstance(value, (*UNKNOWN_TYPES, Instance)):
        raise TypeError("its class is not known")
    names = {BUILTINS[name]: name for name in ("bool", "complex", "dict", "float", "int", "list", "tuple")}
    names[Imported("torch.Tensor")] = "Tensor"
    listed = kinds if type(kinds) is tuple else (kinds,)
    wanted = [names[None if type(kind) is tuple else kind] for kind in listed]
    own = "Tensor" if isinstance(value, Example) else type(value).__name__
    return own in wanted or (own == "bool" and "int" in wanted)


def _numeric(function: Callable[..., Any]) -> Builtin:
    def call(*args: Any) -> Any:
        numbers = items_of(args[0]) if len(args) == 1 else args
        if len(numbers) > _MOST_COMPARED or any(type(number) not in _NUMBERS for number in numbers):
            raise TypeError("not numbers")
        return function(numbers)

    return Builtin(call)


BUILTINS: dict[str, Any] = {
    **{function.__name__: Builtin(function) for function in (abs, complex, float, int, range, round, slice)},
    **{function.__name__: _on_items(function) for function in (enumerate, list, reversed, tuple, zip)},
    **{function.__name__: _numeric(function) for function in (all, any, max, min, sum)},
    "dict": Builtin(_dict),
    "isinstance": Builtin(is_instance),
    "len": Builtin(_length),
    "sorted": _on_items(lambda items, **options: sorted(comparable(items), **options)),
    "bool": Builtin(_bool),
    "print": Builtin(lambda *args, **options: None, takes_unknowns=True),
    "__name__": "__main__",
    # Some releases print these bare.
    "inf": math.inf,
    "nan": math.nan,
}


def _enumerating(function: Callable[..., Any]) -> Builtin:
    def cases(*args: Any) -> list[Any]:
        if len(found := list(itertools.islice(function(*args), 1025))) > 1024:
            raise OverflowError
        return found

    return _on_items(cases)


ITERTOOLS = {name: _enumerating(getattr(itertools, name)) for name in ("chain", "permutations", "product")}
MATH: dict[str, Any] = {
    **{name: getattr(math, name) for name in ("e", "inf", "nan", "pi")},
    **{name: Builtin(getattr(math, name)) for name in ("ceil", "exp", "floor", "log", "log2", "pow", "sqrt")},
    "prod": _numeric(math.prod),
}
