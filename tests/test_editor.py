import copy

from samples import CORPORA
from updates import fusion_of

import fuseir
from fuseir.editor import Editor


def kinds(fusion):
    return [op.kind for op in fusion.ops if op.tensors]


def test_a_replacement_takes_over_the_name_and_leaves_the_original_alone():
    fusion = fuseir.read(CORPORA / "cat_relu.py")
    before = copy.copy(fusion)
    relu = next(op for op in fusion.ops if op.kind == "relu")
    editor = Editor(fusion)
    editor.add("exp", x=editor.add("neg", x=relu.tensors[0]))
    editor.replace(relu)
    after = editor.finish()
    assert kinds(after) == ["neg", "exp", "pad", "pad", "cat"]
    assert next(op for op in after.ops if op.kind == "exp").out.name == relu.out.name
    assert (fuseir.check(after), fusion) == ([], before)


def test_rerouting_follows_earlier_routes_and_pruning_drops_what_is_left_over():
    fusion = fusion_of("out(o.exp(o.neg(o.abs(x))))")
    _, neg, exp = fusion.ops
    editor = Editor(fusion, prune=True)
    editor.erase(neg)
    editor.reroute(neg.out, neg.tensors[0])
    editor.reroute(exp.out, neg.out)
    assert kinds(editor.edited()) == ["abs", "exp"]
    assert kinds(editor.finish()) == ["abs"]


def test_an_added_op_reads_the_tensor_that_it_is_to_stand_for():
    fusion = fusion_of("out(o.exp(x))")
    editor = Editor(fusion)
    editor.reroute(fusion.inputs[0], editor.add("neg", x=fusion.inputs[0]))
    after = editor.finish()
    assert (kinds(after), fuseir.check(after)) == (["neg", "exp"], [])


def test_segments_stay_only_while_the_ops_do():
    fusion = fuseir.read_all(CORPORA / "dumps/0.2.36/two_reductions.log")[-1]
    editor = Editor(fusion)
    editor.redefine(fusion.inputs[0]._replace(dtype="float64"))
    retyped = editor.finish()
    assert [segment.ops for segment in retyped.segments] == [segment.ops for segment in fusion.segments] != []
    assert {x.dtype for op in retyped.ops for x in op.tensors if x.name == fusion.inputs[0].name} == {"float64"}
    editor.add("neg", x=fusion.inputs[0])
    assert editor.finish().segments == ()
