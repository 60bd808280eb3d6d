"""Inputs that the tests of `view` share."""

from samples import CORPORA

from fuseir.read import iter_fusions

LOG = CORPORA / "dumps/0.2.36/cat_norm.log"
HOSTILE = '</script><!--<img src=x onerror="window.broken=1">&lt;\\N"]; {code}'


def segmented():
    return list(iter_fusions(LOG))[-1]


def hostile_fusion():
    fusion = segmented()
    first = fusion.ops[0]
    op = first._replace(
        kind="opaque", spelling=HOSTILE, args={"template": "# = <b>@", "operands": tuple(first.tensors)}
    )
    segments = (fusion.segments[0]._replace(scheduler=HOSTILE), *fusion.segments[1:])
    return fusion._replace(stage=HOSTILE, ops=(op, *fusion.ops[1:]), segments=segments)


def _stage(header, last, *statements):
    body = "".join(f"{statement};\n" for statement in statements)
    return f"Fusion {header}\nInputs:\n  {_X}\nOutputs:\n  {last}\n\n%kernel_math {{\n{body}}} // %kernel_math \n\n"


_X, _NEGATED, _COPY = "T0_g_float[iS0{4}]", "T1_l_float[iS1{4}]", "T2_l_float[iS2{4}]"
_OUT, _MISFIT = "T3_g_float[iS3{4}]", "T4_g_float[iS9{5}]"
_COPIED = (f"{_NEGATED} = -{_X}", f"{_COPY} = Set( {_NEGATED}, cache_op=Streaming )", f"{_OUT} = relu({_COPY})")
WRONG_PASS = (
    _stage("before PreSegmenter:", _OUT, *_COPIED)
    + _stage("after pass: IdlePass", _OUT, *_COPIED)
    + _stage("after pass: RemoveSetPass", _OUT, _COPIED[0], f"{_OUT} = relu({_NEGATED})")
    + _stage("after pass: WideningPass", _MISFIT, _COPIED[0], f"{_MISFIT} = relu({_NEGATED})")
)
"""A log in which one pass does nothing, one removes T2, and the last gives the output a size that does not fit."""
