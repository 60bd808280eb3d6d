"""Makes one rule of several, for those that pay only together."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from fuseir.analysis.validate import Valid, validate
from fuseir.editor import Editor
from fuseir.rewrite.rule import Candidate, Rule, Step

_MOST_EDITS = 32
"""Of each rule in a recipe."""


def _in_turn(fusion: Valid, rules: Mapping[str, Rule], needs: Sequence[str]) -> Iterator[Candidate | Step]:
    result, fired = fusion, set()
    steps: list[Step] = []
    for name, rule in rules.items():
        for _ in range(_MOST_EDITS if rule.repeats else 1):
            best = next((offer for offer in rule.candidates(result) if isinstance(offer, Candidate)), None)
            if best is None:
                break
            result = validate(best.editor.finish())
            steps += best.steps
            fired.add(name)
    if not fired.isdisjoint(needs):
        editor = Editor(fusion)
        for op in fusion.ops:
            editor.erase(op)
        editor.ops, editor.outputs, editor.domains = list(result.ops), list(result.outputs), dict(result.domains)
        yield Candidate(editor, steps)


def recipe_maker(known: Mapping[str, Rule]) -> Callable[[str, str], Rule]:
    def recipe(names: str, needs: str) -> Rule:
        """Apply these rules in turn. It offers nothing unless one of `needs` fires."""
        rules = {name: known[name] for name in names.split()}
        reorders = any(rule.reorders_sums for rule in rules.values())
        return Rule(lambda fusion: _in_turn(fusion, rules, needs.split()), repeats=False, reorders_sums=reorders)

    return recipe
