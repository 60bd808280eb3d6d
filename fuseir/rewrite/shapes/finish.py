"""Turns what the patterns have left of a draft into one edit."""

from typing import Any

from fuseir.editor import Editor
from fuseir.ir import Op, Tensor
from fuseir.rewrite.shapes.cats import JOIN, add_cat
from fuseir.rewrite.shapes.draft import Draft


def _distinct_outputs(draft: Draft) -> dict[str, Any]:
    """What stands for each output. One that has become an input or another output gets a set."""
    values = {output.value.name: output.value for output in draft.fusion.outputs}
    taken = {*values, *(value.name for value in draft.fusion.inputs)}
    for name, value in values.items():
        if (new := draft.current(value)).name != name:
            values[name] = draft.add("set", x=new) if new.name in taken else new
            taken.add(new.name)
    return values


def _inherited_names(draft: Draft, outputs: dict[str, Any]) -> dict[str, str]:
    """For each new tensor that replaces a given one, that one's name."""
    heirs = {
        draft.current(new).name: old
        for old, new in reversed(draft.successors.items())
        if old in draft.given and old not in outputs
    }
    heirs = {new: old for new, old in heirs.items() if new not in draft.given}
    return heirs | {new.name: old for old, new in outputs.items()}


def _spell_out(draft: Draft, join: Op) -> None:
    """Add a join's pads and cat. One that was given keeps its own."""
    editor, parts = draft.editor, join.args["parts"]
    if draft.is_new(join.out):
        editor.line = join.line
        add_cat(editor, parts, join.args["dim"])
        editor.ops[-1] = editor.ops[-1]._replace(outputs=join.outputs)
        return
    cat = draft.given_ops[join.out.name]
    pads = [draft.given_ops[x.name] for x in cat.args["xs"]]
    editor.ops += [pad._replace(args={**pad.args, "x": part}) for pad, part in zip(pads, parts, strict=True)]
    editor.ops.append(cat)


def finish(draft: Draft) -> Editor:
    """The edit that turns the given fusion into the draft."""
    editor, outputs = draft.editor, _distinct_outputs(draft)
    ops = [*(op.map_operands(draft.current) for op in draft.scalars), *draft.ops, *editor.ops]
    names = _inherited_names(draft, outputs)
    editor.ops = []
    for op in ops:
        if op.kind == JOIN:
            _spell_out(draft, op)
        else:
            editor.ops.append(op)

    def named(value: Any) -> Any:
        return value._replace(name=names.get(value.name, value.name)) if isinstance(value, Tensor) else value

    editor.ops = [op.map_operands(named)._replace(outputs=tuple(map(named, op.outputs))) for op in editor.ops]
    editor.outputs = [old._replace(value=named(outputs[old.value.name])) for old in draft.fusion.outputs]
    editor.domains.clear()
    for op in draft.fusion.ops:
        editor.erase(op)
    return editor
