"""Turns a confirmed failure into what a person files: a repro, a test, and a report with the blame."""

import textwrap
from collections.abc import Callable
from pathlib import Path

from fuseir.emit.formats import Request, write
from fuseir.ir.graph import without_lines
from fuseir.probe.job import nvfuser_options
from fuseir.records import Files, Reduction
from fuseir.workflows.options import Listener, Probing
from fuseir.workflows.reduce.blaming import blame_reduced
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.files import HEADING
from fuseir.workflows.reduce.reducer import Reduced
from fuseir.workflows.reduce.reduction import provenance, record_of
from fuseir.workflows.reduce.showing import with_check

WriteUp = Callable[[Reduction], str]
"""Gives the report on a reduction."""

_RULE_TEST = """from pathlib import Path

import fuseir


def test_the_rule_keeps_the_results():
    fusion = fuseir.read(Path(__file__).with_name("repro.py"))
    fuseir.rewrite(fusion, rules=[{rule!r}], verify=True)
"""
_RULE_REPORT = """## A rewrite that changes a result

- To blame: fuseir's rule `{rule}`. nvFuser has no part in it.
- On torch, {difference}
- To see it: `fuseir rewrite repro.py --rule {rule} --verify`

```python
{script}```
"""


def of_failure(
    found: Reduced, probes: int, probing: Probing, write_up: WriteUp, files: dict[str, Path]
) -> dict[str, str]:
    """The text of each file. It takes a few more probes."""
    best, quiet = found.best, Listener()
    blamed = blame_reduced(found, None, 1, quiet)
    if shown := with_check(found):
        found = found._replace(outcome=shown.outcome)
    script = (shown.script if shown else best.script) + provenance(probing, None)
    record = record_of(found, None, Files(files["script"], files["report"], None), quiet)._replace(
        script=script,
        probes=probes,
        on=probing.on,
        sanitize=probing.sanitize,
        checks_itself=shown is not None,
        blame=blamed,
    )
    options = nvfuser_options()
    request = Request(quiet.say, record.api, record.nvfuser, environment=options, path=files["test"])
    return {"script": script, "test": write(without_lines(best.fusion), "pytest", request), "report": write_up(record)}


def of_rule(rule: str, best: Case, difference: str) -> dict[str, str]:
    report = _RULE_REPORT.format(rule=rule, difference=difference.partition("\n")[0], script=best.script)
    return {"script": best.script, "test": _RULE_TEST.format(rule=rule), "report": report}


def bare(best: Case, why: str) -> dict[str, str]:
    """The files of a finding for which no test or no report could be made."""
    said = "The script is `repro.py`. There is no blame, and no test of its values:"
    report = f"{HEADING}\n\n{said}\n\n{textwrap.indent(why, '    ')}\n"
    return {"script": best.script, "test": best.script, "report": report}
