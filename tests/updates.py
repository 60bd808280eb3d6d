"""Fusions with in-place updates and forwarded outputs, and a way to see what real nvFuser does with them."""

import json
import random
import textwrap

from fuseir.analysis.sizes import sized
from fuseir.emit.script import emit_script
from fuseir.ops.target import Target
from fuseir.read import read_text

_SCRIPT = """\
import torch
from nvfuser import FusionDefinition, DataType

with FusionDefinition() as fd:
    x = fd.define_tensor(shape=[{size}, {size}], contiguity=[True, True], dtype=DataType.{dtype})
    y = fd.define_tensor(shape=[{size}, {size}], contiguity=[True, True], dtype=DataType.{dtype})
    z = fd.define_tensor(shape=[{size}, {size}], contiguity=[True, True], dtype=DataType.{dtype})
    step = fd.define_tensor(shape=[], contiguity=[], dtype=DataType.{dtype})
{body}
"""


def script(body, size=4, dtype="Float"):
    """`body` has the square inputs x, y and z, the rank-0 input step, and `o.` and `out(` for short."""
    body = body.replace("o.", "fd.ops.").replace("out(", "fd.add_output(").replace("; ", "\n")
    return _SCRIPT.format(size=size, dtype=dtype, body=textwrap.indent(body, "    "))


def fusion_of(body, size=4, dtype="Float"):
    (fusion,) = read_text(script(body, size, dtype))
    return fusion


_NEXT = "n = o.add(step, 1.0); out(n, step); "
_ROW_SUMS = "o.broadcast(o.sum({}, [1]), [False, True])"

HAZARDS = {
    # name: the fusion, the code of its hazard, and the ops that its repair adds
    "y into x": ("out(y, x)", "input-copy", ["set"]),
    "swap": ("out(y, x); out(x, y)", "swap", ["where", "segment_set", "set"] * 2),
    "swap through sets": ("out(o.set(y), x); out(o.set(x), y)", "swap", ["where", "segment_set", "set"] * 2),
    "t into x and y": ("t = o.neg(z); out(t, x); out(t, y)", "written-to-two", ["set"]),
    "t into x and returned": ("t = o.neg(z); out(t, x); out(t)", "written-and-returned", ["set"]),
    "t returned and into x": ("t = o.neg(z); out(t); out(t, x)", "written-and-returned", ["set"]),
    "t into x and a view returned": (
        "t = o.neg(z); out(t, x); out(o.permute(t, [1, 0]))",
        "written-and-returned",
        ["set"],
    ),
    "product into x": ("out(o.matmul(y, z), x)", "lost-write", ["set"]),
    "t returned twice": ("t = o.neg(z); out(t); out(t)", "returned-twice", ["where"]),
    "t returned through two sets": ("t = o.neg(z); out(o.set(t)); out(o.set(t))", "returned-twice", ["where"]),
    "y returned": ("out(y)", "forwarded-input", ["where"]),
    "y returned through sets": ("out(o.set(o.segment_set(y)))", "forwarded-input", ["where"]),
    "y returned through casts": (
        "out(o.cast(o.cast(y, DataType.Double), DataType.Float))",
        "forwarded-input",
        ["where"],
    ),
    "updated x returned": ("out(o.neg(z), x); out(x)", "forwarded-input", ["where"]),
    "a half into x": ("out(o.cast(o.neg(z), DataType.Half), x)", "uncast-write", ["cast"]),
    "a view of updated x returned": (
        "out(o.neg(z), x); out(o.permute(x, [1, 0]))",
        "forwarded-input",
        ["where"],
    ),
    "race with a broadcast": (_NEXT + "out(o.mul(x, n))", "write-race", ["segment_set", "set"]),
    "race with a transpose": ("out(o.add(x, o.permute(x, [1, 0])), x)", "write-race", ["segment_set", "set"]),
    "transpose in place": ("out(o.permute(x, [1, 0]), x)", "write-race", ["where", "segment_set", "set"]),
    "race with another kernel": ("out(o.neg(z), x); out(o.add(x, y))", "write-race", ["segment_set", "set"]),
    "race with a late kernel": (
        "out(o.add(x, 1.0), x); out(o.add(x, o.segment_set(o.abs(o.segment_set(o.neg(y))))))",
        "write-race",
        ["where", "segment_set"],
    ),
    "race once a broadcast splits the fusion": (
        "out(o.abs(y), y); out(o.add(o.mul(y, step), x), z)",
        "write-race",
        ["segment_set", "set"],
    ),
    "race once a repair splits the fusion": (
        "out(o.maximum(z, y), z); out(z, y)",
        "write-race",
        ["segment_set", "set", "where", "segment_set", "set"],
    ),
    "x into itself and y": ("t = o.segment_set(x); out(t, x); out(t, y)", "written-to-two", ["set"]),
    "rotation": ("out(y, x); out(z, y); out(x, z)", "write-race", ["where", "segment_set", "set"] * 3),
}

