"""The outcome of one run, for a person to read."""

from fuseir.records import Run
from fuseir.report.terminal import plain
from fuseir.words import in_prose
from fuseir.workflows.placement import TO_CHECK_VALUES

_MOST_LINES = 40


def run_text(run: Run) -> str:
    if run.nvfuser is None:
        lines = [f"{run.outcome} on {run.device}"]
        lines += [f"  {output['name']} {output['dtype']}{output['shape']}" for output in run.details["outputs"]]
        lines += [f"  {name} into {into}" for name, into in run.updates]
        return "\n".join(lines) + "\n"
    lines = [f"{run.outcome} on {run.device}, nvFuser {run.nvfuser}"]
    if run.signature:
        lines.append(f"signature: {run.signature}")
    lines += [f"  segment {at}: {segment.scheduler}" for at, segment in enumerate(run.segments)]
    lines += [f"  output {at}: {dtype}{list(shape)}" for at, (shape, dtype) in enumerate(run.outputs)]
    if run.outcome == "ok":
        lines.append(_what_was_checked(run))
    if message := run.message.strip().splitlines():
        lines += ["", *message[:_MOST_LINES], *(["[--json has the rest]"] if message[_MOST_LINES:] else [])]
    return "\n".join(map(plain, lines)) + "\n"


def _what_was_checked(run: Run) -> str:
    if run.compared:
        rest = f", apart from the values of {in_prose(run.not_compared)}, which were not checked"
        return f"The results agree with torch{rest if run.not_compared else ''}."
    if not run.shapes_compared:
        return "Not all of the results were checked, since a call does not fit the fusion."
    how = f": {TO_CHECK_VALUES}" if run.results is None else ""
    return f"The outputs' shapes and dtypes agree with the reference. Their values were not checked{how}."
