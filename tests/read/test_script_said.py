"""What the script reader says of the parts of a script that it does not read, and what stays read around them."""

import io
import textwrap

import pytest
from samples import one

from fuseir import limits
from fuseir.diagnostics import FuseirError
from fuseir.ir import Example
from fuseir.read import iter_fusions, read_text

DEFINE = """\
with FusionDefinition() as fd:
    v = fd.define_tensor([-1, shape[1]], True)
    fd.add_output(fd.ops.exp(v))
"""
SET_UP = "shape = [3, 5]\nx = torch.randn(shape, device='cuda')\n"
RUN = "fd.execute([x])\n"


def said(text):
    """The fusions, and the code and line of everything that is said."""
    found = []
    fusions = list(iter_fusions(io.BytesIO(text.encode()), found))
    found += [diagnostic for fusion in fusions for diagnostic in fusion.diagnostics]
    return fusions, [(diagnostic.code, diagnostic.line) for diagnostic in found]


def indented(text):
    return textwrap.indent(text, "    ")


HARMLESS = {
    "logging": "import logging\nlog = logging.getLogger(__name__)\nlog.info('%s', shape)",
    "printing under a flag": "import os\nif os.getenv('VERBOSE'):\n    print(shape, x)",
    "a reference in torch": "want = torch.nn.functional.gelu(x.reshape(shape)).sum(0)",
    "a module of torch": "layer = torch.nn.Linear(*shape).cuda()\nlayer(x).sum().backward()",
    "numpy": "import numpy as np\ncount = np.prod(shape)",
    "arguments": "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('-n')\nparser.parse_args()",
    "a guard": "import sys\nif torch.cuda.get_device_capability() < (8, 0):\n    sys.exit('too old')",
    "an assertion": "assert torch.cuda.device_count() > 0 and shape",
    "an optional import": "try:\n    import rich\nexcept ImportError:\n    rich = None",
    "a guarded nvFuser": "try:\n    from nvfuser import FusionDefinition\n"
    "except ImportError:\n    FusionDefinition = None",
    "a star": "from nvfuser import *",
    "a timer": "import contextlib, time\n@contextlib.contextmanager\n"
    "def timer():\n    yield time.time()\nwith timer(): pass",
    "a decorated reference": "import thunder\n@thunder.jit\ndef reference(a):\n    return a.exp()",
    "a call from outside": "from helpers import clear_cache\nclear_cache()",
    "a stub": "class Settings: ...",
}


@pytest.mark.parametrize("name", HARMLESS)
def test_code_that_cannot_reach_the_fusion_changes_nothing(name):
    (fusion,), found = said(f"{SET_UP}{HARMLESS[name]}\n{DEFINE}{RUN}")
    assert (fusion.inputs, fusion.examples[0].shape, found) == (one(SET_UP + DEFINE).inputs, (3, 5), [])


@pytest.mark.parametrize(
    "run",
    [
        "for _ in range(args.steps):\n    outs = [out.cpu() for out in fd.execute([x])]",
        "@helpers.jit\ndef f(): pass\nf()\nfor _ in range(999):\n    helpers.flush()\nfd.execute([x])",
        "try:\n    fd.execute([x])\nexcept Exception as error:\n    print(fd, error)",
        "with pytest.raises(RuntimeError):\n    fd.execute([x])",
        "import timeit\ntimeit.timeit(lambda: fd.execute([x]), number=9)",
        "with torch.profiler.profile() as profile:\n    fd.execute([x])\nprint(fd.last_cuda_code())",
        "torch.testing.assert_close(fd.execute([x])[0], x.exp())",
    ],
)
def test_ways_to_run_it(run):
    (fusion,), found = said(f"import pytest\n{SET_UP}{DEFINE}{run}")
    assert ([call.examples[0].shape for call in fusion.executions], found) == ([(3, 5)], [])


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("from helpers import widen\nwiden(shape)", 4),
        ("try:\n    import apex\n    shape = [3, 8]\nexcept ImportError:\n    pass", 4),
        ("import contextlib\nwith contextlib.suppress(ImportError):\n    import apex\n    shape = [3, 8]", 5),
        ("try:\n    import nvfuser_direct\nexcept ImportError:\n    import nvfuser\n    shape = [3, 8]", 4),
        ("from settings import *", 3),
        ("shape[1] = x[None].mT.stride(0)", 3),
        ("try:\n    torch.int3\n    shape = [3, 8]\nexcept AttributeError:\n    pass", 4),
        ("import hooks\nhooks.add(lambda: shape.reverse())\nshape = [3, 8]\nhooks.fire()", 4),
        ("class Config(pydantic.BaseModel):\n    n: int = 5\nshape[1] = Config(n=8).n", 5),
        ("globals()['shape'] = [3, 8]", 3),
    ],
)
def test_what_could_reach_it_is_refused_with_its_line(code, line):
    with pytest.raises(FuseirError, match=rf"\(line {line}\).*--execute") as raised:
        read_text(f"{SET_UP}{code}\n{DEFINE}")
    assert raised.value.diagnostic.code == "needs-running"


