"""The domains and transforms that a full dump prints for a tensor, without their axis numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fuseir.analysis.diff.terms import Terms
from fuseir.ir import Axis, Domains, Tensor, Transform
from fuseir.ops.brief import brief
from fuseir.words import listing

_FLAGS = {True: "t", False: "f", None: "n"}


class Part(NamedTuple):
    structure: list[Any]
    sizes: list[Any]
    source: Sequence[Any]

    @property
    def text(self) -> str:
        return listing(list(map(_text, self.source))) or "none"


def _text(item: Any) -> str:
    if isinstance(item, Transform):
        return item.template.replace("%", "%%").replace("@", "%s") % tuple(map(brief, item.parts))
    return _FLAGS[item] if item is None or isinstance(item, bool) else brief(item)


def domain_parts(terms: Terms, tensor: Tensor, block: Domains) -> dict[str, Part]:
    """Split a tensor's block into parts to compare. Axes are renumbered as met, which keeps how domains relate."""
    numbers: dict[int, int] = {}

    def part(items: Sequence[Any], source: Sequence[Any]) -> Part:
        structure: list[Any] = []
        sizes: list[Any] = []
        for item in items:
            if isinstance(item, Axis):
                structure.append((numbers.setdefault(item.number, len(numbers)), item.flags, item.parallel))
                sizes.append(terms.axis(item)[:2])
            elif isinstance(item, str | bool | None):
                structure.append((item, "", ""))
            else:
                sizes.append(terms.size(item))
        return Part(structure, sizes, source)

    logical = block.logical or tensor.domain
    domains = {
        "logical domain": logical,
        "root domain": block.root or logical,
        "allocation domain": block.allocation or logical,
        "loop domain": block.loop or tensor.axes,
        "contiguity": block.contiguity or (),
    }
    parts = {what: part(items, items) for what, items in domains.items()}
    # A transform is printed again under each domain that it leads to, and only its first word is stable.
    steps = {(step.template.partition(":")[0], *step.parts): step for step in block.transforms}
    parts["transforms"] = part([item for step in steps for item in step], list(steps.values()))
    if block.allocation is None:
        parts["allocation domain"] = parts["allocation domain"]._replace(source=())
    return parts
