"""Explains a fusion: from what its log holds, or by having nvFuser compile it."""

from fuseir.diagnostics import Diagnostic, FuseirError
from fuseir.explanations import Explanation
from fuseir.workflows.explain.logs import Transcript, transcript_of
from fuseir.workflows.options import Listener, Probing, Question, Selection, located_in
from fuseir.workflows.placement import as_asked
from fuseir.workflows.select import choose

__all__ = ["Transcript", "explain", "transcript_of"]


def explain(
    selection: Selection, probing: Probing, listener: Listener, question: Question | None = None, jobs: int = 1
) -> Explanation:
    """A log that shows segments, passes or a fault is explained as it is, unless an option asks for nvFuser."""
    probing = as_asked(probing)
    if probing.on == "torch":
        raise FuseirError("bad-usage", "only nvFuser can be explained: use `--on compile`, `cpu` or `gpu`")
    probing.limits()  # Bad ones are refused before anything is read or installed.
    wants_run = any(option is not None for option in (probing.on, probing.nvfuser, probing.gpu, selection.segment))
    said: list[Diagnostic] = []
    try:
        with transcript_of(selection, said, listener) as transcript, located_in(selection.file):
            if not wants_run and (found := transcript.explained(selection, said)):
                return found
            if not transcript.fusions:
                raise FuseirError("no-dump", "the text has no fusion to run. With no options, it is explained as it is")
            fusion = choose(transcript.fusions, selection.fusion, selection.segment is not None, said)
    finally:
        listener.say(said, selection.source)
    from fuseir.workflows.explain.runs import explain_run

    # The file may be a pipe, or a script that takes long to execute.
    selection = selection._replace(content=fusion, fusion=None)
    return explain_run(selection, probing._replace(on=probing.on or "compile"), listener, question or Question(), jobs)
