"""What the stages of one compilation say of themselves, and of each other."""

from fuseir.diagnostics import Diagnostic
from fuseir.ir import Fusion, Op
from fuseir.ir.graph import producers

_NOT_WHOLE = ("unread-statement", "cut-off", "garbled")
_OF_THE_IR = ("undefined-value", "undefined-output", "defined-twice", "cycle")
"""The reader's errors that are no fault of the text."""
ALL_PASSES = "PreSegmenter"
"""The pass that runs the others."""


def pass_of(stage: Fusion) -> str | None:
    """The name of the pass after which a stage was printed."""
    return stage.stage.removeprefix("after:") if stage.stage.startswith("after:") else None


def title(stage: Fusion) -> str:
    """Such as `the IR after MovePadPass`."""
    if ":" in stage.stage:
        return f"the IR {stage.stage.replace(':', ' ')}"
    return "the script" if stage.stage in ("script", "capture") else f"the IR at the stage `{stage.stage}`"


def damage(stage: Fusion) -> Diagnostic | None:
    """What shows that the text of a stage was not read whole."""
    found = (one for one in stage.diagnostics if one.code not in _OF_THE_IR)
    return next((one for one in found if one.severity == "error" or one.code in _NOT_WHOLE), None)


def prints_alike(a: Fusion, b: Fusion) -> bool:
    """Whether two stages have the same statements, domains aside. It is quick, and knows nothing of renumbering."""
    if a.inputs != b.inputs or [out.value for out in a.outputs] != [out.value for out in b.outputs]:
        return False
    return a.ops is b.ops or (len(a.ops) == len(b.ops) and all(map(_prints_alike, a.ops, b.ops)))


def _prints_alike(p: Op, q: Op) -> bool:
    if (p.kind, p.outputs, p.spelling) != (q.kind, q.outputs, q.spelling):
        return False
    unsaid = {*p.assumed, *q.assumed, "stride_order"}
    return p.args == q.args or all(p.args.get(name) == q.args.get(name) for name in {*p.args, *q.args} - unsaid)


def with_known_arguments(stage: Fusion, other: Fusion) -> Fusion:
    """Replace guesses by what another stage knows of the op with the same name, which is the same op."""
    made_by = producers(other.ops) if any(op.assumed for op in stage.ops) else {}

    def resolved(op: Op) -> Op:
        same = made_by.get(op.out.name) if op.assumed else None
        if same is None or same.kind != op.kind or len(same.out.dims) != len(op.out.dims):
            return op
        return op.knowing(**{name: same.args[name] for name in op.assumed if name in {*same.args} - {*same.assumed}})

    return stage._replace(ops=tuple(map(resolved, stage.ops))) if made_by else stage
