"""An explanation as the page's data, in the words that the reader sees."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from fuseir.explanations import Carried, Cut, Explanation, Reason, SegmentSummary
from fuseir.report.blame import blame_lines, headline
from fuseir.report.explain import total_size
from fuseir.words import clipped, sentence
from fuseir.workflows.view import Compilation

_RUNS_AS = {"kernel": "a kernel", "library": "run by torch", "nothing": "no kernel"}
_LONGEST_MESSAGE = 4_000
_LOGGING = "NVFUSER_DUMP=segmented_fusion,segmenter_logging"
_CHECKED = {
    "segments": "No kernel was compiled.",
    "kernels": "The values were not checked.",
    "values": "The results agree with torch.",
}


def _carried(values: Sequence[Carried]) -> dict[str, Any]:
    rows = [(value.name, value.type, total_size([value]) if value.type.endswith("]") else "") for value in values]
    return {"rows": rows, "size": total_size(values), "sized": all(value.bytes is not None for value in values)}


def _segment(segment: SegmentSummary) -> dict[str, Any]:
    inputs, outputs = _carried(segment.inputs), _carried(segment.outputs)
    return {"runs": _RUNS_AS[segment.runs_as], "inputs": inputs, "outputs": outputs}


def _reason(reason: Reason) -> dict[str, Any]:
    said = reason.said and f'{reason.scheduler or "nvFuser"}: "{reason.said}"'
    return {"text": sentence(reason.text), "said": said, "tensors": reason.tensors}


def _cut(cut: Cut, advice: str) -> dict[str, Any]:
    is_open = all(reason.basis == "guess" for reason in cut.reasons)
    return {
        "ends": (cut.producer, cut.consumer),
        "tensors": _carried(cut.tensors),
        "reasons": list(map(_reason, cut.reasons)),
        "advice": advice if is_open else None,
    }


def _command(name: str, compilation: Compilation, source: str, *options: str) -> str:
    number = compilation.stages[0].number
    file = "FILE" if source.startswith("<") else shlex.quote(source)
    return " ".join(["fuseir", name, file, f"--fusion {number}", *options])


def _limits(compilation: Compilation, found: Explanation, source: str) -> Iterator[str]:
    """What a page of a file alone does not cover."""
    if compilation.stages[0].number is None or compilation.stages[0].fusion.stage == "segment":
        return
    command = _command("view", compilation, source, "--on compile -o run.html")
    yield f"Nothing was run. `{command}` shows what nvFuser makes of this fusion."
    if any(one.changed for one in found.passes):
        yield f"What each pass computes was not compared. `{_command('explain', compilation, source)}` does that."


def _advice(compilation: Compilation, found: Explanation, source: str) -> str:
    """How to get a reason that is missing."""
    if found.checked != "log":
        return f"nvFuser's log gave none for these two. To read all of that log, run the script with `{_LOGGING}`."
    command = _command("view", compilation, source, "--on compile -o run.html")
    return f"The log lacks nvFuser's own reason. To ask nvFuser, run `{command}`, or record the log with `{_LOGGING}`."


def _verdict(found: Explanation) -> str | None:
    """What came of a run, and what it did not check."""
    if found.checked == "log":
        return None
    start = f"{found.outcome or 'Run'} on {found.device}, nvFuser {found.nvfuser}."
    return f"{start} {_CHECKED[found.checked]}" if found.outcome in ("ok", None) else start


def explained(compilation: Compilation, source: str, first: int) -> dict[str, Any]:
    """`first` is the position of its first stage on the page."""
    found = compilation.explanation or Explanation(None)
    advice, blame = _advice(compilation, found, source), found.blame
    return {
        "verdict": _verdict(found),
        "remarks": [remark.to_json() for remark in compilation.remarks],
        "limits": list(_limits(compilation, found, source)),
        "message": clipped(found.message.strip(), _LONGEST_MESSAGE),
        "segments": list(map(_segment, found.segments)),
        "cuts": [_cut(cut, advice) for cut in found.cuts],
        "blame": blame
        and {
            "headline": headline(blame),
            "signature": found.signature,
            "lines": list(map(sentence, blame_lines(blame._replace(stack=()), whole_stack=True)[1:])),
            "stack": blame.stack,
            "stage": first + (compilation.blamed or 0),
            "tensor": blame.tensor,
            "segment": blame.segment,
        },
    }
