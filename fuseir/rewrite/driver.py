"""Applies rules, and checks the IR after each edit."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from fuseir.analysis.check.checker import check
from fuseir.analysis.validate import validate
from fuseir.diagnostics import Diagnostic, FuseirError, warning
from fuseir.ir import Fusion, Tensor, dtypes
from fuseir.rewrite.catalog import RULES
from fuseir.rewrite.rule import Candidate, Step

MOST_EDITS = 200
"""Rules that undo each other must still end."""
_MOST_SITES_SHOWN = 40


class Rewritten(NamedTuple):
    fusion: Fusion
    """The fusion that was given, if no rule fired."""
    steps: tuple[Step, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    applied: tuple[str, ...] = ()
    """The rules that fired, as `--rule` takes them."""

    @property
    def changed(self) -> bool:
        return bool(self.applied)

    @property
    def reorders_sums(self) -> bool:
        return any(RULES[choice_of(text).name].reorders_sums for text in self.applied)

    def then(self, later: "Rewritten") -> "Rewritten":
        """This, followed by a rewrite of its result."""
        steps, said = self.steps + later.steps, self.diagnostics + later.diagnostics
        return Rewritten(later.fusion, steps, said, self.applied + later.applied)


class Choice(NamedTuple):
    """What `--rule` takes: `NAME` or `NAME=SITE`."""

    name: str
    site: str = ""

    def __str__(self) -> str:
        return f"{self.name}={self.site}" if self.site else self.name


def choice_of(text: str) -> Choice:
    """Raises FuseirError if there is no such rule."""
    name, equals, site = (part.strip() for part in text.partition("="))
    if name not in RULES:
        raise FuseirError("bad-usage", f"there is no rule {name!r}: choose from {', '.join(RULES)}")
    if equals and not site:
        raise FuseirError("bad-usage", f"{text!r} names no site: write {name}, or a tensor as in {name}=T5")
    return Choice(name, site)


def _interface(fusion: Fusion) -> list[object]:
    values = [(value, None) for value in fusion.inputs] + [(output.value, output.into) for output in fusion.outputs]
    return [
        # What is written in place has its target's dtype for the caller.
        (into or dtypes.torch_name(value.dtype), value.rank if isinstance(value, Tensor) else None)
        for value, into in values
    ]


def _fault(before: Fusion, after: Fusion) -> str | None:
    """What an edit broke. A kind of fault that the fusion had before is not the edit's."""
    if _interface(after) != _interface(before):
        return "the inputs or the outputs changed"
    errors = [found for found in check(after) if found.severity == "error"]
    inherited = {found.code for found in check(before) if found.severity == "error"} if errors else set()
    return next((found.message for found in errors if found.code not in inherited), None)


def apply(name: str, candidate: Candidate, before: Fusion) -> Fusion:
    """Make the edit that a rule has offered, and check the result."""
    after = candidate.editor.finish()
    if fault := _fault(before, after):
        raise FuseirError("broken-rewrite", f"the rule {name} made invalid IR, which is a bug in fuseir: {fault}")
    return after


def _yielded(fusion: Fusion, name: str) -> Iterator[Candidate | Step]:
    rule = RULES[name]
    return rule.candidates(fusion if rule.takes_broken_ir else validate(fusion))


def offers(fusion: Fusion, name: str) -> Iterator[Candidate]:
    """The edits that a rule would make, the most promising first. Each is worked out when it is asked for."""
    return (offer for offer in _yielded(fusion, name) if isinstance(offer, Candidate))


def _first(fusion: Fusion, name: str) -> tuple[Candidate | None, list[Step]]:
    """A rule's best offer, or else what holds it back."""
    held = []
    for offer in _yielded(fusion, name):
        if isinstance(offer, Candidate):
            return offer, []
        held.append(offer)
    return None, held


def _at_site(fusion: Fusion, choice: Choice) -> Candidate:
    sites, reasons = [], []
    for offer in _yielded(fusion, choice.name):
        if isinstance(offer, Step):
            reasons += [offer.message] if re.search(rf"\b{re.escape(choice.site)}\b", offer.message) else []
        elif offer.site == choice.site:
            return offer
        elif offer.site:
            sites.append(offer.site)
        else:
            raise FuseirError("bad-usage", f"the rule {choice.name} takes no site: it acts on the whole fusion")
    more = f" and {len(sites) - _MOST_SITES_SHOWN} more" if sites[_MOST_SITES_SHOWN:] else ""
    others = f"choose from {', '.join(sites[:_MOST_SITES_SHOWN])}{more}" if sites else "it has none in this fusion"
    why = "".join(f"\n  {reason}" for reason in reasons[:3])
    raise FuseirError("no-such-site", f"{choice.site!r} is not a site of the rule {choice.name}: {others}{why}")


def _once(given: Fusion, name: str, candidate: Candidate) -> Rewritten:
    applied = (str(Choice(name, candidate.site)),)
    return Rewritten(apply(name, candidate, given), tuple(candidate.steps), (), applied)


def _in_turns(given: Fusion, chosen: list[str]) -> Rewritten:
    """Apply rules until none has anything left to do. One that does not repeat has a single turn."""
    fusion, edits, said = given, 0, []
    fired: list[Step] = []
    applied: dict[str, None] = {}
    held: dict[str, list[Step]] = {}
    pending = deque(chosen)
    while pending:
        name = pending[0]
        if name in applied and not RULES[name].repeats:
            pending.popleft()
            continue
        fusion = fusion if RULES[name].takes_broken_ir else validate(fusion)
        candidate, held[name] = _first(fusion, name)
        if candidate is None:
            pending.popleft()
        elif edits == MOST_EDITS:
            message = f"rewriting stopped after {edits} edits, short of a fixed point: {name} had more to do"
            said.append(warning("no-fixed-point", message))
            break
        else:
            fusion, edits, applied[name] = apply(name, candidate, fusion), edits + 1, None
            fired += candidate.steps
            # One rule can open the way for another.
            pending += [other for other in chosen if other not in pending]
    steps = (*fired, *(step for steps in held.values() for step in steps))
    return Rewritten(fusion if edits else given, steps, tuple(said), tuple(applied))


def apply_rule(given: Fusion, text: str) -> Rewritten:
    """Do what `--rule` does with `NAME` or `NAME=SITE`.

    With a site it makes that one edit, and raises FuseirError (`no-such-site`) if the rule does not offer it. With
    none it goes on to a fixed point, or takes the best offer of a rule that does not repeat.
    """
    choice = choice_of(text)
    if choice.site:
        return _once(given, choice.name, _at_site(given, choice))
    if RULES[choice.name].repeats:
        return _in_turns(given, [choice.name])
    candidate, held = _first(given, choice.name)
    return Rewritten(given, tuple(held)) if candidate is None else _once(given, choice.name, candidate)


def apply_rules(given: Fusion, texts: Iterable[str]) -> Rewritten:
    """Apply rules one after another, in the order given."""
    result = Rewritten(given)
    for text in texts:
        result = result.then(apply_rule(result.fusion, text))
    return result


def rewrite(given: Fusion, names: Collection[str], then: Iterable[str] = ()) -> Rewritten:
    """Apply the rules that flags name, which take turns in a fixed order, and `then` those of `--rule`."""
    wanted = {choice_of(name).name for name in names}
    result = _in_turns(given, [name for name in RULES if name in wanted])
    later = apply_rules(result.fusion, then)
    if later.changed and "insert-sets" in wanted:
        # Sets belong where the final graph needs them.
        later = later.then(apply_rule(later.fusion, "insert-sets"))
    return result.then(later)
