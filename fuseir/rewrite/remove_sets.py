"""Takes out the sets that nothing needs."""

from collections import Counter
from collections.abc import Iterator

from fuseir.analysis.check.storage import Storage, is_plain_set
from fuseir.analysis.validate import Valid
from fuseir.editor import Editor
from fuseir.ir import Tensor
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait
from fuseir.rewrite.rule import Candidate, Step


class _Needs:
    """Decides, producers first, which sets have a job."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        outputs = storage.fusion.outputs
        self.listed = Counter(output.value.name for output in outputs)
        self.outputs = {output.value.name: output for output in outputs}
        self.returned = storage.behind_returns()
        self.cast = {x.name for op in storage.ops if has_trait(op, Trait.CASTS) for x in op.tensors}

    def reason(self, name: str, source: Tensor) -> str | None:
        """Why the set that makes `name` from `source` must stay."""
        output, storage = self.outputs.get(name), self.storage
        if name in self.cast and source.name in storage.widened:
            return f"nvFuser could drop the casts around it, and hand back {storage.widened[source.name].name} itself"
        if output is None:
            return None
        made = storage.made_by.get(source.name)
        if made is None:
            return f"it keeps the input {source.name} from being an output itself"
        if self.listed[source.name] or self.listed[name] > 1:
            return f"{source.name} would be listed twice among the outputs"
        if output.stride_order or "stride_order" in made.args:
            return "it bears on the output's stride order"
        if output.into is None:
            return None
        if source.name in self.returned:
            return f"the output {self.returned[source.name]} would share storage with {output.into}"
        if has_trait(made, Trait.ENDS_SEGMENT):
            return f"it puts the write into {output.into} in a kernel of its own"
        if not has_trait(made, Trait.POINTWISE) and made.kind != "reduction":
            return f"nvFuser may make {source.name} with no kernel that could write into {output.into}"
        return None


def remove_sets(fusion: Valid) -> Iterator[Candidate | Step]:
    """Take out each plain set that keeps nothing apart. A segment_set is a request for a kernel boundary, and stays."""
    needs, editor = _Needs(Storage(fusion)), Editor(fusion)
    steps = []
    for op in filter(is_plain_set, needs.storage.ops):
        name, source = op.out.name, editor.current(op.tensors[0])
        if why := needs.reason(name, source):
            yield Step("remove-set", f"kept {name} = set({source.name}): {why}", op.line, False)
        else:
            editor.erase(op)
            editor.reroute(op.out, source)
            needs.listed[source.name] += needs.listed.pop(name, 0)
            steps.append(Step("remove-set", f"removed {name} = set({source.name})", op.line))
    if steps:
        yield Candidate(editor, steps)