SAFE = {
    "update": "out(o.add(x, y), x)",
    "update from another input": "out(o.neg(z), x)",
    "update and a second result": "out(o.add(x, 1.0), x); out(o.mul(x, y))",
    "update and its sum": "t = o.add(x, y); out(t, x); out(o.sum(t, [1]))",
    "two updates that read each other": "out(o.add(x, y), x); out(o.sub(x, y), y)",
    "optimizer step": "m = o.add(o.mul(y, 2.0), z); out(m, y); out(o.sub(x, o.mul(m, step)), x)",
    "update by a product": "out(o.sub(x, o.matmul(x, y)), x)",
    "update by row sums of another": f"out(o.sub(x, {_ROW_SUMS.format('y')}), x)",
    "copy through a set": "out(o.set(y), x)",
    "view of an input": "out(o.permute(y, [1, 0]))",
    "written through a set and returned": "t = o.neg(z); out(o.set(t), x); out(t)",
    "isolated write": "n = o.add(step, 1.0); out(o.set(o.segment_set(n)), step); out(o.mul(x, n))",
}


def random_update(seed, size=4):
    """A few ops that keep the shape, and outputs that are returned or written at random."""
    chance = random.Random(seed)
    steps = [
        *["o.add({0}, {1})", "o.sub({0}, {1})", "o.maximum({0}, {1})", "o.neg({0})", "o.set({0})"] * 2,
        "o.abs({0})",
        "o.mul({0}, step)",
        "o.segment_set({0})",
        "o.permute({0}, [1, 0])",
        "o.add({0}, o.broadcast(o.max({1}, [1]), [False, True]))",
        "o.add({0}, o.broadcast(o.max({1}, [0]), [True, False]))",
        "o.pad({0}, [0, 0, 1, -1])",
        "o.matmul({0}, {1})",
    ]
    values, lines = ["x", "y", "z"], []
    for at in range(chance.randint(0, 6)):
        lines.append(f"t{at} = {chance.choice(steps).format(*chance.choices(values, k=2))}")
        values.append(f"t{at}")
    targets = chance.sample([", x", ", y", ", z", "", "", ""], chance.randint(1, 4))
    lines += [f"out({chance.choice(values + values[3:] * 2)}{target})" for target in targets]
    return fusion_of("; ".join(lines), size)


_OBSERVER = """\
import json, torch
import {module}

seen = []
for at, text in enumerate({scripts!r}):
    names = {{}}
    exec(text.removesuffix("outputs = fd.execute(inputs)\\n"), names)
    inputs = torch.load("{folder}/inputs.pt") if {values} else names["inputs"]
    inputs = [x.cuda() for x in inputs]
    outputs = names["fd"].execute(inputs)
    outputs = list(outputs[0] if isinstance(outputs, tuple) else outputs)
    starts = [x.untyped_storage().data_ptr() for x in inputs + outputs]
    seen.append([starts.index(start) for start in starts[len(inputs):]])
    if {values}:
        torch.save([[x.cpu() for x in xs] for xs in (outputs, inputs)], "{folder}/%d.out" % at)
with open("{folder}/storages.json", "w") as file:
    json.dump(seen, file)
"""


def observe(runner, api, fusions, folder, inputs=None):
    """For each fusion: where each output's storage first appears among inputs and outputs, and the values.

    The values are `(outputs, inputs afterwards)`. They need `inputs` and a device with values.
    """
    import torch

    target = Target(api, runner.release.date)
    scripts = [emit_script(sized(fusion), target, empty=True) for fusion in fusions]
    torch.save(inputs, folder / "inputs.pt")
    module = "nvfuser_direct" if api == "direct" else "nvfuser"
    outcome = runner.run(_OBSERVER.format(module=module, scripts=scripts, folder=folder, values=bool(inputs)))
    assert outcome.kind == "ok", outcome.message
    storages = json.loads((folder / "storages.json").read_text())
    return [(own, torch.load(folder / f"{at}.out") if inputs else None) for at, own in enumerate(storages)]
