"""The signatures of nvFuser's calls, and how a call's arguments are matched to them."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from fuseir.frontend.arguments import KINDS, Era, Spellings
from fuseir.frontend.recording import Recording
from fuseir.ops.inference import Mismatch

# The keywords that only some releases know.
_KEYWORD_ERAS: dict[str, Era] = {
    **dict.fromkeys(("symbolic_sizes", "contiguous", "output_shape", "val"), "early"),
    **dict.fromkeys(("axes", "axis"), "old"),
    **dict.fromkeys(("keep_dim", "log_sumexp"), "renamed"),
}


class _Parameter(NamedTuple):
    name: str
    keywords: tuple[str, ...]
    kind: str
    takes_none: bool
    is_optional: bool
    is_keyword_only: bool


class Overload(NamedTuple):
    """One signature of a call, such as `arg:tensor dims|axes:ints bias:tensor?= *dtype:dtype=`.

    Each parameter has its keywords, then its kind. The model gets it under the first keyword, or under a name before
    `<`. With nothing after that `<`, it has no keyword. `?` lets it be None, `=` lets it be left out, and `*` makes it
    keyword-only. The model gets nothing for None.
    """

    signature: str
    era: Era | None = None
    """Set if only some releases have it."""
    what: str = "this form of the call"


@cache
def _parameters(signature: str) -> list[_Parameter]:
    found = re.findall(r"(\*?)(?:(\w+)<)?([\w|]*):(\w+)(\??)(=?)", signature)
    return [
        _Parameter(name or words.split("|")[0], tuple(words.split("|")), kind, bool(none), bool(default), bool(star))
        for star, name, words, kind, none, default in found
    ]


def _placed(
    parameters: Sequence[_Parameter], args: Sequence[Any], keywords: Mapping[str, Any], used: Spellings
) -> dict[_Parameter, Any]:
    """Give each argument to its parameter."""
    if len(args) > (most := sum(not one.is_keyword_only for one in parameters)):
        raise Mismatch(f"it takes at most {most} positional arguments, not {len(args)}")
    given = dict(zip(parameters, args, strict=False))
    for keyword, value in keywords.items():
        parameter = next((one for one in parameters if keyword and keyword in one.keywords), None)
        if parameter is None:
            raise Mismatch(f"it has no keyword `{keyword}`")
        if parameter in given:
            raise Mismatch(f"it gets `{keyword}` twice")
        if keyword in _KEYWORD_ERAS:
            used.append((_KEYWORD_ERAS[keyword], f"the keyword `{keyword}`"))
        given[parameter] = value
    for parameter in parameters:
        if not parameter.is_optional and parameter not in given:
            raise Mismatch(f"it lacks its `{parameter.keywords[0] or parameter.name}`")
    return given


class Function:
    """A call of nvFuser's frontend: its overloads, and the model that adds its ops to a definition."""

    def __init__(self, model: Callable[..., Any], *overloads: str | Overload, only: Era | None = None) -> None:
        self.model = model
        self.overloads = [Overload(one, only, "this call") if isinstance(one, str) else one for one in overloads]

    def parameter_names(self) -> list[str]:
        """Those of its first overload, in order."""
        return [parameter.name for parameter in _parameters(self.overloads[0].signature)]

    def __call__(self, fd: Recording, /, *args: Any, **keywords: Any) -> Any:
        """Use the first overload that fits. Raises Mismatch, with the fault of the one that came closest."""
        faults: list[tuple[int, str]] = []
        for signature, era, what in self.overloads:
            used: Spellings = [(era, what)] if era else []
            converted, parameter, progress = {}, None, 0
            try:
                for parameter, value in _placed(_parameters(signature), args, keywords, used).items():
                    progress += 1
                    if value is not None or not parameter.takes_none:
                        converted[parameter.name] = KINDS[parameter.kind](value, used)
            except Mismatch as why:
                subject = f"its `{parameter.keywords[0] or parameter.name}` " if parameter else ""
                faults.append((-1 if era == "early" and not fd.is_early else progress, f"{subject}{why}"))
                continue
            for spelling in used:
                fd.spelled(*spelling)
            return self.model(fd, **converted)
        raise Mismatch(max(faults, key=lambda fault: fault[0])[1])