@pytest.mark.parametrize(
    ("before", "after", "wanted"),
    [
        ("", "fd.execute(torch.load('inputs.pt'))", ("needs-running", 6)),
        ("helpers.prepare(x)\n", RUN, ("needs-running", 3)),
        ("", "fd.execute([x])\nfd.execute([helpers.other()])", ("needs-running", 7)),
        ("", "fd.execute([x] if helpers.flag else [x[1:]])", ("needs-running", 6)),
        ("", "fd.execute([x])\nif helpers.flag:\n    fd.execute([x[1:]])", ("needs-running", 7)),
        ("", "helpers.measure(fd)", ("needs-running", 6)),
        ("x = torch.zeros(shape)\nx[0][1] = 2\n", RUN, ("assumed-values", 4)),
        ("", "fd.execute([x], device=helpers.rank)", ("options-dropped", 6)),
        ("import os\nos.environ['NVFUSER_DISABLE'] = 'fma'\n", RUN, ("options-dropped", 4)),
        ("...\n", RUN, ("elided", 3)),
        ("other = (1 +\n", RUN, ("unread-statement", 3)),
    ],
)
def test_what_is_not_read_around_a_fusion_is_a_warning(before, after, wanted):
    (fusion,), found = said(SET_UP + before + DEFINE + after)
    assert [op.kind for op in fusion.ops] == ["exp"] and found == [wanted]


@pytest.mark.parametrize(("call", "severity"), [("randint(-3, 4, shape", "note"), ("arange(10**6", "warning")])
def test_other_floats_matter_less_in_place_of_random_ones(call, severity):
    (fusion,) = read_text(f"{SET_UP}x = torch.{call}, dtype=torch.float32, device='cuda')\n{DEFINE}{RUN}")
    assert [found.severity for found in fusion.diagnostics if found.code == "assumed-values"] == [severity]


@pytest.mark.parametrize("gap", ["...", "# ...", "# (40 more ops omitted)", "# <snip>"])
def test_a_gap_in_a_definition_is_a_warning(gap):
    assert said(SET_UP + DEFINE.replace("    fd.add", f"    {gap}\n    fd.add"))[1] == [("elided", 5)]


@pytest.mark.parametrize("broken", ["shape = [3, 8", "shape[1] = 2 *", "shape.insert(0, 2"])
def test_what_a_broken_line_assigns_is_not_taken_from_before(broken):
    with pytest.raises(FuseirError, match="not valid Python") as raised:
        read_text(f"{SET_UP}{broken}\n{DEFINE}")
    assert (raised.value.diagnostic.code, raised.value.diagnostic.line) == ("script-syntax", 3)


@pytest.mark.parametrize("wrap", [str, lambda text: f"def test_{len(text)}():\n{indented(text)}"])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_definition_that_cannot_be_read_is_reported_beside_the_others(wrap, is_first):
    good, bad = wrap(SET_UP + DEFINE), wrap(SET_UP + DEFINE.replace("exp(v)", "exp(T94)"))
    text = bad + good if is_first else good + bad
    fusions, found = said(text)
    assert len(fusions) == 1 and found == [("unread-script", text[: text.index("T94")].count("\n") + 1)]


def test_a_script_that_patches_nvfuser_is_refused_and_leaves_the_next_alone():
    with pytest.raises(FuseirError, match=r"FusionDefinition\.execute"):
        one(f"FusionDefinition.execute = print\n{SET_UP}{DEFINE}{RUN}")
    assert one(SET_UP + DEFINE + RUN).executions


def test_two_definitions_of_which_only_one_runs_are_refused():
    with pytest.raises(FuseirError, match="flags"):
        read_text(f"{SET_UP}if flags.wide:\n{indented(DEFINE)}else:\n{indented(DEFINE.replace('exp', 'neg'))}")


