"""The failure and the blame in a log's text, and how a blame is printed."""

import pytest

from fuseir.explanations import Blame
from fuseir.report.blame import blame_lines, blame_markdown
from fuseir.workflows.blame import blame_log, failure_in

CHECK = """\
RuntimeError:  INTERNAL ASSERT FAILED at /src/Fuser/csrc/runtime/fusion_kernel_runtime.cpp:476, please report a bug.
Error from segmentation group 3:  INTERNAL ASSERT FAILED at /src/Fuser/csrc/index_compute.cpp:20, No mapping for T8_l
Exception raised from indices at /src/Fuser/csrc/index_compute.cpp:20 (most recent call first):
frame #0: nvfuser::nvfCheckFail(char const*) + 0x9a (0x7f01 in /env/libnvfuser_codegen.so)
frame #1: <unknown function> + 0x69db70 (0x7f02 in /env/libnvfuser_codegen.so)
frame #2: nvfuser::GpuLower::run() + 0x3b (0x7f03 in /env/libnvfuser_codegen.so)

Use NVFUSER_DISABLE=parallel_compile to simplify error message.
Exception raised from compile at /src/Fuser/csrc/runtime/fusion_kernel_runtime.cpp:476 (most recent call first):
frame #0: nvfuser::FusionExecutorCache::runFusionWithInputs() + 0x9b (0x7f04 in /env/libnvfuser_codegen.so)
"""
NOISE = """\
ImportError: cannot import name 'amp' from 'apex'
Traceback (most recent call last):
  File "/env/nvfuser/__init__.py", line 3, in execute
    hook()
  File "/home/nvfuser/tests/train.py", line 9, in hook
    load()
ValueError: no such shard
RuntimeError: mat1 and mat2 shapes cannot be multiplied
Exception raised from meta at /pytorch/aten/src/ATen/native/LinearAlgebra.cpp:1 (most recent call first):
frame #0: c10::Error::Error() + 0x96 (0x7f01 in /env/libc10.so)
RuntimeError: false INTERNAL ASSERT FAILED at "/pytorch/torch/csrc/jit/ir.cpp":4, please report a bug to PyTorch.
Fatal Python error: Segmentation fault

Current thread 0x7f (most recent call first):
  File "/env/PIL/Image.py", line 7 in load
worker 2 printed Segmentation fault and was restarted
"""
IN_EXECUTE = '  File "/env/nvfuser_direct/__init__.py", line 9, in execute\n'


def test_other_errors_blame_nothing():
    assert failure_in(NOISE) is None and failure_in("") is None
    assert blame_log([], NOISE) is None


@pytest.mark.parametrize("prefix", ["", "E       ", "[rank3]: ", "2025-01-02T03:04:05Z "])
def test_a_check_among_other_errors(prefix):
    log = "".join(prefix + line for line in (NOISE + CHECK + NOISE).splitlines(keepends=True))
    failure, blame = failure_in(log), blame_log([], log)
    assert (failure.kind, failure.signature) == ("error", "index_compute.cpp: No mapping for #")
    assert "apex" not in failure.message and "frame #" not in failure.message
    assert (blame.stage, blame.tensor, blame.files) == ("lower", "T8", ("csrc/index_compute.cpp",))
    assert blame.stack == ("libnvfuser_codegen.so+0x69db70", "nvfuser::GpuLower::run")


@pytest.mark.parametrize(
    "log, kind, signature",
    [
        (f"{IN_EXECUTE}    return run()\nIndexError: map::at", "error", "IndexError: map::at"),
        ("Bad axis\nException raised from sum at /opt/nvfuser/csrc/arith.cpp:5 (most", "error", "arith.cpp: Bad axis"),
        ("  what():  INTERNAL ASSERT FAILED at /Fuser/csrc/a.cpp:1, Bad axis\nAborted", "crash", "a.cpp: Bad axis"),
        (f"Fatal Python error: Aborted\n\nThread 0x7f (most recent call first):\n{IN_EXECUTE}", "crash", "SIGABRT"),
        ("step 1\nrun.sh: line 1: 106 Segmentation fault      python x.py\n", "crash", "SIGSEGV"),
        ("step 1\nBus error (core dumped)\n", "crash", "SIGBUS"),
        ("fuseir-cpu: fault: misaligned address: in kernel k_g1, thread 0", "crash", "misaligned address"),
    ],
)
def test_each_form_of_a_failure(log, kind, signature):
    assert (failure_in(log).kind, failure_in(log).signature) == (kind, signature)


def test_the_pass_that_fails_is_named_only_if_another_compilation_shows_the_order():
    begun = "Fusion before PreSegmenter:\nFusion after pass: First\n"
    whole = f"{begun}Fusion after pass: Second\nFusion IR after pre-segmenter optimization passes:\n"
    assert blame_log([], f"{begun}Segmentation fault")[:2] == ("pass", None)
    assert blame_log([], f"{whole}{begun}Segmentation fault")[:2] == ("pass", "Second")


def test_a_blame_takes_12_lines_unless_all_is_asked_for():
    evidence, stack = tuple(f"Fact {n}." for n in range(9)), tuple(f"nvfuser::f{n}" for n in range(30))
    blame = Blame("lower", None, 1, "T8", ("NVFUSER_DISABLE=fma",), "resize", 7, stack, ("csrc/a.cpp",), evidence)
    short, whole = blame_lines(blame), "\n".join(blame_lines(blame, whole_stack=True))
    assert short[0] == "blame: lowering, segment 1 (resize), T8 (line 7)"
    assert len(short) == 12 and short[-1] == "    and 27 more" and "  cured by NVFUSER_DISABLE=fma" in short
    assert all(text in whole and text in "\n".join(blame_markdown(blame)) for text in (*evidence, *stack))
