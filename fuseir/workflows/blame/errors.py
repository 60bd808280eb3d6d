"""Tells from the text of an error, and from the dumps before it, where nvFuser was when it failed."""

import re
from collections.abc import Sequence

from fuseir.analysis.passes.stages import ALL_PASSES
from fuseir.explanations import Blame, Stage
from fuseir.ir import Fusion
from fuseir.probe.signature import errors_by_segment, same_failure, signatures_of, source_of, without_backtraces
from fuseir.probe.stacks import first_stack, shortened
from fuseir.workflows.blame.progress import Reached

# A stack has frames of several stages, as when the segmenter asks a scheduler. The first row that fits any frame wins.
_FUNCTIONS: tuple[tuple[Stage, str], ...] = (
    ("define", r"finalizeDefinition|buildFusionIr"),
    ("concretize", r"DynamicTransform"),
    ("pass", r"::(preseg_passes|optimization)::|OptimizationPass<"),
    ("segment", r"SegmentCandidateFinder|prepareRuntimeOrder|Schedule(rEntry)?::(proposeHeuristics|canSchedule)"),
    ("lower", r"GpuLower::|::codegen::"),
    ("kernel", r"run(Kernel|Segments)?WithInput|Executor::run|getCompiledKernel|CompiledKernel::compile"),
    ("schedule", r"Scheduler::|::schedule[A-Z]|Heuristics|scheduler_utils::|TransformPropagator"),
)
# Only files that one stage alone runs. The segmenter runs much of scheduler/, and the schedulers some of device_lower/.
_FILES: tuple[tuple[Stage, str], ...] = (
    ("concretize", r"/dynamic_transform\."),
    ("pass", r"/(preseg_passes|optimization)/"),
    ("segment", r"/fusion_segmenter\."),
    ("lower", r"/device_lower/(pass/|lower2device|validation)|/(index_compute|predicate_compute|codegen)\."),
)
IN_A_SEGMENT = ("schedule", "lower", "kernel", None)
"""The stages that fail, or may have failed, on one segment."""
_PASS = re.compile(r"OptimizationPass<(?:\w+::)*(\w+)>::runPass|::(\w+)::runPass")
_IN_A_KERNEL = re.compile(r"fuseir-cpu: fault: |CUDA error: |CUDA_ERROR_|NVRTC compile error")
_END_OF_SEGMENTS = "Use NVFUSER_DISABLE=parallel_compile"
_KERNEL = re.compile(r"in kernel (\w+?(?:_g(\d+))?),")
_TENSOR = re.compile(r"\b(?:T(\d+)(?:_[gls]|\b)|(?<=for )t(\d+)\b)")


def cause_in(text: str, signature: str | None) -> tuple[int | None, str]:
    """The id of the segment that failed with a signature, if the error names segments, and the text of its failure."""
    pieces = errors_by_segment(text)
    fitting = (piece for piece in pieces if same_failure(signatures_of(piece[1], "RuntimeError")[0], signature))
    group, own = next(fitting, pieces[0] if pieces else (None, text))
    # The place and the stack that follow are those of the check which collects the segments' errors.
    return group, own.partition(_END_OF_SEGMENTS)[0]


def _stage_by_stack(functions: Sequence[str]) -> tuple[Stage, str] | None:
    for stage, pattern in _FUNCTIONS:
        fitting = [one for one in functions if re.search(pattern, one)]
        if function := next((one for one in reversed(fitting) if ALL_PASSES not in one), next(iter(fitting), None)):
            return stage, f"The stack passes through {function}."
    return None


def _stage_by_text(text: str, file: str | None) -> tuple[Stage, str] | None:
    if "while building Fusion Ir" in text:
        return "define", "It fails as nvFuser builds the fusion from its definition."
    if found := _IN_A_KERNEL.search(text):
        return "kernel", "NVRTC refuses the kernel." if "NVRTC" in found[0] else "A kernel fails as it runs."
    stage = next((stage for stage, pattern in _FILES if re.search(pattern, file or "")), None)
    return stage and (stage, f"The check that fails is in {file}.")


def _pass_in(functions: Sequence[str]) -> str | None:
    names = (found[1] or found[2] for found in map(_PASS.search, functions) if found)
    return next((name for name in names if name != ALL_PASSES), None)


def located(text: str, message: str, reached: Reached) -> Blame:
    """The stage, the pass, the tensor, the stack and the file of one failure.

    `text` is all that it printed, and `message` its own words, without the script that some releases quote.
    """
    # A fault in a kernel has the stack of the CPU device, which is no part of the cause.
    frames = [] if _KERNEL.search(text) else first_stack(text)
    functions, file = [frame.name for frame in frames], source_of(text)
    found = _stage_by_stack(functions) or _stage_by_text(text, file)
    if reached.stage and (reached.is_exact or not found):
        found = reached.stage, reached.evidence
    stage, evidence = found or (None, "Neither the error nor the dumps show the stage.")
    tensor = _TENSOR.search(without_backtraces(message))
    return Blame(
        stage,
        _pass_in(functions) if stage == "pass" else None,
        # In a definition, the error quotes the script, whose names are not those of the IR.
        tensor=f"T{tensor[1] or tensor[2]}" if tensor and stage != "define" else None,
        stack=shortened(frames),
        files=(file,) if file else (),
        evidence=(evidence,),
    )


def failed_segment(whole: Fusion, group: int | None, text: str, reached: Reached, said: list[str]) -> int | None:
    """The position of the segment that failed. `group` is the id that the error names."""
    kernel = _KERNEL.search(text)
    said += [f"The fault is in the kernel {kernel[1]}."] if kernel else []
    wanted = int(kernel[2]) if kernel and kernel[2] else group
    if wanted is not None and (named := [at for at, one in enumerate(whole.segments) if one.id == wanted]):
        return named[0]
    if len(whole.segments) == 1:
        return 0
    for at, segment in enumerate(whole.segments):
        if reached.outputs & {value.name for value in segment.outputs}:
            said.append("It is the segment that nvFuser was compiling, when made to compile one at a time.")
            return at
    return None