@pytest.mark.parametrize(
    "text", [f"raise SystemExit\n{DEFINE}", f"{DEFINE}    assert shape[0] > 3\n    fd.add_output(v)"]
)
def test_a_script_that_fails_first_gives_no_fusion(text):
    with pytest.raises(FuseirError) as raised:
        read_text(SET_UP + text)
    assert raised.value.diagnostic.code == "script-failed"


def test_a_test_passes_its_own_arguments_to_a_helper():
    helper = f"def run(shape=(2, 2)):\n{indented(DEFINE)}"
    fusions = read_text(
        f"{helper}def test_wide():\n    run((3, 5))\nclass Tests(Base):\n    def test_tall(self):\n        run((3, 7))"
    )
    assert [fusion.name for fusion in fusions] == ["test_wide::run", "test_tall::run"]
    assert [fusion.inputs for fusion in fusions] == [one(f"shape = 3, {n}\n{DEFINE}").inputs for n in (5, 7)]


def test_fusions_that_differ_only_in_layout_are_both_kept():
    loop = "for flag in (True, False):\n" + indented(DEFINE.replace("True", "flag"))
    assert [fusion.layouts["T0"].contiguity for fusion in read_text(SET_UP + loop)] == [(True, True), (False, False)]


@pytest.mark.parametrize("subject", ["fd.execute", "fd"])
def test_inputs_beside_a_fusion_are_taken_with_a_warning(subject):
    (fusion,), found = said(f"{SET_UP}{DEFINE}timing.measure('name', {subject}, [x], rounds=3)")
    assert (fusion.examples[0].shape, found) == ((3, 5), [("needs-running", 6)])


def test_every_call_is_kept_with_its_options_and_its_gpu():
    header = "# CUDA devices:\n#  0: NVIDIA T4\n#  1: NVIDIA L40S\n# nvfuser version: 0.2.24+git29b7919\n"
    calls = "fd.execute([x.to('cuda:1')], device=torch.device('cuda', 1), _disable_options=['fma'])\n"
    calls += "fd.manual_execute([x[1:]])"
    fusion = one(header + SET_UP + DEFINE + calls)
    assert (fusion.release, fusion.gpu) == ("0.2.24+git29b7919", "NVIDIA L40S")
    assert [
        (call.method, call.examples[0].shape, call.examples[0].device, call.options) for call in fusion.executions
    ] == [
        ("execute", (3, 5), "cuda:1", (("device", "cuda:1"), ("_disable_options", ("fma",)))),
        ("manual_execute", (2, 5), "cuda", ()),
    ]


def test_each_repro_in_a_log_has_its_own_header():
    def repro(number, header):
        body = "    fd.add_output(fd.ops.exp(fd.define_tensor([2])))\n"
        return f"{header}def nvfuser_fusion_id{number}(fd):\n{body}"

    text = repro(0, "# nvfuser version: 0.2.1\n") + repro(1, "") + repro(2, "# nvfuser version: 0.2.9\n")
    assert [fusion.release for fusion in read_text(text)] == ["0.2.1", None, "0.2.9"]


def test_the_report_of_an_error_in_a_definition_ends_at_its_op():
    (fusion,), found = said(
        "def nvfuser_incomplete_fusion(fd):\n    T0 = fd.define_tensor([2])\n    T1 = fd.ops.exp(T0)\n"
        "with FusionDefinition() as fd:\n    nvfuser_fusion_idNone(fd)"
    )
    assert ([output.value.name for output in fusion.outputs], found) == (["T1"], [("inferred-boundary", 3)])


def test_a_tensor_that_no_caller_gives_comes_from_the_user():
    text = b"def build(fd, given):\n    fd.add_output(fd.ops.sum(fd.from_pytorch(given[0]), [2]))"
    with pytest.raises(FuseirError, match="--shape T0="):
        list(iter_fusions(io.BytesIO(text)))
    (fusion,) = iter_fusions(io.BytesIO(text), supplied={"T0": Example((2, 3, 4))})
    assert (fusion.examples[0].stride, [found.code for found in fusion.diagnostics]) == ((12, 4, 1), ["assumed-dtype"])


def test_calls_nest_as_deep_as_the_limit_says():
    def nested(depth):
        return f"def f(n):\n    if n > 1:\n        return f(n - 1)\n    return 5\nshape = 3, f({depth})\n{DEFINE}"

    assert one(nested(limits.NESTED_CALLS)).inputs == one(SET_UP + DEFINE).inputs
    with pytest.raises(FuseirError, match="40 deep"):
        one(nested(limits.NESTED_CALLS + 1))
